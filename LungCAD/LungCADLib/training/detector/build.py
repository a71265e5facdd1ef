"""`lungcad train detector`: from annotated scans to a model, with its held-out figures.

Each fold trains a proposer and a judge without some of the scans, and then searches those. The
confidence and the operating point are fitted to these searches. The saved detector has the first
fold's proposer, and one judge that has learnt to answer as all the folds' judges do together.
"""

import gzip
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.detection.confidence import LOGITS, Confidence
from LungCADLib.detection.dense import DenseSettings
from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.detection.paper.forest import ForestDetector
from LungCADLib.errors import InputError
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.cache import digest, step_rng
from LungCADLib.studies.froc import Froc
from LungCADLib.studies.learning.export import write_model
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.chest.label_maps import labelled_organs
from LungCADLib.training.detector import scoring
from LungCADLib.training.detector.confidence import fit_confidence
from LungCADLib.training.detector.forest import forest_examples, train_forest
from LungCADLib.training.detector.judge import distil_judges, train_judge
from LungCADLib.training.detector.proposer import in_whole_numbers, train_proposer
from LungCADLib.training.detector.trials import REAL, Trial, mass_trials, run_trials
from LungCADLib.training.networks import Judge, Proposer
from LungCADLib.training.onnx_networks import from_onnx, to_onnx
from LungCADLib.training.packing import pack_body
from LungCADLib.training.preparation import assign_folds, crop_simulator, seeded_device
from LungCADLib.training.recipes import DetectorRecipe
from LungCADLib.training.simulation.closeups import LAYOUT
from LungCADLib.training.training_data import AnnotatedScan, describe, outlined_nodules
from LungCADLib.training.work import WorkFolder

FALSE_MARKS_PER_SCAN = 1.0
# With this many real nodules, the confidence is fitted to them, and nothing is implanted.
ENOUGH_NODULES = 200
DISTILLING_SHARE, LOOKS = 1 / 3, 2
# A detector with few false marks would else show whatever it judged.
LEAST_THRESHOLD = 0.01
# Until its confidence is fitted, this one decides only which places a fold's judge looks at.
_UNFITTED = Confidence(
    0.0, {"judge": (LOGITS, (-50, 50)), "proposer": (LOGITS, (-25, 25)), "mass": ((0, 1), (0, 3))}
)


def build_detector(
    scans: Sequence[AnnotatedScan],
    unmarked: Sequence[AnnotatedScan],
    cohort: Path,
    recipe: DetectorRecipe,
    work: WorkFolder,
    chest_work: Path | None = None,
    folds_from: Model | None = None,
) -> tuple[ModelCard, dict[str, bytes]]:
    """The detector's card and weights. The `unmarked` scans are learnt from, and never scored.

    `chest_work` is the work folder of a chest network on the same scans and folds; a fold that it
    has is searched with the chest network of that fold. `folds_from` is a detector with a judge
    for each of the same folds. Its forest is then kept, each of its judges is trained further, and
    so is its one proposer, on the first fold's scans.
    """
    folds = assign_folds(scans, recipe.folds)[: 1 if recipe.first_fold_only else None]
    trainer = _Trainer(cohort, *outlined_nodules(cohort, scans), recipe, work)
    with_implants = sum(len(scan.nodules) for scan in scans) < ENOUGH_NODULES
    fold_models, trials, masses = [], [], []
    for number, tested in enumerate(folds, 1):
        name, seen = f"fold-{number}", [scan for scan in scans if scan not in tested]
        if folds_from:
            first_seen = [scan for scan in (*scans, *unmarked) if scan not in folds[0]]
            proposer = trainer.further_proposer(folds_from, first_seen)
            start = _judge_of(folds_from, number, recipe.folds)
            judge = trainer.further_judge(start, proposer, [*seen, *unmarked], name)
            own = {"proposer": proposer.read_bytes(), "judge": judge}
        else:
            own = trainer.networks([*seen, *unmarked], tested, name) | trainer.forest(seen, name)
        write_model(work.model_folder(name), _card(own, _UNFITTED), own)
        fold_models.append(model := Model("detector", work.model_folder(name)))
        own_chest = chest_work and WorkFolder(chest_work).model_folder(name)
        chest = Model("chest", own_chest if own_chest and own_chest.exists() else None)
        shown = tqdm(tested, f"Scoring fold {number}", disable=None)
        trials.append([trainer.trials(scan, model, chest, with_implants) for scan in shown])
        masses.append([one for scan in tested for one in trainer.mass_trials(scan, model, chest)])

    confidence, threshold, figures = _fitted(folds, trials, masses)
    thresholds = {"network": threshold}
    parts = trainer.final_networks(fold_models, [*scans, *unmarked])
    if folds_from and recipe.forest and "forest" in folds_from.card.files:
        parts["forest"] = _part(folds_from, "forest")
        thresholds["forest"] = folds_from.card.thresholds["forest"]
        figures["forest"] = folds_from.card.figures["forest"]
    elif recipe.forest and not folds_from:
        parts |= trainer.forest(scans, "all")
        thresholds["forest"], figures["forest"] = trainer.forest_figures(folds, fold_models)
    training = asdict(recipe) | describe([*scans, *unmarked], trainer.learnt)
    training |= {"folds_from": folds_from.card.training} if folds_from else {}
    update = {"thresholds": thresholds, "training": training, "figures": figures}
    return _card(parts, confidence).model_copy(update=update), parts


@dataclass(frozen=True)
class _Trainer:
    """`learnt` and `held_out` are the cohort's nodules of patients who have none of the scans."""

    cohort: Path
    learnt: Sequence[OutlinedNodule]
    held_out: Sequence[OutlinedNodule]
    recipe: DetectorRecipe
    work: WorkFolder

    def networks(
        self, scans: Sequence[AnnotatedScan], tested: Sequence[AnnotatedScan], name: str
    ) -> dict[str, bytes]:
        """They learn from `scans`, and from the cohort without the patients of `tested`."""
        recipe, own_nodules = self.recipe, not self.recipe.implants_only
        learnt = outlined_nodules(self.cohort, tested)[0] if own_nodules else self.learnt
        inputs = describe(scans, learnt), own_nodules, recipe.batch, recipe.seed
        saves = [self.work.checkpoint(name, role, *inputs) for role in ("proposer", "judge")]

        @cache
        def trained() -> dict[str, bytes]:
            with seeded_device(recipe.seed, name) as rng:
                simulator = crop_simulator(scans, learnt, self.work, rng, own_nodules)
                proposer = train_proposer(simulator, recipe.steps, recipe.batch, saves[0])
                judge = train_judge(simulator, proposer, recipe.steps, recipe.batch, saves[1])
            return {
                "proposer": to_onnx(proposer, LAYOUT.patch_voxels, True, any_size=True),
                "judge": to_onnx(judge, LAYOUT.patch_voxels, True),
            }

        return {
            role: self.work.data(
                name, partial(lambda role: trained()[role], role), role, recipe.steps, *inputs
            )
            for role in ("proposer", "judge")
        }

    def further_proposer(self, detector: Model, scans: Sequence[AnnotatedScan]) -> Path:
        """A detector's proposer, trained further on `scans` without their own nodules."""
        recipe, start = self.recipe, detector.folder / detector.card.files["proposer"]
        inputs = detector.version, describe(scans, self.learnt), recipe.batch, recipe.seed

        def train() -> bytes:
            checkpoint = self.work.checkpoint("further", *inputs)
            with seeded_device(recipe.seed, "further") as rng:
                simulator = crop_simulator(scans, self.learnt, self.work, rng, False)
                proposer = train_proposer(simulator, recipe.steps, recipe.batch, checkpoint, start)
            return to_onnx(proposer, LAYOUT.patch_voxels, True, any_size=True)

        return self.work.saved("further", train, recipe.steps, *inputs)

    def further_judge(
        self, start: Path, proposer: Path, scans: Sequence[AnnotatedScan], name: str
    ) -> bytes:
        """A fold's judge, trained further on the mistakes of `proposer` in that fold's `scans`."""
        recipe, weights = self.recipe, digest(start.read_bytes(), proposer.read_bytes())
        inputs = weights, describe(scans, self.learnt), recipe.batch, recipe.seed

        def train() -> bytes:
            checkpoint = self.work.checkpoint(name, *inputs)
            with seeded_device(recipe.seed, name) as rng:
                simulator = crop_simulator(scans, self.learnt, self.work, rng, False)
                finder = from_onnx(Proposer(), proposer)
                judge = train_judge(
                    simulator, finder, recipe.steps, recipe.batch, checkpoint, start
                )
            return to_onnx(judge, LAYOUT.patch_voxels, True)

        return self.work.data(name, train, recipe.steps, *inputs)

    def final_networks(
        self, folds: Sequence[Model], scans: Sequence[AnnotatedScan]
    ) -> dict[str, bytes]:
        """The first fold's proposer, made faster, and a judge that answers as all folds' do."""
        recipe, proposer = self.recipe, folds[0].folder / "proposer.onnx"
        judges = [model.folder / "judge.onnx" for model in folds]
        weights = digest(*(path.read_bytes() for path in judges))
        inputs = weights, describe(scans, self.learnt), recipe.batch, recipe.seed
        checkpoint = self.work.checkpoint("distilled", *inputs)
        steps = max(round(DISTILLING_SHARE * recipe.steps), 1)
        with seeded_device(recipe.seed, "distilled") as rng:
            simulator = crop_simulator(scans, self.learnt, self.work, rng, False)
            faster = in_whole_numbers(proposer, simulator)
            if len(judges) == 1:
                return {"proposer": faster, "judge": judges[0].read_bytes()}
            teachers = [from_onnx(Judge(), path) for path in judges]
            judge = distil_judges(
                teachers,
                simulator,
                from_onnx(Proposer(), proposer),
                steps,
                recipe.batch,
                checkpoint,
            )
        return {"proposer": faster, "judge": to_onnx(judge, LAYOUT.patch_voxels, True)}

    def forest(self, scans: Sequence[AnnotatedScan], name: str) -> dict[str, bytes]:
        recipe = self.recipe
        inputs = describe([], self.learnt), recipe.variants, recipe.implants_only, recipe.seed

        def examples(scan: AnnotatedScan) -> bytes:
            rng = step_rng(recipe.seed, scan.key)
            grow = lambda: forest_examples(scan, self._donors, recipe, rng)  # noqa: E731
            return self.work.data("candidates", grow, scan.facts, *inputs)

        def train() -> bytes:
            tables = [examples(scan) for scan in tqdm(scans, "Growing candidates", disable=None)]
            return train_forest(tables, step_rng(recipe.seed, f"{name}/forest"))

        if not recipe.forest:
            return {}
        return {"forest": self.work.data(name, train, describe(scans, []), *inputs)}

    def forest_figures(
        self, folds: Sequence[Sequence[AnnotatedScan]], models: Sequence[Model]
    ) -> tuple[float, dict[str, object]]:
        """The forest's operating point and figures."""

        def marks(scan: AnnotatedScan, model: Model) -> list[list[float]]:
            volume = scan.read()
            found = ForestDetector(model).search(
                volume, find_chest(volume, Model("chest")), nullcontext
            )
            return [[*mark.center_lps_mm.tolist(), mark.confidence] for mark in found.marks[:100]]

        pairs = [(scan, model) for fold, model in zip(folds, models, strict=True) for scan in fold]
        result = scoring.score_marks(
            [scan for scan, _ in pairs],
            [
                self.work.value(
                    "forest-marks", partial(marks, scan, model), scan.facts, model.version
                )
                for scan, model in pairs
            ],
        )
        threshold = _threshold(result)
        return threshold, scoring.real_figures(result, threshold)

    def trials(
        self, scan: AnnotatedScan, detector: Model, chest: Model, with_implants: bool
    ) -> dict[str, Trial]:
        def run() -> dict[str, object]:
            rng = step_rng(self.recipe.seed, f"{scan.key}/trials")
            donors = self._unseen_donors if with_implants else None
            trials = run_trials(scan, detector, chest, donors, rng)
            return {name: asdict(trial) for name, trial in trials.items()}

        inputs = scan.facts, detector.version, chest.version, describe([], self.held_out)
        stored = self.work.value("trials", run, with_implants, self.recipe.seed, *inputs)
        return {name: Trial(**fields) for name, fields in stored.items()}

    def mass_trials(self, scan: AnnotatedScan, detector: Model, chest: Model) -> list[Trial]:
        def run() -> list[dict[str, object]]:
            pack = partial(pack_body, scan, organs=partial(labelled_organs, chest))
            body = self.work.file("bodies", pack, scan.facts, chest.version)
            return list(map(asdict, mass_trials(body, detector, chest, self.recipe.seed)))

        inputs = scan.facts, detector.version, chest.version, self.recipe.seed
        return [Trial(**fields) for fields in self.work.value("mass-trials", run, *inputs)]

    @cached_property
    def _donors(self) -> Donors:
        return Donors(self.learnt, more_haze=True)

    @cached_property
    def _unseen_donors(self) -> Donors:
        """LUNA16 too counts only what several readers agree on."""
        most = max(nodule.readers for nodule in self.held_out)
        return Donors(
            [nodule for nodule in self.held_out if 2 * nodule.readers >= most], more_haze=True
        )


def _fitted(
    folds: Sequence[Sequence[AnnotatedScan]],
    trials: Sequence[Sequence[dict[str, Trial]]],
    masses: Sequence[Sequence[Trial]],
) -> tuple[Confidence, float, dict[str, Any]]:
    """The confidence, its threshold, and the figures.

    For the figures, each fold's places get the confidence that the other folds' trials give. Those
    confidences have scales of their own, so the saved one gets its own threshold.
    """

    def fitted(chosen: Sequence[int]) -> Confidence:
        by_scan = [own for fold in chosen for own in trials[fold]]
        searches = [one for own in by_scan for one in own.values()]
        with_masses = [one for fold in chosen for one in masses[fold]]
        return fit_confidence(searches, len(by_scan), _UNFITTED, with_masses)

    scans, everyone, searched = [scan for fold in folds for scan in fold], range(len(folds)), []
    for fold in everyone:
        confidence = fitted([other for other in everyone if other != fold] or everyone)
        searched += [(own, confidence) for own in trials[fold]]

    def scored(name: str) -> Froc:
        marks = [own[name].marks(confidence) for own, confidence in searched]
        implants = None if name == REAL else [own[name].nodules for own, _ in searched]
        return scoring.score_marks(scans, marks, implants)

    threshold = _threshold(real := scored(REAL))
    implanted = {
        name: scoring.implanted_figures(
            scored(name), [kind for own, _ in searched for kind in own[name].kinds], threshold
        )
        for name in searched[0][0]
        if name != REAL
    }
    figures = {"network": scoring.real_figures(real, threshold), "implanted": implanted}
    confidence = fitted(everyone)
    marks = [own[REAL].marks(confidence) for own, _ in searched]
    return confidence, _threshold(scoring.score_marks(scans, marks)), figures


def _threshold(result: Froc) -> float:
    return max(result.threshold_for(FALSE_MARKS_PER_SCAN), LEAST_THRESHOLD)


def _judge_of(detector: Model, number: int, folds: int) -> Path:
    judges = detector.roles("judge")
    if len(judges) != folds:
        raise InputError(f"{detector.folder} has {len(judges)} judges, and there are {folds} folds")
    return detector.folder / detector.card.files[judges[number - 1]]


def _part(model: Model, role: str) -> bytes:
    data = (model.folder / model.card.files[role]).read_bytes()
    return gzip.decompress(data) if model.card.files[role].endswith(".gz") else data


def _card(parts: dict[str, bytes], confidence: Confidence) -> ModelCard:
    return ModelCard(
        task="detector",
        name="detector",
        files={role: f"{role}.onnx{'.gz' * (role == 'forest')}" for role in parts},
        preprocessing=asdict(DenseSettings(LAYOUT, confidence, LOOKS)),
        feature_names=FEATURE_NAMES if "forest" in parts else (),
        thresholds={"network": 0.5} | ({"forest": 0.5} if "forest" in parts else {}),
    )
