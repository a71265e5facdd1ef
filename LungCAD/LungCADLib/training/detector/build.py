"""`lungcad train detector`: from annotated scans to a model folder, with its held-out figures.

Each fold trains a whole detector without some of the scans, and is scored on those. The saved
detector has the first fold's proposer and every fold's judge.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from torch import nn
from tqdm import tqdm

from LungCADLib.detection.dense import DenseSettings
from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.cache import step_rng
from LungCADLib.studies.learning.export import write_model
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.operating_point import operating_point
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.detector import scoring
from LungCADLib.training.detector.forest import forest_examples, train_forest
from LungCADLib.training.detector.judge import train_judge
from LungCADLib.training.detector.proposer import train_proposer
from LungCADLib.training.detector.scoring import Searcher, Trial
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.preparation import assign_folds, crop_simulator, seeded_device
from LungCADLib.training.recipes import DetectorRecipe
from LungCADLib.training.simulation.closeups import LAYOUT
from LungCADLib.training.training_data import AnnotatedScan, describe, outlined_nodules
from LungCADLib.training.work import Work

# With this many real nodules, they calibrate the confidence, and no implants are scored.
ENOUGH_NODULES = 200
# Until it is calibrated, a logit is only made gentler, so that no score rounds to 0 or 1.
_RAW_SLOPE = 0.5


def build_detector(
    scans: Sequence[AnnotatedScan],
    unmarked: Sequence[AnnotatedScan],
    cohort: Path,
    recipe: DetectorRecipe,
    credit: str,
    work_folder: Path,
    out: Path,
    chest_work: Path | None = None,
) -> ModelCard:
    """Every fold's networks also learn from the `unmarked` scans, which are never scored.

    `chest_work` is the work folder of a chest network that was trained on the same scans and
    folds. Each fold is then scored with the chest network that never saw its scans.
    """
    folds = assign_folds(scans, recipe.folds)[: 1 if recipe.first_fold_only else None]
    learnt, held_out = outlined_nodules(cohort, scans)
    training = asdict(recipe) | describe([*scans, *unmarked], learnt)
    trainer = _Trainer(cohort, learnt, held_out, recipe, Work(work_folder, training))
    with_implants = sum(len(scan.nodules) for scan in scans) < ENOUGH_NODULES
    parts: dict[str, bytes] = {}
    trials = {}
    for number, tested in enumerate(folds, 1):
        name, seen = f"fold-{number}", [scan for scan in scans if scan not in tested]
        own = trainer.networks([*seen, *unmarked], tested, name) | trainer.forest(seen, name)
        parts |= {
            "proposer": parts.get("proposer", own["proposer"]),
            f"judge-{number}": own["judge"],
        }
        folder = work_folder / name / "model"
        write_model(folder, _card(own), own)
        chest = Model("chest", chest_work and chest_work / name / "model")
        searcher = Searcher(Model("detector", folder), chest, Model("outliner"))
        for scan in tqdm(tested, desc=f"Scoring fold {number}"):
            trials[scan.key] = trainer.trials(scan, searcher, with_implants)

    parts |= trainer.forest(scans, "all")
    scored = [scan for scan in scans if scan.key in trials]
    card = _scored_card(_card(parts), scored, [trials[scan.key] for scan in scored])
    card = card.model_copy(update={"training": training | {"credit": credit}})
    write_model(out, card, parts)
    return card


@dataclass(frozen=True)
class _Trainer:
    """Each of its results is a step of `work`, and so is made only once.

    `learnt` and `held_out` are the cohort's nodules of patients who have none of the scans.
    """

    cohort: Path
    learnt: Sequence[OutlinedNodule]
    held_out: Sequence[OutlinedNodule]
    recipe: DetectorRecipe
    work: Work

    def networks(
        self, scans: Sequence[AnnotatedScan], tested: Sequence[AnnotatedScan], name: str
    ) -> dict[str, bytes]:
        """They learn from `scans`, and from the cohort without the patients of `tested`."""
        recipe = self.recipe

        @cache
        def trained() -> dict[str, nn.Module]:
            with seeded_device(recipe.seed, name) as rng:
                own_nodules = not recipe.implants_only
                learnt = outlined_nodules(self.cohort, tested)[0] if own_nodules else self.learnt
                simulator = crop_simulator(scans, learnt, self.work, name, rng, own_nodules)
                proposer = train_proposer(simulator, recipe.steps, recipe.batch)
                judge = train_judge(simulator, proposer, recipe.steps, recipe.batch)
                return {"proposer": proposer, "judge": judge}

        def saved(role: str) -> bytes:
            return self.work.step(
                f"{name}/{role}.onnx",
                lambda: to_onnx(trained()[role], LAYOUT.patch_voxels, True, role == "proposer"),
            )

        return {role: saved(role) for role in ("proposer", "judge")}

    def forest(self, scans: Sequence[AnnotatedScan], name: str) -> dict[str, bytes]:
        def examples(scan: AnnotatedScan) -> bytes:
            rng = step_rng(self.recipe.seed, scan.key)
            return self.work.step(
                f"candidates/{scan.key}.npy",
                lambda: forest_examples(scan, self._donors, self.recipe, rng),
            )

        def train() -> bytes:
            tables = [examples(scan) for scan in tqdm(scans, desc="Growing candidates")]
            return train_forest(tables, step_rng(self.recipe.seed, f"{name}/forest"))

        return (
            {"forest": self.work.step(f"{name}/forest.onnx", train)} if self.recipe.forest else {}
        )

    def trials(
        self, scan: AnnotatedScan, searcher: Searcher, with_implants: bool
    ) -> dict[str, Trial]:
        def run() -> bytes:
            volume = scan.read()
            trials = scoring.real_trials(scan, volume, searcher)
            if with_implants:
                rng = step_rng(self.recipe.seed, f"{scan.key}/trials")
                trials |= scoring.implanted_trials(scan, volume, searcher, self._unseen_donors, rng)
            return json.dumps({name: asdict(trial) for name, trial in trials.items()}).encode()

        stored = json.loads(self.work.step(f"trials/{scan.key}.json", run))
        return {name: Trial(**fields) for name, fields in stored.items()}

    @cached_property
    def _donors(self) -> Donors:
        return Donors(self.learnt, more_haze=True)

    @cached_property
    def _unseen_donors(self) -> Donors:
        """LUNA16 too counts only what several readers agree on."""
        most = max(nodule.readers for nodule in self.held_out)
        return Donors([nodule for nodule in self.held_out if 2 * nodule.readers >= most])


def _card(parts: dict[str, bytes]) -> ModelCard:
    return ModelCard(
        task="detector",
        name="detector",
        files={role: f"{role}.onnx{'.gz' * (role == 'forest')}" for role in parts},
        preprocessing=asdict(DenseSettings((_RAW_SLOPE, 0.0), LAYOUT)),
        feature_names=FEATURE_NAMES if "forest" in parts else (),
        thresholds={"network": 0.5} | ({"forest": 0.5} if "forest" in parts else {}),
    )


def _scored_card(
    card: ModelCard, scans: Sequence[AnnotatedScan], by_scan: Sequence[dict[str, Trial]]
) -> ModelCard:
    """With the operating points, the calibration and the figures that the trials give."""
    trials = {name: [own[name] for own in by_scan] for name in by_scan[0]}
    results = {
        name: scoring.score_trials(scans, each, implanted=name in scoring.CONDITIONS)
        for name, each in trials.items()
    }
    points = {name: operating_point(results[name]) for name in card.thresholds}
    figures: dict[str, Any] = {
        name: scoring.real_figures(results[name], point) for name, point in points.items()
    }
    figures["implanted"] = {
        name: scoring.implanted_figures(results[name], trials[name], points["network"])
        for name in scoring.CONDITIONS
        if name in results
    }
    slope, intercept = scoring.calibration(
        results["network"], results.get("plain", results["network"])
    )
    points["network"] = scoring.calibrated(points["network"], slope, intercept)
    return card.model_copy(
        update={
            "preprocessing": card.preprocessing | {"calibration": [_RAW_SLOPE * slope, intercept]},
            "thresholds": {name: float(f"{point:.3g}") for name, point in points.items()},
            "figures": figures,
        }
    )
