"""The paper's forest, trained beside the networks on scans with nodules implanted."""

import io
from collections.abc import Sequence

import numpy as np

from LungCADLib.detection.chain import Chain
from LungCADLib.detection.paper.features import FEATURE_NAMES, region_features
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.detection.forest import ForestRecipe, forest_to_onnx, grow_forest
from LungCADLib.studies.detection.settings import Hyperparameters
from LungCADLib.studies.learning.examples import NEGATIVE, Target, label_candidates
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.simulator import Simulator
from LungCADLib.training.recipes import DetectorRecipe
from LungCADLib.training.training_data import AnnotatedScan

# The forest's file grows with its examples.
MOST_POSITIVES = 3000


def forest_examples(
    scan: AnnotatedScan, donors: Donors, recipe: DetectorRecipe, rng: np.random.Generator
) -> bytes:
    """The label and then the features of each screened candidate of a scan and its variants."""
    volume, findings = scan.read(), [*scan.nodules, *scan.excluded]
    rows = [_rows(volume, [] if recipe.implants_only else scan.nodules, findings)]
    simulator = Simulator(volume, findings)
    for _ in range(recipe.variants):
        variant = simulator.for_training(donors, rng)
        rows.append(_rows(variant.volume, variant.implants, variant.findings))
    np.save(buffer := io.BytesIO(), np.concatenate(rows))
    return buffer.getvalue()


def train_forest(examples: Sequence[bytes], rng: np.random.Generator) -> bytes:
    rows = rng.permutation(np.concatenate([np.load(io.BytesIO(table)) for table in examples]))
    positives, negatives = rows[rows[:, 0] >= 0], rows[rows[:, 0] == NEGATIVE]
    if not len(positives):
        raise InputError("No candidate lies on a nodule, so there is nothing to learn from")
    nodules, others = positives[:MOST_POSITIVES, 1:], negatives[:, 1:]
    recipe = ForestRecipe("plain", Hyperparameters(), None, int(rng.integers(2**31)))
    return forest_to_onnx(grow_forest(nodules, others, recipe)[0], rows[:2000, 1:])


def _rows(volume: Volume, nodules: Sequence[Target], others: Sequence[Target]) -> np.ndarray:
    regions = Chain(volume).screened
    labels = label_candidates([region.candidate for region in regions], nodules, others)
    features = np.reshape([region_features(region) for region in regions], (-1, len(FEATURE_NAMES)))
    return np.c_[labels, features].astype(np.float32)
