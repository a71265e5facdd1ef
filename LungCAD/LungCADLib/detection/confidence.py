"""From what is known of a proposed place to the confidence that a nodule is there.

Each known thing is a clue. Training fits a curve for each clue, and the curves' values add up to
the logit of the confidence. So a card shows plainly what each clue counts for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from LungCADLib.anatomy.chest_labels import ChestLabels
from LungCADLib.detection.proposals import Proposal
from LungCADLib.geometry.volume import Volume

# The chest network's voxels are too coarse to say much of anything smaller.
MIN_MASS_MM = 20
# No network's logit gets beyond these, so a curve between them is a plain factor.
LOGITS = (-100.0, 100.0)
# A proposal between these logits looks somewhat like a nodule, and seldom is one.
_CLUTTER_LOGITS = (-1, 4)
# A scan that holds little lung says little, so a litre of usual lung is counted with it.
USUAL_CLUTTER_PER_LITRE = 9
_INNER_SHARE = 0.85

# A clue's values in rising order, and what it adds to the logit at each.
Curve = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Confidence:
    """`curves` has one for "judge", the judge's logit, and for any of `place_clues`.

    A mass that merges with its neighbours can fool the judge, and still be plain to the chest
    network. So a place from MIN_MASS_MM is also rated by the curves in `large`, and gets the
    higher of the two logits.
    """

    intercept: float
    curves: dict[str, Curve]
    large: "Confidence | None" = None

    def logit(self, clues: Mapping[str, Any]) -> Any:
        """The logit for one place, or for arrays of clues."""
        own = self.intercept + sum(
            np.interp(clues[name], *curve) for name, curve in self.curves.items()
        )
        if not self.large:
            return own
        is_large = np.greater_equal(clues["diameter_mm"], MIN_MASS_MM)
        return np.maximum(own, np.where(is_large, self.large.logit(clues), own))


def place_clues(
    proposals: Sequence[Proposal], labels: ChestLabels, slice_mm: float
) -> dict[str, np.ndarray]:
    """All the clues but the judge's, with a value for each proposal.

    Most are the chest network's classes within the proposal. One that knows no organs gives 0
    for them. The clutter is the whole scan's, so `proposals` should be all that it has.
    """
    grid, lung = labels.hu.grid, labels.lung.voxels

    def any_of(*names: str) -> np.ndarray:
        return sum(
            (labels.organs[name].voxels for name in names if name in labels.organs), 0 * lung
        )

    blood, others = any_of("heart", "aorta", "vessels"), any_of("abdomen", "bone", "airways")
    classes = np.stack([lung, labels.mass.voxels, blood, others], -1)
    sizes_mm = np.array([proposal.diameter_mm for proposal in proposals])
    centers = np.reshape([proposal.center_lps_mm for proposal in proposals], (-1, 3))
    middles = [classes[box] for box in grid.boxes_around(centers, np.maximum(sizes_mm / 4, 3))]
    shares = [part.sum((0, 1, 2)) / max(part[..., 0].size, 1) for part in middles]
    in_lung, in_mass, in_blood, in_others = np.reshape(shares, (-1, 4)).clip(max=1).T
    nearby = [lung[box].max(initial=0) for box in grid.boxes_around(centers, sizes_mm / 2 + 4)]
    clutter = _clutter_per_litre(proposals, in_lung, labels.lung)
    return {
        "proposer": np.array([proposal.logit for proposal in proposals]),
        "diameter_mm": sizes_mm,
        "slice_mm": np.full(len(proposals), slice_mm),
        "clutter_per_litre": np.full(len(proposals), clutter),
        "lung": in_lung,
        "lung_nearby": np.array(nearby),
        "mass": in_mass,
        "blood": in_blood,
        "other_organ": in_others,
    }


def _clutter_per_litre(proposals: Sequence[Proposal], in_lung: np.ndarray, lung: Volume) -> float:
    """How many places in a litre of this lung look somewhat like a nodule, away from its wall.

    A faint spot means more in a clear lung than among dozens like it in a mottled or noisy one.
    """
    low, high = _CLUTTER_LOGITS
    inner = compress(proposals, in_lung > _INNER_SHARE)
    centers = np.reshape([one.center_lps_mm for one in inner if low < one.logit < high], (-1, 3))
    for lesion in (one for one in proposals if one.logit >= high):  # Its own parts don't count.
        apart_mm = np.linalg.norm(centers - lesion.center_lps_mm, axis=1)
        centers = centers[apart_mm > 0.75 * lesion.diameter_mm]
    litres = np.count_nonzero(lung.voxels > 0.5) * lung.grid.voxel_mm3 / 1e6
    return float((len(centers) + USUAL_CLUTTER_PER_LITRE) / (litres + 1))


@dataclass(frozen=True)
class Bonuses:
    """The card of a detector that 0.2.0 trained, which has set numbers in place of curves."""

    calibration: tuple[float, float]
    proposer_weight: float = 0.5
    mass_bonus: float = 4.0
    outside_penalty: float = 3.0
    far_penalty: float = 6.0
    thick_penalty: float = 1.2
    favoured_mm: tuple[float, ...] = (4.5, 7.0, 12.0, 25.0, 45.0)
    favour: tuple[float, ...] = (-1.0, 0.0, 0.4, 0.7, 2.0)

    def as_curves(self) -> Confidence:
        """The curves that give the same confidences."""
        slope, intercept = self.calibration
        curves = {
            "judge": (LOGITS, LOGITS),
            "proposer": (LOGITS, tuple(self.proposer_weight * end for end in LOGITS)),
            "mass": ((0, 1), (0, self.mass_bonus)),
            "lung": ((0.05, 0.3), (-self.outside_penalty, 0)),
            "lung_nearby": ((0.25, 0.75), (-self.far_penalty, 0)),
            "slice_mm": ((1.25, 2.5), (0, -self.thick_penalty)),
            "diameter_mm": (self.favoured_mm, self.favour),
        }
        large = {name: (at, tuple(slope * y for y in adds)) for name, (at, adds) in curves.items()}
        small = {name: curve for name, curve in large.items() if name != "mass"}
        return Confidence(intercept, small, Confidence(intercept, large))
