"""The Cases tab: a folder of results as a worklist. A case is saved when it is left."""

from collections.abc import Callable
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.worklist import Case, case_of, next_case, read_case, read_worklist
from LungCADReview.report_page import export_asking
from LungCADReview.session import Session
from LungCADWidgets.panel import fill_rows, on_click, path_or_none, selected_row
from LungCADWidgets.status import wait


class CasesPage:
    """The state's `case_volume` is the open case's CT, and `case_folder` its result."""

    def __init__(self, session: Session, opened: Callable[[], None]) -> None:
        self._session, self._opened, ui = session, opened, session.ui
        self._cases: list[Case] = []
        self._shown: tuple[list[Case], int | None] | None = None
        on_click(ui.listCasesButton, self._list)
        on_click(ui.openCaseButton, self._open_chosen)
        on_click(ui.saveCaseButton, lambda: self._attempt("Saving the case", self._save))
        on_click(ui.nextCaseButton, self._next)
        ui.caseTable.connect("cellDoubleClicked(int,int)", lambda *_: self._open_chosen())

    def refresh(self) -> None:
        session, ui, state = self._session, self._session.ui, self._session.state
        cases, row = list(self._cases), None
        is_open = bool(state and state.case_volume)
        for at, case in enumerate(cases):
            if is_open and case.folder == Path(state.case_folder):
                row = at
                if session.findings and state.case_volume is state.volume:
                    cases[at] = case_of(session.findings, case.folder, case.name)
        if self._shown != (cases, row):
            self._shown = cases, row
            fill_rows(ui.caseTable, [_cells(case) for case in cases], row)
        ui.caseRow.visible = ui.openCaseButton.enabled = bool(cases)
        ui.saveCaseButton.enabled = is_open
        done = f"{sum(case.state == 'done' for case in cases)} of {len(cases)} done."
        ui.caseLabel.text = done if row is None else f"This case is {cases[row].state}. {done}"

    def stop(self) -> None:
        self._cases = []

    def _attempt(self, doing: str, step: Callable[[], None]) -> bool:
        try:
            return self._session.status.attempt(doing, step)
        finally:
            self._session.refresh()

    def _list(self) -> None:
        def read() -> None:
            if folder := path_or_none(self._session.state.worklist_folder):
                self._cases = wait(read_worklist, folder.resolve())
            else:
                self._session.status.show("Choose the folder that holds the results.")

        self._attempt("Listing the cases", read)

    def _open_chosen(self) -> None:
        if (row := selected_row(self._session.ui.caseTable)) is not None:
            self._open(self._cases[row])

    def _next(self) -> None:
        state = self._session.state
        if case := next_case(self._cases, Path(state.case_folder) if state.case_volume else None):
            self._open(case)
        elif self._attempt("Saving the case", self._save):
            lost = sum(case.state in ("damaged", "failed") for case in self._cases)
            unread = f" {lost} can't be opened; the Cases tab lists them." if lost else ""
            self._session.status.show(f"No other case is waiting.{unread}")

    def _open(self, case: Case) -> None:
        session, state = self._session, self._session.state

        def change_case() -> None:
            if case.problem:
                raise InputError(case.problem)
            self._save()
            left = self._review()
            if left and case.folder == Path(state.case_folder):
                state.volume = left.volume
                return
            # Read first, so that a case which fails to open leaves the last one in place.
            review = session.logic.open_folder(case.folder, None, session.settings, wait)
            review.volume.SetName(case.name)
            session.adopt(review)
            state.case_volume, state.case_folder = review.volume, str(case.folder)
            if left and left.other_segments:  # The folder does not hold those.
                session.status.show("The last case stays in the scene, for the segments you drew.")
            elif left:
                left.close()

        if self._attempt("Opening the case", change_case):
            self._opened()

    def _review(self) -> ReviewLogic | None:
        session, volume = self._session, self._session.state.case_volume
        if volume is None or (session.review and session.review.volume is volume):
            return volume and session.review
        return session.review_of(volume)

    def _save(self) -> None:
        review, folder = self._review(), Path(self._session.state.case_folder)
        if review and review.results and review.update().reviewed:
            export_asking(review, folder)
            self._cases = [
                read_case(folder, case.name) if case.folder == folder else case
                for case in self._cases
            ]


def _cells(case: Case) -> tuple[str, ...]:
    return (
        case.state,
        "" if case.nodules is None else str(case.nodules),
        case.category or "",
        case.name,
    )
