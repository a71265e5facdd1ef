"""`lungcad train detector`: from annotated scans to a model folder, with its held-out figures.

Each fold trains a whole detector without some of the scans, and is scored on those. The saved
detector learns from every scan, for longer, and averages its rescorer with the folds'.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from LungCADLib.detection.chain import Chain
from LungCADLib.detection.features import FEATURE_NAMES
from LungCADLib.detection.pyramid import RESCORER_VIEW, SCREENER_VIEW, STEPS_MM
from LungCADLib.errors import InputError
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.data.outlined import OutlinedNodule
from LungCADLib.studies.data.training_data import AnnotatedScan, describe
from LungCADLib.studies.simulation.implants import Donors
from LungCADLib.studies.training.detector import scoring
from LungCADLib.studies.training.detector.examples import Examples, write_examples
from LungCADLib.studies.training.detector.scoring import Trial
from LungCADLib.studies.training.detector.simulation import Simulator
from LungCADLib.studies.training.detector.training import (
    Pool,
    train_forest,
    train_rescorer,
    train_screener,
)
from LungCADLib.studies.training.export import write_model
from LungCADLib.studies.training.work import Work, step_rng

# Variants of a scan share most of their negatives, so the forest needs only some of each.
GROWN_SHARE = 0.12


@dataclass(frozen=True)
class Recipe:
    """With `implants_only`, the scans' own nodules are used for scoring alone."""

    steps: int = 13000
    variants: int = 14
    folds: int = 3
    implants_only: bool = False
    seed: int = 0


def build_detector(
    scans: Sequence[AnnotatedScan],
    learnt: Sequence[OutlinedNodule],
    held_out: Sequence[OutlinedNodule],
    recipe: Recipe,
    credit: str,
    work_folder: Path,
    out: Path,
) -> ModelCard:
    folds = assign_folds(scans, recipe.folds)
    training = asdict(recipe) | describe(scans, learnt)
    work = Work(work_folder, training)
    donors = Donors(learnt, more_haze=True)
    examples = {
        scan.uid: _prepare(scan, donors, recipe, work.folder / "examples")
        for scan in tqdm(scans, desc="Preparing examples")
    }
    # LUNA16 too counts only what several readers agree on.
    agreed = [one for one in held_out if 2 * one.readers >= max(n.readers for n in held_out)]
    unseen_donors, outliner = Donors(agreed), Model("outliner")

    rescorers, trials = {}, {}
    for number, tested in enumerate(folds, 1):
        seen = [one for scan in scans if scan not in tested for one in examples[scan.uid]]
        parts = _train_parts(seen, recipe, work, f"fold-{number}")
        rescorers[f"rescorer-{number}"] = parts["rescorer"]
        write_model(work.folder / f"fold-{number}" / "model", _card(parts), parts)
        detector = Model("detector", work.folder / f"fold-{number}" / "model")
        for scan in tqdm(tested, desc=f"Scoring fold {number}"):
            trials[scan.uid] = _trials(scan, detector, outliner, unseen_donors, recipe, work)

    everything = [one for scan in scans for one in examples[scan.uid]]
    parts = _train_parts(everything, recipe, work, "all") | rescorers
    card = _scored_card(_card(parts), scans, [trials[scan.uid] for scan in scans])
    card = card.model_copy(update={"training": training | {"credit": credit}})
    write_model(out, card, parts)
    return card


def assign_folds(scans: Sequence[AnnotatedScan], count: int) -> list[list[AnnotatedScan]]:
    """A patient's scans stay together, and the nodules are dealt out evenly."""
    patients: dict[str, list[AnnotatedScan]] = {}
    for scan in scans:
        patients.setdefault(scan.patient, []).append(scan)
    if not 2 <= count <= len(patients):
        raise InputError(f"There must be from 2 to {len(patients)} folds, one a patient at most")
    ranked = sorted(patients.values(), key=lambda own: -sum(len(scan.nodules) for scan in own))
    return [[scan for own in ranked[fold::count] for scan in own] for fold in range(count)]


def _prepare(scan: AnnotatedScan, donors: Donors, recipe: Recipe, cache: Path) -> list[Examples]:
    """The scan as it is, then its variants."""
    plain, *variants = (cache / f"{scan.name}-{number}" for number in range(recipe.variants + 1))
    findings = [*scan.nodules, *scan.excluded]
    if not plain.exists():
        nodules = [] if recipe.implants_only else scan.nodules
        write_examples(plain, Chain(scan.read()), nodules, findings)
    if missing := [folder for folder in variants if not folder.exists()]:
        simulator = Simulator(scan.read(), findings)
        for folder in missing:
            variant = simulator.for_training(donors, step_rng(recipe.seed, folder.name))
            chain = Chain(variant.volume)
            write_examples(folder, chain, variant.implants, variant.findings, GROWN_SHARE)
    return [Examples(folder) for folder in (plain, *variants)]


def _train_parts(
    examples: Sequence[Examples], recipe: Recipe, work: Work, name: str
) -> dict[str, bytes]:
    def pool(role: str) -> Pool:
        rng = step_rng(recipe.seed, f"{name}/{role}")
        torch.manual_seed(rng.integers(2**31))
        return Pool(examples, rng)

    screener = work.step(
        f"{name}/screener.onnx", lambda: train_screener(pool("screener"), recipe.steps // 2)
    )
    rescorer = work.step(
        f"{name}/rescorer.onnx", lambda: train_rescorer(pool("rescorer"), screener, recipe.steps)
    )
    forest = work.step(f"{name}/forest.onnx", lambda: train_forest(pool("forest")))
    return {"screener": screener, "rescorer": rescorer, "forest": forest}


def _trials(
    scan: AnnotatedScan,
    detector: Model,
    outliner: Model,
    donors: Donors,
    recipe: Recipe,
    work: Work,
) -> dict[str, Trial]:
    def run() -> bytes:
        chain, rng = Chain(scan.read()), step_rng(recipe.seed, f"{scan.name}/trials")
        trials = scoring.implanted_trials(scan, chain.volume, detector, outliner, donors, rng)
        trials["network"] = scoring.real_trial(scan, chain, detector, outliner, "network")
        trials["forest"] = scoring.real_trial(scan, chain, detector, outliner, "forest")
        return json.dumps({name: asdict(trial) for name, trial in trials.items()}).encode()

    stored = json.loads(work.step(f"trials/{scan.name}.json", run))
    return {name: Trial(**fields) for name, fields in stored.items()}


def _card(parts: dict[str, bytes]) -> ModelCard:
    return ModelCard(
        task="detector",
        name="detector",
        files={role: f"{role}.onnx{'.gz' * (role == 'forest')}" for role in parts},
        preprocessing={
            "steps_mm": STEPS_MM.round(2).tolist(),
            "screener": asdict(SCREENER_VIEW),
            "rescorer": asdict(RESCORER_VIEW),
            "calibration": [1.0, 0.0],
        },
        feature_names=FEATURE_NAMES,
        thresholds={"network": 0.5, "forest": 0.5},
    )


def _scored_card(
    card: ModelCard, scans: Sequence[AnnotatedScan], by_scan: Sequence[dict[str, Trial]]
) -> ModelCard:
    trials = {name: [one[name] for one in by_scan] for name in by_scan[0]}
    results = {
        name: scoring.score_trials(scans, each, implanted=name in scoring.CONDITIONS)
        for name, each in trials.items()
    }
    points = {name: scoring.operating_point(results[name]) for name in ("network", "forest")}
    figures: dict[str, Any] = {
        name: scoring.real_figures(results[name], trials[name], point)
        for name, point in points.items()
    }
    figures["implanted"] = {
        name: scoring.implanted_figures(results[name], trials[name], points["network"])
        for name in scoring.CONDITIONS
    }
    calibration = scoring.calibration(results["network"], results["plain"])
    points["network"] = scoring.calibrated(points["network"], *calibration)
    return card.model_copy(
        update={
            "preprocessing": card.preprocessing | {"calibration": list(calibration)},
            "thresholds": {name: float(f"{point:.3g}") for name, point in points.items()},
            "figures": figures,
        }
    )
