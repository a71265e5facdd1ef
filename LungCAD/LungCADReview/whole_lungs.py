"""The read of the whole lungs: one large axial slab, through which the reader scrolls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.util import VTKObservationMixin

from LungCADLib.review.coverage import Coverage
from LungCADLib.scene.nodes import Node, grid_from_node, lps_to_ras
from LungCADReview.session import Session
from LungCADWidgets.slices import slice_logics

# The chest wall shows around the lungs, so that a nodule at the pleura can be seen.
_MARGIN_MM = 30
# A window that starts above this draws lung and faint ground glass alike, in black.
_LUNG_HU = -800


class WholeLungsView(VTKObservationMixin):
    """Fits the red view to the lungs, and follows the scrolling. `moved` is called after each."""

    def __init__(self, session: Session, moved: Callable[[], None]) -> None:
        super().__init__()
        self._session, self._moved = session, moved
        self._ct: Node | None = None
        self._coverage: Coverage | None = None
        self._level_mm: float | None = None

    @property
    def percent_seen(self) -> int:
        is_this_ct = self._ct is self._session.state.volume
        return self._coverage.percent if self._coverage and is_this_ct else 0

    def start(self) -> None:
        """Start at the apex, or where the reader left off to look at a mark."""
        session, (logic,) = self._session, slice_logics(["Red"])
        self.pause()
        if not (analysis := session.analysis):
            return
        if self._coverage is None or self._ct is not session.state.volume:
            self._ct, self._level_mm = session.state.volume, None
            self._coverage = Coverage(list(analysis.lungs.values()), grid_from_node(self._ct))
        low, high = self._coverage.low_lps_mm, self._coverage.high_lps_mm
        middle = (low + high) / 2
        middle[2] = high[2] - 1 if self._level_mm is None else self._level_mm
        view = logic.GetSliceNode()
        view.SetOrientationToAxial()
        columns, rows, _slices = view.GetDimensions()
        pixel_mm = max((high - low + _MARGIN_MM)[:2] / (columns, rows))
        view.SetFieldOfView(columns * pixel_mm, rows * pixel_mm, view.GetFieldOfView()[2])
        view.SetXYZOrigin(0, 0, 0)
        view.JumpSliceByCentering(*lps_to_ras(middle))
        logic.SnapSliceOffsetToIJK()
        self.addObserver(view, vtk.vtkCommand.ModifiedEvent, self._scrolled)
        self._scrolled(view)

    def pause(self) -> None:
        self.removeObservers()

    def stop(self) -> None:
        self.pause()
        self._ct = self._coverage = None

    def _scrolled(self, view: Any, *_: object) -> None:
        to_ras = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        if self._coverage and abs(to_ras[2, 2]) > 0.99:
            self._level_mm = to_ras[2, 3]
            slab_mm = view.GetSlabReconstructionEnabled() * view.GetSlabReconstructionThickness()
            if self._would_show_a_nodule(view):
                self._coverage.see(to_ras[2, 3], slab_mm)
            self._moved()

    def _would_show_a_nodule(self, view: Any) -> bool:
        """Whether both lungs are within the view, in a window that shows ground glass."""
        assert self._coverage
        assert self._ct
        to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()))
        corners = lps_to_ras([self._coverage.low_lps_mm, self._coverage.high_lps_mm])
        xy = (corners @ to_xy[:3, :3].T + to_xy[:3, 3])[:, :2]
        is_within = np.all((xy >= 0) & (xy <= view.GetDimensions()[:2]))
        return bool(is_within) and self._ct.GetDisplayNode().GetWindowLevelMin() < _LUNG_HU
