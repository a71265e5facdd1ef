"""The networks that LungCAD 0.1.0 trained: a cheap one shortlists the paper's candidates, and
dearer ones rescore the shortlist. A user's own detector of that kind gets the inputs it knows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from scipy.special import expit

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.marks import Search, Timer, one_mark_per_place
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.detection.paper.pyramid import PatchView, Pyramid
from LungCADLib.geometry.patches import HU_OF_CODE, network_input
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model

SHORTLIST, SHORTLISTED_MASSES, FINALISTS = 250, 20, 30
# A scan full of metastases has more likely candidates than those lists have room for.
CROWDED_LOGIT, FINALIST_LOGIT, MAX_SHORTLIST = 1.0, -1.5, 850
# Denser than this, a mass is more likely contrast in a vessel, or bone.
DENSEST_FAVOURED_HU = 130

# Each further opinion on a finalist sees it mirrored in another way.
_MIRRORED_AXES = ((4,), (2,), (2, 4), (3,))
_INPUT_OF_CODE = network_input(HU_OF_CODE)
_VOXELS_PER_BATCH = 8 * 32**3


@dataclass(frozen=True)
class CascadeSettings:
    """`favour` is added to a candidate's logit at each of `favoured_mm`: the larger a nodule is,
    the worse it is to miss. `calibration` is the slope and intercept from logit to odds.
    """

    steps_mm: tuple[float, ...]
    screener: PatchView
    rescorer: PatchView
    calibration: tuple[float, float]
    favoured_mm: tuple[float, ...] = (6.5, 10, 30)
    favour: tuple[float, ...] = (0.0, 0.7, 1.0)


class CascadeDetector:
    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.settings(CascadeSettings)
        self._rescorers = model.roles("rescorer")

    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search:
        chain = Chain(volume)
        with stage("border"):
            _ = chain.repaired
        with stage("candidates"):
            kinds = ((chain.blobs, SHORTLIST), (chain.masses, SHORTLISTED_MASSES))
        with stage("classifying"):
            pyramid, candidates, overflowed = self._pyramid(chain.chest), [], False
            for found, count in kinds:
                logits = self._logits("screener", pyramid, found, self._settings.screener)
                likely = int(np.sum(logits > CROWDED_LOGIT))
                count = max(count, min(2 * likely, MAX_SHORTLIST))
                candidates += [found[row] for row in np.argsort(-logits, kind="stable")[:count]]
                overflowed |= likely > MAX_SHORTLIST
            confidences = self._confidences(pyramid, candidates)
        return Search(one_mark_per_place(candidates, confidences), overflowed)

    def _pyramid(self, chest: Volume) -> Pyramid:
        settings = self._settings
        # A card has the steps to two decimals, where the networks learnt from powers of 1.5.
        exact_mm = 1.5 ** np.arange(len(settings.steps_mm))
        steps_mm = np.where(
            np.abs(exact_mm - settings.steps_mm) < 0.01, exact_mm, settings.steps_mm
        )
        return Pyramid(
            chest, steps_mm.tolist(), max(settings.screener.size, settings.rescorer.size)
        )

    def _confidences(self, pyramid: Pyramid, candidates: Sequence[Candidate]) -> np.ndarray:
        """The first rescorer sees every candidate, and all of them together see the best."""
        roles, view = self._rescorers, self._settings.rescorer
        logits = self._logits(roles[0], pyramid, candidates, view)
        ranked = np.argsort(-logits, kind="stable")
        best = ranked[: max(FINALISTS, np.count_nonzero(logits > FINALIST_LOGIT))]
        finalists = [candidates[row] for row in best]
        looks = islice(zip(cycle(roles), cycle(_MIRRORED_AXES)), max(len(roles), 4))
        opinions = [self._logits(role, pyramid, finalists, view, axes) for role, axes in looks]
        logits[best] = np.mean([logits[best], *opinions], axis=0)
        logits[best] += self._favour(pyramid, finalists)
        slope, intercept = self._settings.calibration
        return expit(slope * logits.astype(float) + intercept)

    def _favour(self, pyramid: Pyramid, candidates: Sequence[Candidate]) -> np.ndarray:
        if not candidates:
            return np.zeros(0)
        settings = self._settings
        core = PatchView(4, settings.rescorer.voxels_across)
        codes = pyramid.patches(pyramid.locate(candidates, core), core)
        is_soft = np.median(HU_OF_CODE[codes], axis=(1, 2, 3, 4)) < DENSEST_FAVOURED_HU
        diameters_mm = [candidate.diameter_mm for candidate in candidates]
        return is_soft * np.interp(diameters_mm, settings.favoured_mm, settings.favour)

    def _logits(
        self,
        role: str,
        pyramid: Pyramid,
        candidates: Sequence[Candidate],
        view: PatchView,
        mirrored: tuple[int, ...] = (),
    ) -> np.ndarray:
        places, size = pyramid.locate(candidates, view), max(_VOXELS_PER_BATCH // view.size**3, 1)
        logits = np.zeros(len(places), dtype=np.float32)
        for start in range(0, len(places), size):
            codes = pyramid.patches(places[start : start + size], view)
            batch = _INPUT_OF_CODE.take(np.flip(codes, mirrored))
            logits[start : start + size] = self._model.run(role, batch)[0].ravel()
        return logits
