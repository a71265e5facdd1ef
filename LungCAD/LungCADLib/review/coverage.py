"""Keeping track of how much of the lungs a reader has scrolled through."""

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask


class Coverage:
    """The lungs' extent, and which of their levels from apex to base have been on screen.

    `low_lps_mm` and `high_lps_mm` are the corners of a box around the lungs. Without lungs, it is
    the box of the whole CT.
    """

    def __init__(self, lungs: list[Mask], ct: Grid) -> None:
        grids = [lung.trimmed().grid for lung in lungs if not lung.is_empty] or [ct]
        corners, scanned = np.vstack([one.corners_lps_mm() for one in grids]), ct.corners_lps_mm()
        self.low_lps_mm = np.maximum(corners.min(axis=0), scanned.min(axis=0))
        self.high_lps_mm = np.minimum(corners.max(axis=0), scanned.max(axis=0))
        self._slice_mm = np.abs(ct.steps_lps_mm[2]).max()
        low_mm, high_mm = self.low_lps_mm[2], self.high_lps_mm[2]
        self._levels_mm = np.linspace(low_mm, high_mm, int(high_mm - low_mm) + 3)[1:-1]
        self._is_seen = np.zeros(len(self._levels_mm), bool)

    def see(self, level_mm: float, slab_mm: float = 0.0) -> None:
        """Note that an axial slice or slab at this height was on screen."""
        reach_mm = max(slab_mm, self._slice_mm) / 2 + 0.01
        self._is_seen |= np.abs(self._levels_mm - level_mm) <= reach_mm

    @property
    def percent(self) -> int:
        """It is rounded down, so 100 means that no level was passed over."""
        return 100 * int(self._is_seen.sum()) // len(self._is_seen)
