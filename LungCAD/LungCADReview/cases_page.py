"""The Cases tab: a folder of results as a worklist. A case's state is what its folder holds."""

from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from pathlib import Path

import slicer

from LungCADLib.errors import InputError
from LungCADLib.results.manifest import revision
from LungCADLib.review.listing import left_to_do
from LungCADLib.scene.outbox import Outbox
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.batch import worklist
from LungCADLib.workflows.batch.worklist import Case, LoadedCase
from LungCADReview.report_page import asking_to_replace
from LungCADReview.session import Session
from LungCADWidgets.background import Background
from LungCADWidgets.panel import delayed, fill_rows, on_click, path_or_none, selected_row
from LungCADWidgets.status import wait

_SAVE_MILLISECONDS = 1500
_LOOK_MILLISECONDS = 30_000
_UNREADABLE = ("damaged", "failed")


class ReadAhead:
    """Reads one case in a thread, while the reader is busy with another."""

    def __init__(self, owner: object) -> None:
        self._background: Background[LoadedCase] = Background(owner, 0.8)
        self._ahead: tuple[Path, futures.Future[LoadedCase]] | None = None

    @property
    def is_reading(self) -> bool:
        return bool(self._ahead and not self._ahead[1].done())

    def start(self, folder: Path | None) -> None:
        if folder != (self._ahead and self._ahead[0]):
            self._ahead = (
                (folder, self._background.start(worklist.load_case, folder)) if folder else None
            )

    def take(self, folder: Path) -> LoadedCase:
        """That case as it is now, which is read anew if it was not ahead, failed or has changed."""
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == folder:
            with suppress(InputError, OSError):
                if (case := wait(ahead[1].result)).revision == revision(folder):
                    return case
        return wait(worklist.load_case, folder)


class CasesPage:
    """Lists, opens and saves cases. The state's `case_volume` and `case_folder` are the open one.

    A case is saved once it is complete, when it is left, and when the scene or Slicer closes.
    """

    def __init__(self, session: Session, outbox: Outbox, opened: Callable[[], None]) -> None:
        self._session, self._outbox, self._opened, ui = session, outbox, opened, session.ui
        self.ahead = ReadAhead(ui.casesTab)
        self._cases: list[Case] = []
        self._shown: tuple[list[Case], int | None, set[Path]] | None = None
        self._root: Path | None = None
        self._arrivals: Background[list[Case]] = Background(ui.casesTab, 0.2, self._add_arrivals)
        self._look_timer = delayed(ui.casesTab, _LOOK_MILLISECONDS, self._look_for_arrivals)
        self._seen: object = None
        self._was_offered = False
        self._timer = delayed(ui.casesTab, _SAVE_MILLISECONDS, self._save_now)
        on_click(ui.listCasesButton, self._list)
        on_click(ui.openCaseButton, self._open_chosen)
        on_click(ui.saveCaseButton, self._save_now)
        on_click(ui.nextCaseButton, self._next)
        ui.caseTable.connect("cellDoubleClicked(int,int)", lambda *_: self._open_chosen())

    def refresh(self) -> None:
        ui, review, folder = self._session.ui, self._review, self._folder
        state = self._session.state
        if self._session.is_on(ui.casesTab) and not (state.worklist_folder or self._was_offered):
            self._was_offered, state.worklist_folder = True, self._session.site["worklist_folder"]
        is_saved = self._note_changes(review, folder) if review and folder else True
        cases, unsent = self._in_order, set(self._outbox.unsent)
        row = next((at for at, case in enumerate(cases) if case.folder == folder), None)
        if self._shown != (cases, row, unsent):
            self._shown = list(cases), row, unsent
            fill_rows(ui.caseTable, [_cells(case, unsent) for case in cases], row)
        ui.nextCaseButton.enabled = ui.openCaseButton.enabled = bool(cases)
        ui.saveCaseButton.enabled = not is_saved
        text = _tally([case.state if is_saved or case.folder != folder else "" for case in cases])
        if row is not None:
            which = "This case" if review is self._session.review else cases[row].name
            how = _state(cases[row], unsent) if is_saved else "not saved yet"
            text = f"{text} {which} is {how}."
        ui.caseLabel.text = ui.caseLabel.toolTip = text if cases else ""

    def stop(self) -> None:
        if self._review:
            self._session.status.attempt("Saving the case", self._save)
        self._cases, self._root = [], None
        self._timer.stop()
        self.ahead.start(None)

    @property
    def _review(self) -> ReviewLogic | None:
        volume = self._session.state and self._session.state.case_volume
        return self._session.review_of(volume) if volume else None

    @property
    def _folder(self) -> Path | None:
        return Path(self._session.state.case_folder) if self._review else None

    @property
    def _in_order(self) -> list[Case]:
        state = self._session.state
        return worklist.by_urgency(self._cases) if state and state.urgent_first else self._cases

    @property
    def _readable(self) -> set[Path]:
        return {case.folder for case in self._cases if case.state not in _UNREADABLE}

    def _note_changes(self, review: ReviewLogic, folder: Path) -> bool:
        """Follow the open case's folder, plan a save if one is due, and say if none is needed."""
        findings = review.results and review.results.findings
        is_saved = not (findings and findings.reviewed) or review.is_saved_in(folder)
        if findings and self._seen != (findings, is_saved):
            self._seen, was_done = (findings, is_saved), False
            for at, case in enumerate(self._cases):
                if case.folder == folder:
                    self._cases[at] = worklist.read_again(case)
                    was_done = self._cases[at].state in ("done", "signed")
            if was_done and not findings.reviewed:  # Every step was undone.
                is_saved = review.is_saved_in(folder)
            # An amendment waits, so that the signed report stays in the folder meanwhile.
            if not (is_saved or findings.amending) and (was_done or not left_to_do(findings)):
                self._timer.start()
        return is_saved

    def _attempt(self, doing: str, step: Callable[[], None], keep_message: bool = False) -> bool:
        try:
            return self._session.status.attempt(doing, step, keep_message)
        finally:
            self._session.refresh()

    def _list(self) -> None:
        def read() -> None:
            if folder := path_or_none(self._session.state.worklist_folder):
                self._cases = wait(worklist.read_worklist, folder.resolve())
                self._root = folder.resolve()
                self._session.site["worklist_folder"] = str(self._root)
                self._look_timer.start()
                self._read_ahead()
            else:
                self._session.status.show("Choose the folder that holds the results.")

        self._attempt("Listing the cases", read)

    def _look_for_arrivals(self) -> None:
        """Read the folder again, since a listener or a batch may still be adding to it."""
        if self._root:
            if self._session.is_on() and not self._arrivals.is_running:
                self._arrivals.start(worklist.read_worklist, self._root, self._readable)
            self._look_timer.start()

    def _add_arrivals(self, work: futures.Future[list[Case]]) -> None:
        """Add new cases at the end, so that no row moves. One that had failed keeps its row."""
        if (root := self._root) and work.exception() is None:
            cases, readable = {case.folder: case for case in self._cases}, self._readable
            for case in work.result():
                if case.folder.is_relative_to(root) and case.folder not in readable:
                    cases[case.folder] = case
            if list(cases.values()) != self._cases:
                self._cases = list(cases.values())
                self._session.refresh()

    def _read_ahead(self) -> None:
        following = worklist.next_case(self._in_order, self._folder)
        self.ahead.start(following.folder if following else None)

    def _open_chosen(self) -> None:
        if (row := selected_row(self._session.ui.caseTable)) is not None:
            self._open(self._in_order[row])

    def _next(self) -> None:
        if case := worklist.next_case(self._in_order, self._folder):
            self._open(case)
        elif self._save_now():
            lost = sum(case.state in _UNREADABLE for case in self._cases)
            unread = f" {lost} can't be opened; the Cases tab lists them." if lost else ""
            to_sign = sum(case.state == "done" for case in self._cases)
            unsigned = f" {to_sign} still to be signed: see the Cases tab." if to_sign else ""
            text = f"No other case is waiting to be read.{unsigned}{unread}"
            self._session.status.show(text, "Warning" if unsigned or unread else "Information")

    def _open(self, case: Case) -> None:
        session, state = self._session, self._session.state

        def change_case() -> None:
            if case.problem:
                raise InputError(case.problem)
            self._save()
            left = self._review
            if left and case.folder == self._folder:
                state.volume = left.volume
                return
            # Read first, so that a case which fails to open leaves the last one in place.
            loaded = self.ahead.take(case.folder)
            review = session.open_folder(loaded)
            review.volume.SetName(case.name)
            session.adopt(review)
            state.case_volume, state.case_folder = review.volume, str(case.folder)
            if left and left.other_segments:  # The folder does not hold those.
                session.status.show("The last case stays in the scene, for the segments you drew.")
            elif left:
                left.close()

        with slicer.util.RenderBlocker():
            if self._attempt("Opening the case", change_case):
                self._opened()
                self._read_ahead()

    def _save_now(self) -> bool:
        return self._attempt("Saving the case", self._save, keep_message=True)

    def _save(self) -> None:
        self._timer.stop()
        review, folder = self._review, self._folder
        if not (review and folder and review.results):
            return
        is_touched = review.update().reviewed or review.to_redo
        if is_touched and not review.is_saved_in(folder):
            asking_to_replace(partial(review.export, folder))
            self._note_changes(review, folder)


def _state(case: Case, unsent: set[Path]) -> str:
    if case.state == "signed" and case.folder in unsent:
        return "signed, not sent"
    if case.is_being_amended:
        return "being amended"
    return "ready to sign" if case.state == "done" else case.state


def _tally(states: list[str]) -> str:
    """Such as "5 to read, 1 to sign, 2 signed."."""
    signed, to_sign = states.count("signed"), states.count("done")
    counts = {"to read": len(states) - signed - to_sign, "to sign": to_sign, "signed": signed}
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) + "."


def _cells(case: Case, unsent: set[Path]) -> tuple[str, ...]:
    return (
        _state(case, unsent),
        case.category or "",
        "" if case.nodules is None else str(case.nodules),
        str(case.identity.study_date or ""),
        case.identity.patient,
        case.name,
    )
