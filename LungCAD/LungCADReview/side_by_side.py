"""The prior in views beside this CT's, which they follow."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.util import VTKObservationMixin

from LungCADLib.findings.types import Findings
from LungCADLib.review.pairing import shift_to_prior_mm
from LungCADLib.scene.nodes import Node, lps_to_ras, ras_to_lps
from LungCADLib.scene.results import ResultNodes
from LungCADWidgets.layout import PAIRED_VIEWS, PRIOR_VIEWS
from LungCADWidgets.panel import delayed
from LungCADWidgets.slices import show_ct, slice_logics


class SideBySide(VTKObservationMixin):
    """Shows the prior. `pinned_shift_mm`, if set, replaces the alignment, for one chosen pair."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        self.pinned_shift_mm: np.ndarray | None = None
        self._prior: Node | None = None
        self._findings: Findings | None = None
        self._timer = delayed(owner, 0, self._keep_scale)

    def show(self, results: ResultNodes | None, wanted: bool) -> None:
        prior = results.prior_volume if results and wanted else None
        self._findings = results.findings if results else None
        if prior is not self._prior:
            self._watch(prior)
        if prior:
            show_ct(prior, PRIOR_VIEWS)
            self.follow()

    def stop(self) -> None:
        self.removeObservers()
        self._timer.stop()
        self._prior = self.pinned_shift_mm = None

    def follow(self, *_: object) -> None:
        """Show the prior at the place and the zoom of this CT's views."""
        if not (self._prior and self._findings and self._findings.prior):
            return
        followers = [logic.GetSliceNode() for logic in slice_logics(PRIOR_VIEWS)]
        for today, follower in zip(slice_logics(PAIRED_VIEWS), followers, strict=True):
            leader = today.GetSliceNode()
            plane = slicer.util.arrayFromVTKMatrix(leader.GetSliceToRAS())
            shift_mm = self.pinned_shift_mm
            if shift_mm is None:
                middle = plane @ [*leader.GetXYZOrigin(), 1]
                shift_mm = shift_to_prior_mm(self._findings, ras_to_lps(middle[:3]))
            plane[:3, 3] += lps_to_ras(shift_mm)
            slicer.util.updateVTKMatrixFromArray(follower.GetSliceToRAS(), plane)
            columns, rows, _slices = follower.GetDimensions()
            # At another scale, a nodule would seem to have grown or shrunk.
            pixel_mm, depth = _pixel_mm(today), follower.GetFieldOfView()[2]
            follower.SetFieldOfView(pixel_mm * columns, pixel_mm * rows, depth)
            follower.SetXYZOrigin(*leader.GetXYZOrigin())
            follower.UpdateMatrices()

    def _watch(self, prior: Node | None) -> None:
        self.stop()
        self._prior = prior
        actions = (
            ((PAIRED_VIEWS, self.follow), (PRIOR_VIEWS, self._check_scale_later)) if prior else ()
        )
        for views, action in actions:
            for logic in slice_logics(views):
                self.addObserver(logic.GetSliceNode(), vtk.vtkCommand.ModifiedEvent, action)

    def _check_scale_later(self, *_: object) -> None:
        self._timer.start()

    def _keep_scale(self) -> None:
        """Follow again if a resize or a zoom gave the prior a scale of its own."""
        pairs = zip(slice_logics(PAIRED_VIEWS), slice_logics(PRIOR_VIEWS), strict=True)
        if self._prior and not all(np.isclose(_pixel_mm(a), _pixel_mm(b)) for a, b in pairs):
            self.follow()


def _pixel_mm(view: Any) -> float:
    return view.GetSliceNode().GetFieldOfView()[0] / view.GetSliceNode().GetDimensions()[0]
