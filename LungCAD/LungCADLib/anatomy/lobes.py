"""Which lung and lobe a nodule is in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import Contour

Lobes = Mapping[tuple[Side, Lobe], Mask]

# In a lung's box, with depth from the apex and reach from the back both running from 0 to 1, the
# oblique fissure lies at depth = start + slope × reach, and the horizontal one at one depth.
_OBLIQUE = {"right": (0.2, 0.72), "left": (0.15, 0.78)}
_HORIZONTAL_DEPTH = 0.48
MAX_OFF_LOBE_MM = 20


@dataclass(frozen=True)
class Anatomy:
    """`whole` says that the scan holds the lungs from apex to base, as an estimate needs."""

    lungs: Mapping[Side, Mask]
    whole: bool = False
    lobes: Lobes | None = None

    def locate(
        self, lps_mm: Sequence[float]
    ) -> tuple[Side | None, Lobe | None, Literal["position", "segmentation"] | None]:
        """The side, the lobe, and what the lobe rests on."""
        if self.lobes:
            distance_mm, (side, lobe) = min(
                (_distance_mm(mask, lps_mm), key) for key, mask in self.lobes.items()
            )
            if distance_mm <= MAX_OFF_LOBE_MM:
                return side, lobe, "segmentation"
        if not self.lungs:
            return None, None, None
        side = min(self.lungs, key=lambda side: _distance_mm(self.lungs[side], lps_mm))
        if not self.whole:
            return side, None, None
        return side, lobe_by_position(side, self.lungs[side], lps_mm), "position"


def lobe_by_position(side: Side, lung: Mask, lps_mm: Sequence[float]) -> Lobe:
    """An estimate from where the fissures usually run. It can be wrong near them."""
    box = lung.reoriented().trimmed().grid
    depth, reach, _ = 1 - box.to_index(lps_mm) / box.shape
    start, slope = _OBLIQUE[side]
    if depth > start + slope * reach:
        return "lower"
    return "middle" if side == "right" and depth > _HORIZONTAL_DEPTH else "upper"


def identify_lobes(contours: Sequence[Contour]) -> Lobes:
    """Lobes by their names or, where there are five without names, by where they lie."""
    named = {key: contour.mask for contour in contours if (key := _lobe_named(contour.name))}
    if named:
        return named
    if len(contours) != 5:
        raise InputError(
            "A lobe segmentation needs five labels, or segments with names such as "
            f"'right upper lobe' or 'RUL'; this one has {len(contours)} without such names"
        )
    centers = {contour.mask: contour.mask.center_lps_mm for contour in contours}
    across = sorted(centers, key=lambda mask: centers[mask][0])
    *right_rest, right_upper = sorted(across[:3], key=lambda mask: centers[mask][2])
    right_middle, right_lower = sorted(right_rest, key=lambda mask: centers[mask][1])
    left_lower, left_upper = sorted(across[3:], key=lambda mask: centers[mask][2])
    return {
        ("right", "upper"): right_upper,
        ("right", "middle"): right_middle,
        ("right", "lower"): right_lower,
        ("left", "upper"): left_upper,
        ("left", "lower"): left_lower,
    }


def _lobe_named(name: str) -> tuple[Side, Lobe] | None:
    words = set(re.findall("[a-z]+", name.lower()))
    sides: tuple[Side, ...] = ("right", "left")
    lobes: dict[Lobe, str] = {"upper": "superior", "middle": "middle", "lower": "inferior"}
    for side in sides:
        for lobe, synonym in lobes.items():
            spelled = {side, "lobe"} <= words and words & {lobe, synonym}
            if spelled or f"{side[0]}{lobe[0]}l" in words:
                return side, lobe
    return None


def _distance_mm(mask: Mask, lps_mm: Sequence[float]) -> float:
    """Exact when the mask is near, which is when it matters."""
    for reach_mm in (3, 30, 1000):
        near = mask.cropped(mask.grid.box_around(lps_mm, reach_mm))
        if not near.is_empty:
            points = near.grid.to_lps(np.argwhere(near.voxels))
            return float(np.linalg.norm(points - lps_mm, axis=1).min())
    return np.inf
