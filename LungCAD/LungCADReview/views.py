"""What the views show of a review."""

import numpy as np
import slicer

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.doubt import lost_nodules, lost_warning
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.findings.terminology import nodule_color
from LungCADLib.findings.types import Findings
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.reports import wording
from LungCADLib.review.listing import DoubtfulMarks, Listed, WholeLungs
from LungCADLib.review.row_texts import axis_ends
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.results import ResultNodes
from LungCADReview.annotations import SELECTED_COLOR, Annotations, Label
from LungCADReview.lungs_3d import Lungs3D
from LungCADReview.room import Room
from LungCADReview.session import Session
from LungCADReview.side_by_side import SideBySide
from LungCADReview.whole_lungs import WholeLungsView
from LungCADWidgets import layout, ownership, slices
from LungCADWidgets.layout import CLOSE_UP, PRIOR_VIEWS

# A mass is shown with this many times its own size around it.
_FIELD_PER_DIAMETER = 3
_CLOSE_UP_PER_DIAMETER, _LEAST_CLOSE_UP_MM = 2, 36
_OTHER_FINDING_MM = 90
_DOUBTFUL_COLOR = (0.55, 0.75, 1.0)


class Views:
    """Keeps the slice and 3D views in step with the review. `volume` is the CT that they show."""

    def __init__(self, session: Session) -> None:
        self._session, self._lungs, self._pair = session, Lungs3D(), SideBySide(session.ui.tabs)
        self.annotations, self.room = Annotations(), Room()
        self.whole_lungs = WholeLungsView(session, self._retitle)
        self._layout: int | None = None
        self.volume: Node | None = None
        self._slab_mm = 0.0
        self._window: object = None

    def refresh(self) -> None:
        session, state, results = self._session, self._session.state, self._session.results
        if state.volume and state.volume.GetImageData() is None:
            return  # It is still being loaded.
        if state.volume is not self.volume:
            self.volume = state.volume
            self._lungs.clear()
            if state.volume:
                slices.hide_stages(state.volume)
            if results:
                _show_outlines(results)
        layout_before = self._layout
        self._arrange()
        if state.volume:
            slices.show_ct(state.volume)
        self._pair.show(results, self._layout == layout.BOTH_SCANS)
        self._show_window()
        self._show_slab(state.slab_mm if state.slab else 0)
        self._lungs.show(session.analysis, session.nodule)
        if results:
            self._dress(results)
        ownership.enforce()
        if session.selected and self._layout != layout_before:
            self.look_at(session.selected)
        self._annotate()

    def leave(self) -> None:
        self._show_slab(0)
        if results := self._session.results:
            results.points.SetDisplayVisibility(True)  # Other modules have no labels of ours.
        self._clear()
        self.room.leave()

    def stop(self) -> None:
        self.whole_lungs.stop()
        self._clear()
        self.room.arrange(None)

    def _clear(self) -> None:
        self.volume, self._slab_mm, self._layout = None, 0, None
        self.whole_lungs.pause()
        self._lungs.clear()
        self._pair.stop()
        self.annotations.show({})

    def is_on_screen(self, id: str) -> bool:
        analysis = self._session.analysis
        has_outline = analysis and (id in analysis.masks or id in analysis.other_masks)
        return not has_outline or self.annotations.is_on_screen(id, slices.VIEWS)

    def look_at(self, row: Listed) -> None:
        """Centre the views on the slice where it was measured. The window stays as it is."""
        self._pair.pinned_shift_mm, analysis = None, self._session.analysis
        if isinstance(row, WholeLungs):
            slices.overlay(None)
            self.whole_lungs.start()
        elif isinstance(row, Nodule):
            self._center(axis_ends(row)["long"].mean(axis=0), row.long_axis_mm)
        elif isinstance(row, OtherFinding) and row.center_lps_mm and analysis:
            center = np.array(row.center_lps_mm)
            if mask := analysis.other_masks.get(row.id):  # A curved region's middle is outside it.
                inside = mask.grid.to_lps(np.argwhere(mask.voxels))
                center = inside[np.linalg.norm(inside - center, axis=1).argmin()]
            self._center(center, _OTHER_FINDING_MM)
        elif analysis and (lost := _lost_nodule(analysis.findings, row)):
            self.look_at_pair(lost, None)
        elif not isinstance(row, DoubtfulMarks):  # It has no one place, so the whole CT is shown.
            for logic in slices.slice_logics():
                logic.FitSliceToAll()

    def look_at_pair(self, before: PriorNodule, nodule: Nodule | None) -> None:
        """Show a nodule of the prior beside one of today's or, without one, beside its place."""
        self._session.state.side_by_side = True
        if place := nodule or before.in_current:
            self._pair.pinned_shift_mm = np.subtract(before.center_lps_mm, place.center_lps_mm)
            self._center(np.array(place.center_lps_mm), before.long_axis_mm)

    def _center(self, lps_mm: np.ndarray, diameter_mm: float) -> None:
        state = self._session.state
        slices.overlay(None)
        field_mm = state.field_mm and max(state.field_mm, _FIELD_PER_DIAMETER * diameter_mm)
        slices.center_on(lps_mm, field_mm, slices.OVERVIEWS)
        close_up_mm = max(_LEAST_CLOSE_UP_MM, _CLOSE_UP_PER_DIAMETER * diameter_mm)
        slices.center_on(lps_mm, close_up_mm, [CLOSE_UP])
        self._pair.follow()

    def _arrange(self) -> None:
        """Choose the layout that suits the selected row. The whole lungs are read on a slab."""
        state, results, row = self._session.state, self._session.results, self._session.selected
        wanted = layout.ONE_MARK if results else None
        if isinstance(row, WholeLungs):
            wanted = layout.WHOLE_LUNGS
        elif isinstance(row, DoubtfulMarks) and self._session.is_on(self._session.ui.nodulesTab):
            wanted = layout.MANY_MARKS
        elif results and results.prior_volume and state.side_by_side:
            wanted = layout.BOTH_SCANS
        before, self._layout = self._layout, wanted
        if wanted != before and layout.WHOLE_LUNGS in (wanted, before):
            self.whole_lungs.pause()
            state.slab = wanted == layout.WHOLE_LUNGS
        self.room.arrange(wanted)

    def _dress(self, results: ResultNodes) -> None:
        state, display = self._session.state, results.segmentation.GetDisplayNode()
        results.points.SetDisplayVisibility(False)
        for node in (results.segmentation, *results.others.values()):
            node.SetDisplayVisibility(not state.marks_hidden)
        if results.anatomy:
            results.anatomy.SetDisplayVisibility(state.lobes_shown and not state.marks_hidden)
        if results.prior_segmentation:
            results.prior_segmentation.SetDisplayVisibility(not state.marks_hidden)
        with slicer.util.NodeModify(display):
            for nodule in results.findings.every_nodule:
                if results.segmentation.GetSegmentation().GetSegment(nodule.id) is None:
                    continue
                display.SetSegmentVisibility(nodule.id, self._is_drawn(nodule))
                display.SetSegmentOverrideColor(nodule.id, *self._color(nodule))
        for id, node in results.others.items():
            other = results.findings.other_finding(id)
            node.GetDisplayNode().SetSegmentVisibility(id, self._is_drawn(other))
            node.GetDisplayNode().SetSegmentOverrideColor(id, *self._color(other))

    def _is_drawn(self, row: Nodule | OtherFinding) -> bool:
        """What is rejected, or can hide no nodule, is drawn only while it is selected."""
        matters = isinstance(row, Nodule) or bool(row.warning)
        is_kept = matters and row.decision.state != "rejected"
        return is_kept or row.id == self._session.state.selected

    def _color(self, row: Nodule | OtherFinding) -> tuple[float, float, float]:
        is_selected = row.id == self._session.state.selected
        if not isinstance(row, Nodule):
            return SELECTED_COLOR if is_selected else row.color
        if is_selected and row.decision.state != "rejected":
            return SELECTED_COLOR
        return _DOUBTFUL_COLOR if row.doubtful else nodule_color(row)

    def _annotate(self) -> None:
        state, analysis = self._session.state, self._session.analysis
        if state.volume is None:
            self.annotations.show({})
            return
        hidden, labels = state.marks_hidden, self._labels(analysis) if analysis else []
        views = dict.fromkeys(slices.VIEWS, (self._title, labels))
        if analysis and analysis.prior and (prior := analysis.findings.prior):
            labels = [
                Label(
                    before.id,
                    f"{before.name}  {wording.axes(before)}" * (not hidden),
                    mask,
                    nodule_color(before),
                )
                for before in prior.nodules
                if (mask := analysis.prior.masks.get(before.id))
            ]
            title = f"PRIOR  {prior.scan.study_date or f'{prior.interval_days} days earlier'}"
            views |= dict.fromkeys(PRIOR_VIEWS, (title, labels))
        self.annotations.show(views)

    @property
    def _title(self) -> str:
        session, state = self._session, self._session.state
        identity = session.identities.of(state.volume)
        parts = (
            identity.patient or state.volume.GetName(),
            str(identity.study_date or ""),
            "MARKS HIDDEN" * state.marks_hidden,
            f"Scrolled through {self.whole_lungs.percent_seen}% of the lungs"
            * (self._layout == layout.WHOLE_LUNGS),
        )
        return "  ".join(filter(None, parts))

    def _retitle(self) -> None:
        self.annotations.retitle("Red", self._title)

    def _labels(self, analysis: Analysis) -> list[Label]:
        """A label for each outline. The selected one's comes first, and so gets the best place."""
        state, findings, labels = self._session.state, analysis.findings, []
        masks = analysis.masks | analysis.other_masks
        rows: list[Nodule | OtherFinding] = [
            *findings.nodules,
            *findings.rejected,
            *findings.other_findings,
        ]
        for row in sorted(rows, key=lambda row: row.id != state.selected):
            is_selected, color = row.id == state.selected, self._color(row)
            if not isinstance(row, Nodule):
                text = row.label
            elif row.decision.state == "rejected":
                text, color = f"{row.name} rejected", (1.0, 1.0, 1.0)
            else:
                text = row.name + "?" * row.doubtful + f"  {wording.axes(row)}" * is_selected
            if row.id in masks and self._is_drawn(row):
                labels.append(
                    Label(row.id, "" if state.marks_hidden else text, masks[row.id], color)
                )
        return labels

    def _show_window(self) -> None:
        """Set the window, but only when the one to show changes, so that one set by hand stays."""
        state, results = self._session.state, self._session.results
        cts = list(filter(None, (state.volume, results and results.prior_volume)))
        usual: tuple[float, float] = slices.LUNG_WINDOW_HU
        keyed: tuple[float, float] = slices.SOFT_TISSUE_WINDOW_HU
        if (other := self._session.other) and other.window_hu != OtherFinding.window_hu:
            usual, keyed = other.window_hu, usual
        window_hu = keyed if state.soft_tissue else usual
        if self._window != (window_hu, cts):
            self._window = window_hu, cts
            for ct in cts:
                slices.set_window(ct, window_hu)

    def _show_slab(self, thickness_mm: float) -> None:
        """Show a slab, or none at 0. One that was set in Slicer's controls stays."""
        if thickness_mm or self._slab_mm:
            self._slab_mm = thickness_mm
            slices.show_slab(thickness_mm, (*slices.OVERVIEWS, "Red+"))


def _lost_nodule(findings: Findings, row: Listed) -> PriorNodule | None:
    """The prior's nodule of which this row warns that it was not found."""
    return next((lost for lost in lost_nodules(findings) if lost_warning(lost) == row.id), None)


def _show_outlines(results: ResultNodes) -> None:
    """Show the prior's outlines, which Slicer 5.12 may hide on opening a scene."""
    if results.prior_segmentation:
        results.prior_segmentation.GetDisplayNode().SetAllSegmentsVisibility(True)
