"""The Nodules tab: the list, the decisions and their keys, and the selected nodule's details."""

from functools import partial
from typing import Any, get_args

import qt
import slicer

from LungCADLib.findings.decisions import Decision, State
from LungCADLib.findings.types import Nodule
from LungCADLib.guidelines.facts import Category, Density
from LungCADLib.review.listing import next_undecided, nodule_cells, nodule_details, reading_order
from LungCADReview.fields import AS_MEASURED, NOT_SAID, YES_NO, Choices, Fields, titled
from LungCADReview.session import Session
from LungCADWidgets.panel import fill_rows, on_click, selected_row
from LungCADWidgets.slices import overlay

# Slicer's slice views have B, F, G, R, T and V.
_KEYS = {
    "A": "acceptButton",
    "X": "rejectButton",
    "N": "nextButton",
    "P": "previousButton",
    "C": "addButton",
    "M": "slabButton",
    "H": "hideButton",
}
_SIGNS = {"proposed": "?", "accepted": "✓", "rejected": "✗"}
_CATEGORY_COLUMN, _CHANGE_COLUMN = 2, 7
_CHOICES: Choices = {
    "density": titled(AS_MEASURED, *get_args(Density)),
    "side": titled(AS_MEASURED, "right", "left"),
    "lobe": titled("As estimated", "upper", "middle", "lower"),
    "spiculated": YES_NO,
    "benign": {None: NOT_SAID, "calcium": "Calcium", "fat": "Fat", "work-up": "Benign at work-up"},
    "airway": titled("No", "subsegmental", "segmental"),
    "cyst_category": titled("No", "3", "4A", "4B"),
    "history": titled("As compared", "new", "stable", "growing"),
    "prior_category": titled(NOT_SAID, *get_args(Category)),
}


class NodulesPage:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._listed: list[Nodule] = []
        self._details = ""
        self._fields = Fields(ui.correctionsBox, "decision_", _CHOICES, self._correct)
        ui.noduleTable.itemSelectionChanged.connect(self._row_chosen)
        ui.noduleTable.connect("cellClicked(int,int)", lambda *_: self._row_chosen())
        on_click(ui.acceptButton, partial(self._decide, "accepted"))
        on_click(ui.rejectButton, partial(self._decide, "rejected"))
        on_click(ui.nextButton, partial(self._move, 1))
        on_click(ui.previousButton, partial(self._move, -1))
        on_click(ui.heatMapButton, self._show_heat_map)
        self._shortcuts = [self._shortcut(key, getattr(ui, name)) for key, name in _KEYS.items()]

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        findings, nodule = session.findings, session.nodule
        self._listed = reading_order(findings) if findings else []
        rows = [(_SIGNS[one.decision.state], *nodule_cells(one)) for one in self._listed]
        fill_rows(ui.noduleTable, rows, self._listed.index(nodule) if nodule else None)
        for row, one in enumerate(self._listed):
            self._dress(row, one.decision.state)
        shown = {
            _CATEGORY_COLUMN: not findings or findings.exam.purpose != "incidental",
            _CHANGE_COLUMN: any(one.change for one in self._listed),
        }
        for column, is_shown in shown.items():
            ui.noduleTable.setColumnHidden(column, not is_shown)

        if (details := nodule_details(nodule) if nodule else "") != self._details:
            ui.detailsText.html = self._details = details
        ui.heatMapButton.visible = bool(nodule and session.review and session.review.has_heat_maps)
        self._fields.show(dict(nodule.decision if nodule else Decision()))
        ui.acceptButton.enabled = ui.rejectButton.enabled = ui.correctionsBox.enabled = bool(nodule)
        ui.nextButton.enabled = ui.previousButton.enabled = bool(self._listed)
        for shortcut in self._shortcuts:
            shortcut.enabled = session.is_on(ui.nodulesTab)

    def _shortcut(self, key: str, button: Any) -> Any:
        """On the main window, so that it works with the pointer in a view."""
        shortcut = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow() or button)
        shortcut.autoRepeat = shortcut.enabled = False
        shortcut.activated.connect(lambda: button.click())
        return shortcut

    def _dress(self, row: int, state: State) -> None:
        table = self._session.ui.noduleTable
        table.item(row, 0).setToolTip("Not decided" if state == "proposed" else state.title())
        font = qt.QFont(table.font)
        font.setStrikeOut(state == "rejected")
        for column in range(1, table.columnCount):
            table.item(row, column).setFont(font)

    def _row_chosen(self) -> None:
        if (row := selected_row(self._session.ui.noduleTable)) is not None:
            self._session.select(self._listed[row].id)

    def _move(self, step: int) -> None:
        nodule = self._session.nodule
        row = self._listed.index(nodule) + step if nodule else 0
        self._session.select(self._listed[row % len(self._listed)].id)

    def _decide(self, state: State) -> None:
        session = self._session
        id, findings = session.state.selected, session.findings
        following = findings and next_undecided(findings, id)
        if session.do("Rating again", lambda review: review.decide(id, state=state)) and following:
            session.select(following)

    def _correct(self, name: str, value: Any) -> None:
        id = self._session.state.selected
        self._session.do("Rating again", lambda review: review.decide(id, **{name: value}))

    def _show_heat_map(self) -> None:
        id = self._session.state.selected
        self._session.do("Scoring", lambda review: overlay(review.show_heat_map(id)))
