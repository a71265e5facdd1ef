"""The Nodules tab: the list, the decisions and their keys, and the selected nodule's details."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import qt
import slicer

from LungCADLib.findings.decisions import Decision, State
from LungCADLib.findings.proposals import confirmation, dismissal, open_proposals, trait_words
from LungCADLib.findings.types import Nodule
from LungCADLib.guidelines.facts import Category, Density
from LungCADLib.review import listing
from LungCADLib.review.reading import DeclinedError
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.fields import AS_MEASURED, NOT_SAID, YES_NO, Choices, Fields, titled, value_of
from LungCADReview.session import Session
from LungCADReview.views import Views
from LungCADWidgets.panel import delayed, fill_rows, on_click, selected_row
from LungCADWidgets.slices import overlay
from LungCADWidgets.status import confirm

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
    def __init__(self, session: Session, views: Views) -> None:
        self._session, self._views, ui = session, views, session.ui
        self._details = ""
        # A message that comes or goes changes the table's height, after the refresh.
        self._scroller = delayed(ui.noduleTable, 50, self._scroll_to_selected)
        self._fields = Fields(ui.correctionsBox, "decision_", _CHOICES, self._correct)
        ui.noduleTable.itemSelectionChanged.connect(self._row_chosen)
        ui.noduleTable.connect("cellClicked(int,int)", lambda *_: self._row_chosen())
        on_click(ui.acceptButton, partial(self._decide, "accepted"))
        on_click(ui.rejectButton, partial(self._decide, "rejected"))
        on_click(ui.confirmButton, self._confirm)
        on_click(ui.dismissButton, self._dismiss)
        on_click(ui.growButton, partial(self._resize, 1))
        on_click(ui.shrinkButton, partial(self._resize, -1))
        on_click(ui.nextButton, partial(self._move, 1))
        on_click(ui.previousButton, partial(self._move, -1))
        on_click(ui.heatMapButton, self._show_heat_map)

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        selected, nodule = session.selected, session.nodule
        self._fill_table()
        self._scroller.start()
        if (details := listing.details(selected) if selected else "") != self._details:
            ui.detailsText.html = self._details = details
        proposals = open_proposals(nodule) if nodule else ()
        ui.proposalRow.visible = bool(proposals)
        if nodule and proposals:
            ui.proposalLabel.text = f"Proposed for {nodule.name}: {trait_words(proposals)}"
        ui.heatMapButton.visible = bool(nodule and session.review and session.review.has_heat_maps)
        self._fields.show(dict(nodule.decision if nodule else Decision()), _as_measured(nodule))
        ui.correctionsBox.title = f"Correct {nodule.name if nodule else 'a nodule'}"
        is_dense = selected and not nodule
        ui.acceptButton.text = "Can't read (A)" if is_dense else "Accept (A)"
        ui.rejectButton.text = "Can read (X)" if is_dense else "Reject (X)"
        ui.acceptButton.enabled = ui.rejectButton.enabled = bool(selected)
        ui.confirmButton.enabled = bool(nodule)  # With no proposal, its key only accepts.
        ui.growButton.enabled = ui.shrinkButton.enabled = ui.correctionsBox.enabled = bool(nodule)
        ui.nextButton.enabled = ui.previousButton.enabled = bool(session.rows)

    def _fill_table(self) -> None:
        session = self._session
        table, findings = session.ui.noduleTable, session.findings
        rows = [listing.cells(row, findings) for row in session.rows] if findings else []
        for column in map(listing.COLUMNS.index, ("Cat.", "Change")):
            table.setColumnHidden(column, not any(cells[column] for cells in rows))
        selected = session.rows.index(session.selected) if session.selected else None
        fill_rows(table, rows, selected, [_font(row, table.font) for row in session.rows])

    def _scroll_to_selected(self) -> None:
        table = self._session.ui.noduleTable
        if (row := selected_row(table)) is not None:
            table.scrollToItem(table.item(row, 0))

    def _row_chosen(self) -> None:
        if (row := selected_row(self._session.ui.noduleTable)) is not None:
            self._session.select(self._session.order[row])

    def _move(self, step: int) -> None:
        session, order = self._session, self._session.order
        row = order.index(session.state.selected) + step if session.selected else 0
        session.select(order[row % len(order)])

    def _act(self, step: Callable[[ReviewLogic, str], object], go_on: bool = False) -> None:
        """Take a step on the selected row, unless the reader has scrolled away from it."""
        session, id = self._session, self._session.state.selected
        if not self._views.is_on_screen(id):
            session.select(id)
            session.status.show(f"{id} was not on screen, so nothing was done. Here it is.")
            return
        with slicer.util.RenderBlocker():
            is_done = session.do("Rating again", lambda review: step(review, id))
            if is_done and go_on and session.findings:
                following = listing.next_undecided(session.findings, id, session.order)
                session.select(following or id)
                if following is None:
                    session.status.show(f"No mark is left. {listing.left_to_do(session.findings)}")

    def _decide(self, state: State) -> None:
        session = self._session
        if session.nodule:
            self._act(lambda review, id: review.decide(id, state=state), go_on=True)
        else:  # Dense lung that can be read needs no step: it stays in the report.
            self._act(_call_unreadable if state == "accepted" else lambda *_: None, go_on=True)

    def _confirm(self) -> None:
        if nodule := self._session.nodule:
            self._act(lambda review, id: review.decide(id, **confirmation(nodule)), go_on=True)

    def _dismiss(self) -> None:
        if nodule := self._session.nodule:
            self._act(lambda review, id: review.decide(id, **dismissal(nodule)))

    def _resize(self, steps: int) -> None:
        session = self._session
        self._act(lambda review, id: review.resize(id, steps))
        session.select(session.state.selected)  # Its widest slice may be another now.
        if session.nodule and session.nodule.decision.corrects_axes and not session.status.text:
            session.status.show("The axes stay as you set them. Clear them under Correct.")

    def _correct(self, name: str, value: Any) -> None:
        id = self._session.state.selected
        self._session.do(
            "Rating again", lambda review: review.decide(id, **{name: value_of(name, value)})
        )

    def _show_heat_map(self) -> None:
        id = self._session.state.selected
        self._session.do("Scoring", lambda review: overlay(review.show_heat_map(id)))


def _font(row: listing.Listed, plain: Any) -> Any:
    font = qt.QFont(plain)
    if isinstance(row, Nodule):
        font.setStrikeOut(row.decision.state == "rejected")
        font.setItalic(row.doubtful)
    else:
        font.setBold(True)
    return font


def _call_unreadable(review: ReviewLogic, id: str) -> None:
    """Call the exam incomplete, but ask first, since the same key accepts a nodule."""
    if review.update().exam.incomplete:
        return
    if not confirm(f"If {id} can't be read, the whole exam is incomplete.", "Call it incomplete"):
        raise DeclinedError("Nothing was changed.")
    review.set_facts(incomplete="unreadable")


def _as_measured(nodule: Nodule | None) -> dict[str, str]:
    part = nodule and nodule.solid_part
    sizes_mm = {
        "long_axis_mm": nodule and nodule.axial.long_mm,
        "short_axis_mm": nodule and nodule.axial.short_mm,
        "solid_part_mm": part and part.mean_mm,
    }
    return {name: f"{mm:.1f} mm, as measured" if mm else "" for name, mm in sizes_mm.items()}
