"""What the views show of a review."""

import slicer
import vtk

from LungCADLib.findings.types import Nodule, PriorNodule
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.results import ResultNodes
from LungCADReview.lungs_3d import Lungs3D
from LungCADReview.session import Session
from LungCADReview.side_by_side import SideBySide
from LungCADWidgets import slices
from LungCADWidgets.layout import PRIOR_VIEWS

# A mass is shown with this many times its own size around it.
_FIELD_PER_DIAMETER = 3


class Views:
    def __init__(self, session: Session) -> None:
        self._session, self._lungs, self._pair = session, Lungs3D(), SideBySide()
        self._volume: Node | None = None
        self._slab_mm = 0.0

    def refresh(self) -> None:
        session, state, results = self._session, self._session.state, self._session.results
        if state.volume and state.volume.GetImageData() is None:
            return  # It is still being loaded.
        if state.volume is not self._volume:
            self._volume = state.volume
            self._lungs.clear()
            if state.volume:
                slices.show_ct(state.volume)
                slices.hide_stages(state.volume)
            if results:
                _show_outlines(results)
        elif state.volume and slices.shown_volume() is not state.volume:
            slices.show_ct(state.volume)  # Slicer shows a newly loaded scan, under these outlines.
        slices.hide_results_of_others(state.volume)
        self._pair.show(results, state.side_by_side)
        self._show_slab(state.slab_mm if state.slab else 0)
        self._lungs.show(session.analysis, session.nodule)
        if results is None:
            return
        for node in filter(None, (results.segmentation, results.points)):
            node.SetDisplayVisibility(not state.marks_hidden)
        if results.prior_segmentation:
            is_beside = state.side_by_side and results.prior_volume is not None
            results.prior_segmentation.SetDisplayVisibility(is_beside and not state.marks_hidden)

    def leave(self) -> None:
        """Another module may show another CT, under which these would mislead."""
        self._show_slab(0)
        self.stop()

    def stop(self) -> None:
        self._volume, self._slab_mm = None, 0
        self._lungs.clear()
        self._pair.stop()

    def look_at(self, nodule: Nodule) -> None:
        findings = self._session.findings
        if findings and findings.prior and nodule.prior_id:
            before = findings.prior.nodule(nodule.prior_id)
            self._pair.align(nodule.center_lps_mm, before.center_lps_mm)
        elif nodule.in_prior:
            self._pair.align(nodule.center_lps_mm, nodule.in_prior.center_lps_mm)
        self._center(nodule.center_lps_mm, nodule.long_axis_mm)

    def look_at_prior(self, before: PriorNodule) -> None:
        findings = self._session.findings
        matches = [one for one in findings.nodules if one.prior_id == before.id] if findings else []
        if place := next(iter(matches), before.in_current):
            self._session.state.side_by_side = True
            self._pair.align(place.center_lps_mm, before.center_lps_mm)
            self._center(place.center_lps_mm, before.long_axis_mm)

    def _center(self, lps_mm: tuple[float, ...], diameter_mm: float) -> None:
        state = self._session.state
        slices.show_ct(state.volume)
        slices.overlay(None)
        field_mm = state.field_mm and max(state.field_mm, _FIELD_PER_DIAMETER * diameter_mm)
        slicer.app.layoutManager().viewport().layout().activate()  # A new layout has no sizes yet.
        slices.center_on(lps_mm, field_mm)

    def _show_slab(self, thickness_mm: float) -> None:
        """A slab that was set in Slicer's own controls is left alone."""
        if not (thickness_mm or self._slab_mm):
            return
        self._slab_mm = thickness_mm
        logics = slices.slice_logics((*slices.VIEWS, *PRIOR_VIEWS))
        for logic in logics:
            node = logic.GetSliceNode()
            node.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
            node.SetSlabReconstructionThickness(thickness_mm or 1)
            node.SetSlabReconstructionEnabled(thickness_mm > 0)
        for logic in logics:  # Slicer would rule lines across the nodule.
            logic.GetSliceDisplayNode().SetIntersectingThickSlabVisibility(False)


def _show_outlines(results: ResultNodes) -> None:
    """Slicer 5.12 sometimes hides a segmentation's every segment as it opens a scene."""
    for nodule in results.findings.nodules:
        results.segmentation.GetDisplayNode().SetSegmentVisibility(nodule.id, True)
    if results.prior_segmentation:
        results.prior_segmentation.GetDisplayNode().SetAllSegmentsVisibility(True)
