"""A scan's labelled candidates, kept on disk so that memory does not grow with the cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from LungCADLib.detection.candidates import Candidate
from LungCADLib.detection.chain import GROWN_PEAKS, Chain
from LungCADLib.detection.features import FEATURE_NAMES, region_features
from LungCADLib.detection.pyramid import RESCORER_VIEW, SCREENER_VIEW, STEPS_MM, Pyramid
from LungCADLib.detection.screening import passes_screening
from LungCADLib.files import whole_folder
from LungCADLib.studies.froc import UNKNOWN_DIAMETER_MM, Annotation
from LungCADLib.studies.simulation.implants import Implant

NEGATIVE, IGNORED = -1, -2
Target = Annotation | Implant


@dataclass(frozen=True)
class Examples:
    """One scan or variant. `labels` is the number of the nodule hit, NEGATIVE or IGNORED."""

    folder: Path

    @cached_property
    def pyramid(self) -> Pyramid:
        """For taking patches only: it has no grids."""
        files = (self.folder / f"level-{level}.npy" for level in range(len(STEPS_MM)))
        return Pyramid(tuple(np.load(file, mmap_mode="r").view(np.ndarray) for file in files), ())

    @cached_property
    def table(self) -> dict[str, np.ndarray]:
        """A row per candidate. `features` is NaN where a region was not grown or not kept."""
        return dict(np.load(self.folder / "candidates.npz"))


def label_candidates(
    candidates: Sequence[Candidate], nodules: Sequence[Target], others: Sequence[Target]
) -> np.ndarray:
    """A candidate is positive on a nodule of about its size, and ignored on any other finding."""
    centers = np.array([one.center_lps_mm for one in candidates])
    sizes_mm = np.array([one.diameter_mm for one in candidates])
    labels = np.full(len(candidates), NEGATIVE)
    for finding in (*others, *nodules):
        diameter_mm = finding.diameter_mm if finding.diameter_mm > 0 else UNKNOWN_DIAMETER_MM / 2
        apart_mm = np.linalg.norm(centers - finding.center_lps_mm, axis=1)
        near = apart_mm < 0.75 * diameter_mm + 2.5 + 0.2 * sizes_mm
        labels[near & (sizes_mm < 4 * diameter_mm)] = IGNORED
        if finding.diameter_mm <= 0:  # LIDC marks a mass over 30 mm with a point alone.
            labels[apart_mm < 0.4 * sizes_mm] = IGNORED
    for number, nodule in enumerate(nodules):
        apart_mm = np.linalg.norm(centers - nodule.center_lps_mm, axis=1)
        ratio = sizes_mm / nodule.diameter_mm
        fits = (ratio > (0.45 if nodule.diameter_mm > 25 else 0.3)) & (ratio < 2.3)
        labels[fits & (apart_mm < max(0.5 * nodule.diameter_mm, 2.5))] = number
    return labels


def write_examples(
    folder: Path,
    chain: Chain,
    nodules: Sequence[Target],
    others: Sequence[Target],
    grown_share: float = 1.0,
) -> None:
    """`grown_share` is the share of the forest's negatives that get features."""
    candidates = chain.find_candidates()
    labels = label_candidates(candidates, nodules, others)
    is_mass = np.array([one.filter == "mass" for one in candidates])
    grown = is_mass | (np.arange(len(candidates)) < GROWN_PEAKS)
    grown &= (labels != NEGATIVE) | (np.random.default_rng(0).random(len(labels)) < grown_share)
    rows = np.flatnonzero(grown)
    features = np.full((len(candidates), len(FEATURE_NAMES)), np.nan, dtype=np.float32)
    for row, region in zip(rows, chain.grow([candidates[row] for row in rows]), strict=True):
        if passes_screening(region):
            features[row] = region_features(region)

    with whole_folder(folder) as partial:
        for level, codes in enumerate(chain.pyramid.levels):
            np.save(partial / f"level-{level}.npy", codes)
        np.savez(
            partial / "candidates.npz",
            labels=labels,
            is_mass=is_mass,
            features=features,
            screener=chain.pyramid.locate(candidates, SCREENER_VIEW),
            rescorer=chain.pyramid.locate(candidates, RESCORER_VIEW),
        )
