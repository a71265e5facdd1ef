"""The prior in views beside this CT's, which they follow."""

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.util import VTKObservationMixin

from LungCADLib.scene.nodes import Node, lps_to_ras
from LungCADLib.scene.results import ResultNodes
from LungCADWidgets.layout import BOTH_SCANS, PAIRED_VIEWS, PRIOR_VIEWS
from LungCADWidgets.slices import VIEWS, show_ct, slice_logics


class SideBySide(VTKObservationMixin):
    def __init__(self) -> None:
        super().__init__()
        self._layout_before = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        self._shift_ras_mm = np.zeros(3)
        self._prior: Node | None = None

    def show(self, results: ResultNodes | None, wanted: bool) -> None:
        prior = results.prior_volume if results and wanted else None
        is_stale = prior is None and slicer.app.layoutManager().layout == BOTH_SCANS
        if prior is not self._prior or is_stale:
            self._arrange(prior)
        if results:
            today = _ids(VIEWS) if prior else []
            for node in filter(None, (results.segmentation, results.points)):
                _limit(node, today)
            if prior and results.prior_segmentation:
                _limit(results.prior_segmentation, _ids(PRIOR_VIEWS))

    def align(self, today_lps_mm: ArrayLike, prior_lps_mm: ArrayLike) -> None:
        """Take these for the same place."""
        self._shift_ras_mm = lps_to_ras(np.subtract(prior_lps_mm, today_lps_mm))
        self._follow()

    def stop(self) -> None:
        self.removeObservers()
        self._prior = None

    def _arrange(self, prior: Node | None) -> None:
        self.stop()
        self._prior, manager = prior, slicer.app.layoutManager()
        if prior is None:
            if manager.layout == BOTH_SCANS:
                manager.setLayout(self._layout_before)
            return
        if manager.layout != BOTH_SCANS:
            self._layout_before = manager.layout
            manager.setLayout(BOTH_SCANS)
        show_ct(prior, PRIOR_VIEWS)
        for logic in slice_logics(PAIRED_VIEWS):
            self.addObserver(logic.GetSliceNode(), vtk.vtkCommand.ModifiedEvent, self._follow)

    def _follow(self, *_: object) -> None:
        if self._prior is None:
            return
        for today, prior in zip(slice_logics(PAIRED_VIEWS), slice_logics(PRIOR_VIEWS), strict=True):
            leader, follower = today.GetSliceNode(), prior.GetSliceNode()
            plane = slicer.util.arrayFromVTKMatrix(leader.GetSliceToRAS())
            plane[:3, 3] += self._shift_ras_mm
            slicer.util.updateVTKMatrixFromArray(follower.GetSliceToRAS(), plane)
            (width, _height, depth), (columns, rows, _slices) = (
                leader.GetFieldOfView(),
                follower.GetDimensions(),
            )
            follower.SetFieldOfView(width, width * rows / columns, depth)
            follower.SetXYZOrigin(*leader.GetXYZOrigin())
            follower.UpdateMatrices()


def _ids(names: tuple[str, ...]) -> list[str]:
    return [logic.GetSliceNode().GetID() for logic in slice_logics(names)]


def _limit(node: Node, view_ids: list[str]) -> None:
    """No ids stand for every view."""
    if list(node.GetDisplayNode().GetViewNodeIDs()) != view_ids:
        node.GetDisplayNode().SetViewNodeIDs(view_ids)
