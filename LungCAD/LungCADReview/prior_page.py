"""The Prior tab: choosing an earlier CT, and checking the matches."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from LungCADLib.errors import DoubtfulPriorError, InputError, UnknownIntervalError
from LungCADLib.findings.types import PriorNodule
from LungCADLib.review.listing import prior_cells
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.session import Session
from LungCADWidgets.panel import fill_rows, on_click, path_or_none, selected_row
from LungCADWidgets.searching import Searching
from LungCADWidgets.status import confirm


class PriorPage:
    def __init__(
        self, session: Session, searching: Searching, look_at: Callable[[PriorNodule], None]
    ) -> None:
        self._session, self._searching, self._look_at = session, searching, look_at
        self._listed: list[PriorNodule] = []
        self._chosen: str | None = None
        ui = session.ui
        on_click(ui.compareButton, self._start)
        on_click(ui.dropPriorButton, partial(session.do, "Rating again", ReviewLogic.drop_prior))
        on_click(ui.matchButton, self._match)
        on_click(ui.goneButton, self._settle)
        ui.priorTable.itemSelectionChanged.connect(self._row_chosen)

    def refresh(self) -> None:
        session, ui, findings = self._session, self._session.ui, self._session.findings
        state, prior = session.state, findings.prior if findings else None
        has_volume = bool(state and state.prior_volume)
        ui.priorFolderEdit.enabled = not has_volume
        is_chosen = has_volume or bool(state and path_or_none(state.prior_folder))
        ui.compareButton.enabled = is_chosen and not self._searching.is_running
        ui.comparedBox.visible = prior is not None
        self._listed = list(prior.nodules) if prior else []
        before = self._before
        if findings and prior:
            dated = f", of {prior.scan.study_date}" if prior.scan.study_date else ""
            ui.comparedBox.title = f"The prior, {prior.interval_days} days earlier{dated}"
            rows = [prior_cells(one, findings) for one in self._listed]
            fill_rows(ui.priorTable, rows, self._listed.index(before) if before else None)
            ui.goneButton.enabled = bool(before and before.id in prior.not_found)
            ui.goneButton.checked = bool(before and before.settled)
        nodule = session.nodule
        ui.matchButton.enabled = bool(before and nodule and nodule.prior_id != before.id)
        ui.matchButton.text = f"Is the same as {nodule.name}" if nodule else "Is the same as…"

    @property
    def _before(self) -> PriorNodule | None:
        return next((one for one in self._listed if one.id == self._chosen), None)

    def _start(self) -> None:
        session, volume = self._session, self._session.state.prior_volume
        if volume is None:
            self._compare(path_or_none(session.state.prior_folder) or Path())
        elif volume is session.state.volume:
            session.status.show("The prior must be another CT than the one being read.", "Critical")
        elif (earlier := session.review_of(volume)).results:
            self._compare(earlier)
        else:
            self._searching.start(earlier, partial(self._compare, earlier))

    def _compare(self, prior: Path | ReviewLogic) -> None:
        state = self._session.state

        def compare(review: ReviewLogic, trust: bool = False) -> None:
            try:
                review.compare(prior, state.interval_days or None, trust)
            except UnknownIntervalError as error:
                raise InputError(f"{error.cause}. Fill in the interval.") from error
            except DoubtfulPriorError as error:
                if not confirm(f"{error.cause}.", "Compare anyway"):
                    raise
                compare(review, trust=True)

        if self._session.do("Comparing", compare):
            state.side_by_side = True
            self._session.select(state.selected)

    def _row_chosen(self) -> None:
        if (row := selected_row(self._session.ui.priorTable)) is not None:
            self._chosen = self._listed[row].id
            self._look_at(self._listed[row])
            self.refresh()

    def _match(self) -> None:
        id, prior_id = self._session.state.selected, self._chosen
        self._session.do("Comparing", lambda review: review.set_match(id, prior_id))

    def _settle(self) -> None:
        if before := self._before:
            self._session.do("Rating again", lambda one: one.settle(before.id, not before.settled))
