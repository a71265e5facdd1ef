"""False-positive reduction: a confidence for each candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

import numpy as np
from scipy.special import expit

from LungCADLib.detection.candidates import Candidate
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.features import region_features
from LungCADLib.detection.pyramid import HU_OF_CODE, RESCORER_VIEW, SCREENER_VIEW, Pyramid, View
from LungCADLib.geometry.patches import network_input
from LungCADLib.models.loader import Model

Classifier = Literal["network", "forest"]

# Each step of the cascade costs more per candidate than the last, and sees fewer.
SHORTLIST = 250
SHORTLISTED_MASSES = 20
FINALISTS = 30
CROWDED_LOGIT = 1.0
MAX_SHORTLIST = 850
# Added to the logit, by diameter. The larger, the worse to miss, and the fewer things pass for one.
FAVOURED_MM, FAVOUR = (6.5, 10, 30), (0.0, 0.7, 1.0)
# Denser than this, a mass is more likely contrast in a vessel, or bone.
DENSEST_FAVOURED_HU = 130

# Each further opinion on a finalist sees it mirrored in another way.
_MIRRORED_AXES = ((4,), (2,), (2, 4), (3,))
_INPUT_OF_CODE = network_input(HU_OF_CODE)
_VOXELS_PER_BATCH = 8 * 32**3


@dataclass(frozen=True, eq=False)
class Mark:
    center_lps_mm: np.ndarray
    diameter_mm: float
    confidence: float


def classify(chain: Chain, model: Model, classifier: Classifier) -> list[Mark]:
    """Marks from the most confident down, one per place."""
    if classifier == "forest":
        candidates = [region.candidate for region in chain.screened]
        confidences = forest_confidences(chain, model)
    else:
        candidates = shortlist(chain, model)
        confidences = network_confidences(chain, model, candidates)
    return one_mark_per_place(candidates, confidences)


def forest_confidences(chain: Chain, model: Model) -> np.ndarray:
    """The forest's vote for each of `chain.screened`."""
    if not chain.screened:
        return np.zeros(0)
    features = np.stack([region_features(region) for region in chain.screened])
    return model.run("forest", features)[0][:, 1].clip(0, 1)


def shortlist(chain: Chain, model: Model) -> list[Candidate]:
    """The candidates that the screening network likes best. Some masses always stay."""
    kept = []
    for candidates, count in ((chain.blobs, SHORTLIST), (chain.masses, SHORTLISTED_MASSES)):
        logits = _logits(model, "screener", chain.pyramid, candidates, SCREENER_VIEW)
        # A scan full of metastases has more likely candidates than the list has room for.
        count = max(count, min(2 * int(np.sum(logits > CROWDED_LOGIT)), MAX_SHORTLIST))
        kept += [candidates[index] for index in np.argsort(-logits, kind="stable")[:count]]
    return kept


def network_confidences(chain: Chain, model: Model, candidates: Sequence[Candidate]) -> np.ndarray:
    """The first rescorer sees every candidate, and all of them together see the best."""
    roles = [role for role in model.card.files if role.startswith("rescorer")]
    logits = _logits(model, roles[0], chain.pyramid, candidates, RESCORER_VIEW)
    ranked = np.argsort(-logits, kind="stable")
    # A crowded scan has more candidates worth a second look than there are finalists.
    best = ranked[: max(FINALISTS, np.count_nonzero(logits > -1.5))]
    finalists = [candidates[index] for index in best]
    opinions = [
        _logits(model, role, chain.pyramid, finalists, RESCORER_VIEW, mirrored)
        for role, mirrored in islice(zip(cycle(roles), cycle(_MIRRORED_AXES)), max(len(roles), 4))
    ]
    logits[best] = np.mean([logits[best], *opinions], axis=0)
    logits[best] += _favour(chain.pyramid, finalists)
    slope, intercept = model.card.preprocessing["calibration"]
    return expit(slope * logits.astype(float) + intercept)


def one_mark_per_place(candidates: Sequence[Candidate], confidences: np.ndarray) -> list[Mark]:
    """Drop each candidate that lies within a more confident one."""
    marks: list[Mark] = []
    centers = np.array([candidate.center_lps_mm for candidate in candidates])
    covered = np.zeros(len(candidates), dtype=bool)
    for index in np.argsort(-confidences, kind="stable"):
        if not covered[index]:
            diameter_mm = candidates[index].diameter_mm
            marks.append(Mark(centers[index], diameter_mm, float(confidences[index])))
            covered |= np.linalg.norm(centers - centers[index], axis=1) < max(diameter_mm / 2, 3.5)
    return marks


def _favour(pyramid: Pyramid, candidates: Sequence[Candidate]) -> np.ndarray:
    if not candidates:
        return np.zeros(0)
    core = View(4, RESCORER_VIEW.voxels_across)
    codes = pyramid.patches(pyramid.locate(candidates, core), core)
    is_soft = np.median(HU_OF_CODE[codes], axis=(1, 2, 3, 4)) < DENSEST_FAVOURED_HU
    return is_soft * np.interp([one.diameter_mm for one in candidates], FAVOURED_MM, FAVOUR)


def _logits(
    model: Model,
    role: str,
    pyramid: Pyramid,
    candidates: Sequence[Candidate],
    view: View,
    mirrored: tuple[int, ...] = (),
) -> np.ndarray:
    places, size = pyramid.locate(candidates, view), _VOXELS_PER_BATCH // view.size**3
    logits = np.zeros(len(places), dtype=np.float32)
    for start in range(0, len(places), size):
        codes = pyramid.patches(places[start : start + size], view)
        batch = _INPUT_OF_CODE.take(np.flip(codes, mirrored))
        logits[start : start + size] = model.run(role, batch)[0].ravel()
    return logits
