"""Fitting the detector's networks and its forest to cached examples."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.detection.pyramid import HU_OF_CODE, RESCORER_VIEW, SCREENER_VIEW, View
from LungCADLib.errors import InputError
from LungCADLib.geometry.patches import network_input
from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.detection.forest import forest_to_onnx
from LungCADLib.studies.detection.settings import Hyperparameters
from LungCADLib.studies.training.augmentation import jittered_input, spun
from LungCADLib.studies.training.detector.examples import NEGATIVE, Examples
from LungCADLib.studies.training.networks import Rescorer, Screener, fit, forward, to_onnx
from LungCADLib.studies.training.optimisers import muon

# The forest's file grows with its examples.
FOREST_POSITIVES, FOREST_NEGATIVES = 3000, 9000
# From this level up a patch shows the heart, spine or diaphragm, and which way is up matters.
UPRIGHT_LEVEL = 2
STEPS_PER_DRAW = 50


class Pool:
    """The candidates of many scans. A negative is drawn by how much it fools the network."""

    def __init__(self, examples: Sequence[Examples], rng: np.random.Generator) -> None:
        self.examples, self.rng = examples, rng
        self.scan = np.concatenate(
            [np.full(len(one.table["labels"]), n) for n, one in enumerate(examples)]
        )
        self.table = {
            column: np.concatenate([one.table[column] for one in examples])
            for column in examples[0].table
        }
        self.labels = self.table["labels"]
        self.positives = np.flatnonzero(self.labels >= 0)
        self.negatives = np.flatnonzero(self.labels == NEGATIVE)
        if not len(self.positives):
            raise InputError("No candidate lies on a nodule, so there is nothing to learn from")
        # Each nodule counts once, however many candidates it has; each mass thrice.
        nodule = np.c_[self.scan, self.labels][self.positives]
        _, which, counts = np.unique(nodule, axis=0, return_inverse=True, return_counts=True)
        is_large = self.table["rescorer"][self.positives, 0] > UPRIGHT_LEVEL
        self.positive_weights = np.where(is_large, 3.0, 1.0) / counts[which.ravel()]
        self.hardness = np.full(len(self.labels), 0.1)

    def patches(self, rows: np.ndarray, role: str, view: View, augment: bool) -> np.ndarray:
        """HU, shaped as a batch."""
        cubes = []
        for row in rows:
            place = self.table[role][row].copy()
            if augment and role == "rescorer":
                place[1:] += self.rng.integers(-1, 2, 3)
            cube = self.examples[self.scan[row]].pyramid.patches(place[None], view)[0, 0]
            cubes.append(self._turned(cube, place[0]) if augment else cube)
        return HU_OF_CODE.take(np.stack(cubes)[:, None])

    def draw(self, positives: int, negatives: int, floor: float) -> list[np.ndarray]:
        """STEPS_PER_DRAW batches of rows."""
        # Only mildly by how much it is missed, since some implants can't be seen at all.
        missed = 1.4 - self.hardness[self.positives]
        parts = [
            self.rng.choice(rows, (STEPS_PER_DRAW, count), p=weights / weights.sum())
            for rows, weights, count in (
                (self.positives, self.positive_weights * missed, positives),
                (self.negatives, self.hardness[self.negatives] + floor, negatives),
            )
        ]
        return list(np.hstack(parts))

    def _turned(self, cube: np.ndarray, level: int) -> np.ndarray:
        chance = self.rng.random(6)
        if level >= UPRIGHT_LEVEL and chance[5] < 0.7:
            return cube[:, :, ::-1] if chance[0] < 0.5 else cube
        cube = np.flip(cube, tuple(np.flatnonzero(chance[:3] < 0.5)))
        cube = cube.swapaxes(1, 2) if chance[3] < 0.5 else cube
        return cube.swapaxes(0, 1) if chance[4] < 0.2 else cube


def train_screener(pool: Pool, steps: int) -> bytes:
    return _train(Screener(), pool, "screener", SCREENER_VIEW, steps, (40, 88), floor=0.02)


def train_rescorer(pool: Pool, screener: bytes, steps: int) -> bytes:
    """It starts from the negatives that fool the screener, since only those will reach it."""
    session = open_session(screener)
    for rows in np.array_split(pool.negatives, len(pool.negatives) // 256 + 1):
        batch = network_input(pool.patches(rows, "screener", SCREENER_VIEW, augment=False))
        pool.hardness[rows] = expit(run_session(session, batch)[0].ravel())
    pool.hardness[pool.table["is_mass"]] += 0.03
    return _train(Rescorer(), pool, "rescorer", RESCORER_VIEW, steps, (12, 20), floor=0.002)


def train_forest(pool: Pool) -> bytes:
    features = pool.table["features"]
    grown = ~np.isnan(features[:, 0])
    rows = np.concatenate(
        [
            pool.rng.permutation(part[grown[part]])[:count]
            for part, count in (
                (pool.positives, FOREST_POSITIVES),
                (pool.negatives, FOREST_NEGATIVES),
            )
        ]
    )
    paper = Hyperparameters()
    forest = RandomForestClassifier(
        paper.trees,
        max_features=paper.features,
        max_depth=paper.depth,
        min_samples_split=paper.min_split,
        min_samples_leaf=paper.min_leaf,
        random_state=pool.rng.integers(2**31),
        n_jobs=-1,
    )
    forest.fit(features[rows], pool.labels[rows] >= 0)
    return forest_to_onnx(forest, features[grown][:2000])


def _train(
    network: torch.nn.Module,
    pool: Pool,
    role: str,
    view: View,
    steps: int,
    batch: tuple[int, int],
    floor: float,
) -> bytes:
    queue: list[np.ndarray] = []

    def step_loss(network: torch.nn.Module) -> torch.Tensor:
        if not queue:
            queue.extend(pool.draw(*batch, floor))
        rows = queue.pop()
        hu = torch.from_numpy(pool.patches(rows, role, view, augment=True))
        if role == "rescorer":  # Half stay as sharp as they are in use.
            is_upright = torch.from_numpy(pool.table[role][rows[::2], 0] >= UPRIGHT_LEVEL)
            hu[::2] = spun(hu[::2], torch.where(is_upright, 0.3, np.pi / 4))
        logits = forward(network, jittered_input(hu)).ravel()
        pool.hardness[rows] = (pool.hardness[rows] + torch.sigmoid(logits).detach().numpy()) / 2
        return binary_cross_entropy_with_logits(
            logits, torch.from_numpy(pool.labels[rows] >= 0).float()
        )

    fit(network, step_loss, steps, f"Training the {role}", muon)
    examples = pool.patches(pool.draw(4, 4, floor)[0], role, view, augment=False)
    return to_onnx(network, network_input(examples))
