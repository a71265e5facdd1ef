"""The panel: the choice of a CT, the search, the conclusion, and the tabs under them."""

from html import escape
from typing import Any

import qt
import slicer
import vtk

from LungCADLib.reports.wording import headline
from LungCADLib.review.listing import next_undecided, reading_order
from LungCADLib.scene.nodes import Node
from LungCADReview.cases_page import CasesPage
from LungCADReview.nodules_page import NodulesPage
from LungCADReview.outline_page import OutlinePage
from LungCADReview.patient_page import PatientPage
from LungCADReview.placing import Placing
from LungCADReview.prior_page import PriorPage
from LungCADReview.report_page import ReportPage
from LungCADReview.sensitivity import Sensitivity
from LungCADReview.session import Session
from LungCADReview.state import ReviewState
from LungCADReview.views import Views
from LungCADWidgets.panel import Panel, delayed, on_click
from LungCADWidgets.searching import Searching
from LungCADWidgets.slices import show_ct
from LungCADWidgets.status import Notice, Status


class ReviewPanel(Panel):
    def __init__(self, form_file: str, logic: Any) -> None:
        super().__init__(form_file, logic, ReviewState)
        self.warnings = Notice(self.ui.warningsHolder)
        self.searching = Searching(self.ui, self.status, self.refresh)
        self.session = session = Session(self, lambda nodule: self._views.look_at(nodule))
        self._views = Views(session)
        self._volume: Node | None = None
        self._parts: list[Any] = [
            NodulesPage(session),
            Sensitivity(session),
            Placing(session),
            OutlinePage(session),
            PatientPage(session),
            PriorPage(session, self.searching, self._views.look_at_prior),
            ReportPage(session),
            CasesPage(session, self._start_reading),
        ]
        self._later = delayed(self.form, 0, self.refresh)
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self.addObserver(slicer.mrmlScene, event, self._nodes_changed)
        selection = slicer.app.applicationLogic().GetSelectionNode()  # It names what is shown.
        self.addObserver(selection, vtk.vtkCommand.ModifiedEvent, self._nodes_changed)
        on_click(self.ui.findButton, self._find)
        on_click(self.ui.sampleButton, lambda: slicer.util.selectModule("SampleData"))
        self.ui.tabs.currentChanged.connect(lambda _: self.refresh())

    def read(self, volume: Node) -> None:
        """Choose this CT, and go to its first nodule."""
        self.state.volume = volume
        self._start_reading()

    def exit(self) -> None:
        super().exit()
        self._views.leave()

    def stop(self) -> None:
        self.searching.stop()
        self._views.stop()
        self._volume = None
        self.status.show("")
        for part in self._parts:
            if hasattr(part, "stop"):
                part.stop()

    def refresh(self) -> None:
        if Status.busy and self.state:  # The scene may be half written.
            self._later.start()
            return
        if self.state and self.state.volume is not self._volume:
            self._change_ct()
        self.session.read_scene()
        self._show_header()
        for part in self._parts:
            part.refresh()
        if self.state and self.is_entered:
            self.hide_helper_volumes(self.ui.volumeSelector, self.ui.priorSelector)
            self._views.refresh()

    def _change_ct(self) -> None:
        """What was chosen for one patient must not carry over to the next."""
        before, self._volume = self._volume, self.state.volume
        if before is None:
            return
        self.searching.cancel("The search was cancelled, since its CT is no longer chosen.")
        with slicer.util.NodeModify(self.state.parameterNode):
            self.state.selected = self.state.prior_folder = ""
            self.state.prior_volume, self.state.interval_days = None, 0
            self.state.marks_hidden = False

    def _show_header(self) -> None:
        ui, findings, has_ct = self.ui, self.session.findings, self.session.review is not None
        ui.findButton.enabled, ui.sampleRow.visible = has_ct, not has_ct
        ui.findButton.text = (
            "Find again" if findings and findings.operating_point else "Find nodules"
        )
        ui.conclusionLabel.visible = findings is not None
        if findings:
            advice = escape(findings.conclusion.advice)
            ui.conclusionLabel.text = f"<b>{escape(headline(findings))}.</b> {advice}"
        self.warnings.show("\n".join(findings.warnings if findings else ()), "Warning")
        for tab in (ui.nodulesTab, ui.outlineTab, ui.patientTab, ui.priorTab, ui.reportTab):
            tab.enabled = has_ct
        # Otherwise every tab would be as tall as the tallest.
        for index in range(ui.tabs.count):
            is_shown = index == ui.tabs.currentIndex
            policy = qt.QSizePolicy.Preferred if is_shown else qt.QSizePolicy.Ignored
            ui.tabs.widget(index).setSizePolicy(policy, policy)

    def _nodes_changed(self, *_: object) -> None:
        if self.session.review:
            self._later.start()

    def _find(self) -> None:
        if self.session.review:
            self.searching.start(self.session.review, self._start_reading)

    def _start_reading(self) -> None:
        findings = self.session.findings
        self.ui.tabs.setCurrentWidget(self.ui.nodulesTab)
        self.state.marks_hidden = False
        if self.is_entered:
            show_ct(self.state.volume)
        if findings and findings.nodules:
            self.session.select(next_undecided(findings, None) or reading_order(findings)[0].id)
