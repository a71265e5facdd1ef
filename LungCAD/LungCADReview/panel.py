"""The panel: the patient, the search, the conclusion, undo, and the tabs under them."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import qt
import slicer
import vtk

from LungCADLib.reports.wording import headline
from LungCADLib.review.listing import WholeLungs, next_undecided
from LungCADLib.review.reading import Moment
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.axes import Axes
from LungCADReview.cases_page import CasesPage
from LungCADReview.keys import Keys
from LungCADReview.nodules_page import NodulesPage
from LungCADReview.outline_page import OutlinePage
from LungCADReview.patient_page import PatientPage
from LungCADReview.placing import Placing
from LungCADReview.prior_page import PriorPage
from LungCADReview.probe import Probe
from LungCADReview.recognising import Recognising
from LungCADReview.report_page import ReportPage
from LungCADReview.sending import Sending
from LungCADReview.sensitivity import Sensitivity
from LungCADReview.session import Session
from LungCADReview.state import ReviewState
from LungCADReview.views import Views
from LungCADWidgets import sample_data
from LungCADWidgets.panel import Panel, on_click
from LungCADWidgets.searching import Searching
from LungCADWidgets.selector import scene_cts
from LungCADWidgets.slices import slice_logics
from LungCADWidgets.status import Notice, Status


class ReviewPanel(Panel):
    def __init__(self, form_file: str, logic: Any) -> None:
        super().__init__(form_file, logic, ReviewState)
        ui = self.ui
        self.warnings = Notice(ui.warningsHolder)
        self.searching = Searching(ui, self.status, self.refresh)
        self.session = session = Session(self, lambda row: self.views.look_at(row))
        self.views, self.axes = Views(session), Axes(session)
        self.nodules, self.sending = NodulesPage(session, self.views), Sending(session)
        self.cases = CasesPage(session, self.sending.outbox, self._start_reading)
        self._volume: Node | None = None
        self._is_refreshing = False
        self._parts: list[Any] = [
            self.nodules,
            Sensitivity(session),
            Placing(session),
            OutlinePage(session),
            PatientPage(session),
            PriorPage(session, self.searching, self.views),
            ReportPage(session, self.sending, self.views),
            self.sending,
            Recognising(session, self.searching, self._start_reading),
            Keys(session),
            Probe(session),
            self.cases,
            self.axes,
        ]
        for view in slice_logics():
            layers = view.GetSliceCompositeNode()
            self.addObserver(layers, vtk.vtkCommand.ModifiedEvent, self._layers_changed)
        on_click(ui.findButton, self._find)
        on_click(ui.undoButton, partial(self._turn_back, "Undid", ReviewLogic.undo))
        on_click(ui.redoButton, partial(self._turn_back, "Redid", ReviewLogic.redo))
        on_click(ui.amendButton, partial(session.do, "Amending", ReviewLogic.amend))
        on_click(ui.sampleButton, partial(sample_data.load, "Chest phantom"))
        on_click(ui.helpButton, _show_help)
        # Whatever they come to say, no button moves.
        line_pixels = self.form.fontMetrics().lineSpacing()
        for box, lines in ((ui.bannerLabel, 2), (ui.conclusionArea, 3), (ui.messageArea, 3)):
            box.setFixedHeight(lines * line_pixels + 4)
        ui.tabs.currentChanged.connect(lambda _: self.refresh())

    def read(self, volume: Node) -> None:
        """Choose this CT, and go to its first nodule."""
        self.state.volume = volume
        self._start_reading()

    def offer_prior(self, volume: Node) -> None:
        self.state.prior_volume = volume
        self.ui.tabs.setCurrentWidget(self.ui.priorTab)
        self.status.show(f"{self.identities.title(volume)} is offered as the prior.")

    def enter(self) -> None:
        self.views.room.enter()
        super().enter()

    def exit(self) -> None:
        super().exit()
        self.axes.stop()
        self.views.leave()

    def stop(self) -> None:
        self.searching.stop()
        self.views.stop()
        self._volume = None
        self.status.show("")
        for part in self._parts:
            if hasattr(part, "stop"):
                part.stop()

    def refresh(self) -> None:
        # During a step the scene may be half written, and as one opens, Slicer makes no views.
        is_busy = Status.busy or self._is_refreshing or slicer.mrmlScene.IsBatchProcessing()
        if self.state and is_busy:
            self.later.start()
            return
        self.later.stop()
        self._is_refreshing = True
        try:
            with slicer.util.RenderBlocker():
                self._refresh()
        finally:
            self._is_refreshing = False

    def _refresh(self) -> None:
        if self.session.is_on() and self._volume and self.state.volume is self._volume:
            self._follow_the_views()
        self.list_cts()
        if self.state and self.state.volume is not self._volume:
            self._change_ct()
        self.session.read_scene()
        self._show_header()
        if self.session.is_on():
            self.views.refresh()
            if self.session.review and not self.session.findings:
                self.searching.warm_up()
        for part in self._parts:
            part.refresh()

    def _other_ct_in_views(self) -> Node | None:
        shown = (view.GetBackgroundLayer().GetVolumeNode() for view in slice_logics())
        others = [ct for ct in shown if ct and ct is not self._volume]
        return next((ct for ct in others if ct in scene_cts()), None)

    def _layers_changed(self, *_: object) -> None:
        if self._other_ct_in_views():
            self.refresh_later()

    def _follow_the_views(self) -> None:
        """Switch to another CT that was loaded or shown, or offer it if it is plainly a prior."""
        if (shown := self._other_ct_in_views()) is None:
            return
        today, other = self.identities.of(self._volume), self.identities.of(shown)
        is_asked_for = self.session.is_on(self.ui.priorTab) and not self.state.prior_volume
        is_nameless = not (today.patient or other.patient)
        if other.is_earlier_exam_of(today) or (is_asked_for and is_nameless):
            self.offer_prior(shown)
            return
        left, had_results = self.identities.title(self._volume), self.session.results
        self.state.volume = shown
        self._change_ct()
        if had_results:
            self.status.show(f"This is another CT. The review of {left} is kept in the CT list.")

    def _change_ct(self) -> None:
        """Clear what was chosen for the last CT, so that none of it carries over to this one."""
        before, self._volume = self._volume, self.state.volume
        if before is None:
            return
        if self.state.case_volume is not self._volume:
            self.status.show("")
        self.searching.cancel("The search was cancelled, since its CT is no longer chosen.")
        with slicer.util.NodeModify(self.state.parameterNode):
            self.state.selected = self.state.prior_folder = self.state.interval = ""
            self.state.prior_volume = None
            self.state.marks_hidden = self.state.soft_tissue = False

    def _show_header(self) -> None:
        ui, findings, review = self.ui, self.session.findings, self.session.review
        is_signed = bool(findings and findings.signed)
        ui.findButton.enabled = review is not None and not is_signed
        ui.sampleRow.visible, ui.amendButton.visible = review is None, is_signed
        ui.bannerLabel.text = self.identities.of(review.volume).banner if review else ""
        searched = findings and findings.operating_point
        ui.findButton.text = "Find again" if searched else "Find nodules"
        steps = (review.to_undo, review.to_redo) if review else ("", "")
        for button, key, step in zip((ui.undoButton, ui.redoButton), "ZY", steps, strict=True):
            button.enabled, button.toolTip = bool(step), f"{button.text} {step} (Ctrl+{key})"
        ui.conclusionLabel.text = ""
        if findings:
            text = f"<b>{escape(headline(findings))}.</b> {escape(findings.conclusion.advice)}"
            if findings.signed:
                text += f" <i>Signed by {escape(findings.signed.name)}.</i>"
            elif findings.amending:
                text += " <i>Being amended: sign again to finish.</i>"
            ui.conclusionLabel.text = text
        self.warnings.show("\n".join(findings.warnings if findings else ()), "Warning")
        for tab in (ui.nodulesTab, ui.outlineTab, ui.patientTab, ui.priorTab, ui.reportTab):
            tab.enabled = review is not None

    def _turn_back(self, verb: str, turn: Callable[[ReviewLogic], Moment]) -> None:
        """Undo or redo, and show the nodule that this changed."""
        session, steps = self.session, []
        if session.do("Rating again", lambda review: steps.append(turn(review))):
            self.status.show(f"{verb} {steps[0].title}.")
            if steps[0].id in session.order:
                session.select(steps[0].id)

    def _find(self) -> None:
        if self.session.review:
            self.searching.start(self.session.review, self._start_reading)

    def _start_reading(self) -> None:
        session = self.session
        with slicer.util.RenderBlocker():
            session.assume_site_defaults()
            session.sort_again()
            session.give_keys_back()
            self.ui.tabs.setCurrentWidget(self.ui.nodulesTab)
            self.state.marks_hidden = False
            is_signed = session.findings and session.findings.signed
            waiting = None if is_signed else next_undecided(session.rows)
            session.select(waiting or session.first_nodule_id or WholeLungs.id)
        self.refresh_later()


def _show_help() -> None:
    module = slicer.modules.lungcad
    text = f"{module.helpText}<p>{module.acknowledgementText}</p>"
    qt.QMessageBox.about(slicer.util.mainWindow(), "LungCAD", text)
