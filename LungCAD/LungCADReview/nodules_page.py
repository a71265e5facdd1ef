"""The Nodules tab: the list, the decisions and their keys, and the selected nodule's details."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import qt
import slicer

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import confirmation, dismissal, open_proposals, trait_words
from LungCADLib.guidelines.facts import Category, Density
from LungCADLib.guidelines.size import half_up
from LungCADLib.other_findings.shape import Grade, OtherFinding
from LungCADLib.review import listing, row_texts
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.doubtful_sheet import DoubtfulSheet
from LungCADReview.fields import AS_MEASURED, NOT_SAID, YES_NO, Choices, Fields, titled, value_of
from LungCADReview.session import Session
from LungCADReview.views import Views
from LungCADWidgets.panel import delayed, fill_rows, on_click, quietly, selected_row
from LungCADWidgets.slices import overlay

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
    "grade": titled("Not given", *get_args(Grade)),
}


class NodulesPage:
    def __init__(self, session: Session, views: Views) -> None:
        self._session, self._views, ui = session, views, session.ui
        self._details = ""
        # On a tab that has just opened, the table gets its height after the refresh.
        self._scroller = delayed(ui.noduleTable, 50, self._scroll_to_selected)
        self.sheet = DoubtfulSheet(session)
        ui.rowTabs.setCornerWidget(ui.resizeRow)
        self._fields = Fields(ui.correctionsBox, "decision_", _CHOICES, self._correct)
        self._grade = Fields(ui.otherRow, "other_", _CHOICES, self._regrade)
        ui.noduleTable.itemSelectionChanged.connect(self._row_chosen)
        ui.noduleTable.connect("cellClicked(int,int)", lambda *_: self._row_chosen())
        on_click(ui.acceptButton, partial(self._answer, True))
        on_click(ui.rejectButton, partial(self._answer, False))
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
        if (details := row_texts.details(selected) if selected else "") != self._details:
            ui.detailsText.html = self._details = details
        ui.reasonsText.html = row_texts.reasons(nodule) if nodule else ""
        self.sheet.refresh()
        proposals, other = open_proposals(nodule) if nodule else (), session.other
        asked = ui.otherRow if other and other.is_graded else ui.searchRow
        ui.askStack.setCurrentWidget(ui.proposalRow if proposals else asked)
        if nodule and proposals:
            ui.proposalLabel.text = f"Proposed for {nodule.name}: {trait_words(proposals)}"
        ui.heatMapButton.visible = bool(nodule and session.review and session.review.has_heat_maps)
        self._fields.show(dict(nodule.decision if nodule else Decision()), _as_measured(nodule))
        self._grade.show({"grade": other.decision.grade if other else None})
        ui.acceptButton.enabled = ui.rejectButton.enabled = isinstance(selected, listing.Claim)
        ui.confirmButton.enabled = bool(nodule)  # With no proposal, its key only accepts.
        ui.growButton.enabled = ui.shrinkButton.enabled = ui.correctionsBox.enabled = bool(nodule)
        ui.nextButton.enabled = ui.previousButton.enabled = bool(session.rows)

    def _fill_table(self) -> None:
        session = self._session
        table, rows = session.ui.noduleTable, [row_texts.cells(row) for row in session.rows]
        for column in map(row_texts.COLUMNS.index, ("Cat.", "Image", "Change")):
            table.setColumnHidden(column, not any(cells[column] for cells in rows))
        selected = session.rows.index(session.selected) if session.selected else None
        fill_rows(table, rows, selected, [_font(row, table.font) for row in session.rows])
        column = row_texts.COLUMNS.index("Cat.")
        with quietly(table):
            for row, cells in enumerate(rows):
                if color := row_texts.CATEGORY_COLORS.get(cells[column]):
                    table.item(row, column).setBackground(qt.QBrush(qt.QColor(color)))
                    table.item(row, column).setForeground(qt.QBrush(qt.QColor("black")))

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
                following = listing.next_undecided(session.rows, id)
                # Another finding may have a window of its own, in which the lungs can't be read.
                session.select(following or (id if session.nodule else listing.WholeLungs.id))
                if following in (None, listing.WholeLungs.id):
                    left = (
                        "Now read the lungs." if following else listing.left_to_do(session.findings)
                    )
                    session.status.show(f"{session.status.text} No mark is left. {left}".strip())

    def _answer(self, is_real: bool) -> None:
        row = self._session.selected
        if isinstance(row, listing.DoubtfulMarks) and (is_real or not self.sheet.shows(row)):
            self._session.unfold(row)  # None is accepted in a group, or rejected unseen.
        elif isinstance(row, listing.Claim):
            self._act(lambda review, _: review.answer(row, is_real), go_on=True)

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
        if session.nodule and session.nodule.decision.corrects_axes:
            stay = "The axes stay as you set them. Clear them under Correct."
            session.status.show(f"{session.status.text} {stay}".strip())

    def _correct(self, name: str, value: Any) -> None:
        id = self._session.state.selected
        self._session.do(
            "Rating again", lambda review: review.decide(id, **{name: value_of(name, value)})
        )

    def _regrade(self, _name: str, grade: Grade | None) -> None:
        id = self._session.state.selected
        self._session.do(
            "Rating again", lambda review: review.decide(id, grade=grade, state="accepted")
        )

    def _show_heat_map(self) -> None:
        id = self._session.state.selected
        self._session.do("Scoring", lambda review: overlay(review.show_heat_map(id)))


def _font(row: listing.Listed, plain: Any) -> Any:
    font = qt.QFont(plain)
    font.setStrikeOut(listing.state_of(row) == "rejected")
    font.setItalic(
        isinstance(row, listing.DoubtfulMarks) or (isinstance(row, Nodule) and row.doubtful)
    )
    font.setBold(isinstance(row, OtherFinding) and bool(row.warning))
    return font


def _as_measured(nodule: Nodule | None) -> dict[str, str]:
    part = nodule and nodule.solid_part
    sizes_mm = {
        "long_axis_mm": nodule and nodule.axial.long_mm,
        "short_axis_mm": nodule and nodule.axial.short_mm,
        "solid_part_mm": nodule and part and min(part.mean_mm, nodule.size.mean_mm),
    }
    return {
        name: f"{half_up(mm):.1f} mm, as measured" if mm else "" for name, mm in sizes_mm.items()
    }
