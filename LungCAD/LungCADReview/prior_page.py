"""The Prior tab: choosing an earlier CT, checking the matches, and a nodule's timeline."""

from collections.abc import Callable
from concurrent import futures
from functools import partial
from pathlib import Path

import qt
import slicer

from LungCADLib.errors import (
    DoubtfulPriorError,
    InputError,
    UnknownIntervalError,
    as_words,
    explain,
)
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.reports.chart import volume_chart
from LungCADLib.results.history import StoredExam
from LungCADLib.review.identity import Identity
from LungCADLib.review.numbers import typed_number
from LungCADLib.review.pairing import likely_partner, partners
from LungCADLib.review.row_texts import prior_cells, short_place
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import node_from_scan, read_series
from LungCADLib.scene.stored_reads import compare_with_best, earlier_results
from LungCADReview.session import Session
from LungCADReview.views import Views
from LungCADWidgets.archive import StoredSeries, earlier_cts
from LungCADWidgets.background import Background
from LungCADWidgets.panel import fill_rows, on_click, path_or_none, selected_row
from LungCADWidgets.searching import Searching
from LungCADWidgets.selector import Selector, scene_cts
from LungCADWidgets.status import confirm, wait

# The choice that stands for the best of the patient's stored results.
_RESULTS = "stored results"


class PriorPage:
    """The Prior tab. A row stays chosen only while the views show it beside today's nodule."""

    def __init__(self, session: Session, searching: Searching, views: Views) -> None:
        self._session, self._searching, self._views, ui = session, searching, views, session.ui
        self._listed: list[PriorNodule] = []
        self._pair: tuple[str, str] | None = None
        self._stored: tuple[Identity, list[StoredSeries]] | None = None
        self._from_database: StoredSeries | None = None
        self._results: list[StoredExam] = []
        self._uses_results = False
        self._look_up: Background[list[StoredExam]] = Background(ui.priorTab, 0.8, self._looked_up)
        self._selector = Selector(ui.priorSelector, self._prior_chosen)
        self._partners = Selector(ui.partnerBox, self._partner_chosen)
        on_click(ui.compareButton, self._start)
        on_click(ui.dropPriorButton, partial(session.do, "Rating again", ReviewLogic.drop_prior))
        on_click(ui.matchButton, self._match)
        on_click(ui.goneButton, self._settle)
        ui.priorTable.connect("cellClicked(int,int)", lambda *_: self._row_chosen())
        ui.priorTable.itemSelectionChanged.connect(self._row_chosen)
        ui.intervalEdit.connect("textEdited(QString)", self._interval_typed)
        ui.intervalEdit.connect("returnPressed()", ui.intervalEdit.clearFocus)

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        if not (session.is_on(ui.priorTab) and session.review):
            self._stored = self._pair = None  # The database may grow meanwhile.
            return
        state, findings = session.state, session.findings
        self._list_priors()
        if ui.intervalEdit.text != state.interval:
            ui.intervalEdit.text = state.interval
        has_ct = bool(state.prior_volume or self._from_database)
        ui.priorFolderEdit.enabled = not (has_ct or self._uses_results)
        is_chosen = has_ct or self._uses_results or bool(path_or_none(state.prior_folder))
        is_signed = bool(findings and findings.signed)
        ui.compareButton.enabled = is_chosen and not (is_signed or self._searching.is_running)
        prior = findings.prior if findings else None
        if has_ct and not prior:
            self._searching.warm_up()
        ui.comparedBox.visible = prior is not None
        self._listed = list(prior.nodules) if prior else []
        if not (findings and prior):
            return
        before, nodule = self._before, session.nodule
        dated = f", of {prior.scan.study_date}" if prior.scan.study_date else ""
        ui.comparedBox.title = f"The prior, {prior.interval_days} days earlier{dated}"
        rows = [prior_cells(earlier, findings) for earlier in self._listed]
        fill_rows(ui.priorTable, rows, self._listed.index(before) if before else None)
        ui.goneButton.enabled = bool(before and before.id in prior.not_found)
        ui.goneButton.checked = bool(before and before.settled)
        titles = {
            today.id: f"{today.name}, {short_place(today)}, {apart_mm:.0f} mm off"
            for today, apart_mm in (partners(findings, before) if before else ())
        }
        self._partners.show(titles, state.selected)
        ui.partnerBox.enabled = bool(titles)
        ui.matchButton.enabled = bool(before and nodule and nodule.prior_id != before.id)
        is_pair = before and nodule
        ui.matchButton.text = (
            f"Is the same as {nodule.name}" if nodule and is_pair else "Is the same as…"
        )
        self._show_chart()

    def stop(self) -> None:
        self._stored = self._from_database = self._pair = None
        self._uses_results = False

    @property
    def _before(self) -> PriorNodule | None:
        """The chosen row or, once another nodule is selected, that one's match."""
        nodule, id = self._session.nodule, None
        if self._pair and self._pair[1] == self._session.state.selected:
            id = self._pair[0]
        elif nodule:
            id = nodule.prior_id
        return next((before for before in self._listed if before.id == id), None)

    def _list_priors(self) -> None:
        session, state = self._session, self._session.state
        today = session.identities.of(state.volume)
        if self._stored is None or self._stored[0] != today:
            self._stored = today, earlier_cts(today)
            self._results, self._uses_results, self._from_database = [], False, None
            findings, roots = session.findings, session.result_roots
            self._look_up.start(lambda: earlier_results(findings, roots) if findings else [])
        cts = [ct for ct in scene_cts() if ct is not state.volume]
        loaded = {session.identities.of(ct).series_uid for ct in cts}
        titles: dict[object, str] = {None: "None"}
        if self._results:
            best = self._results[0]
            kind = "signed" if best.signed else "reviewed" if best.reviewed else "unreviewed"
            titles[_RESULTS] = f"{best.scan.study_date} · {kind} result"
        titles |= {ct: session.identities.title(ct) for ct in cts}
        for series in self._stored[1]:
            if series.identity.series_uid not in loaded or series == self._from_database:
                titles[series] = series.title
        chosen = _RESULTS if self._uses_results else self._from_database
        self._selector.show(titles, state.prior_volume or chosen)

    def _looked_up(self, work: futures.Future[list[StoredExam]]) -> None:
        """Offer the stored results and, unless the reader has chosen a prior, choose the best."""
        session, state = self._session, self._session.state
        if self._stored is None:
            return
        latest = next(iter(self._stored[1]), None)
        if error := work.exception():  # Such as a folder too large to search.
            cause = explain(error, as_words)[1]
            session.status.show(f"Earlier results could not be looked for. {cause}", "Warning")
        else:
            self._results = work.result()
        if not (state.prior_volume or state.prior_folder or self._from_database):
            # A result comes before a CT of its day, since it has a reader's decisions.
            read_on = self._results[0].scan.study_date if self._results else None
            scanned_on = latest.identity.study_date if latest else None
            self._uses_results = bool(read_on and read_on >= (scanned_on or read_on))
            self._from_database = None if self._uses_results else latest
        self.refresh()

    def _show_chart(self) -> None:
        label, nodule = self._session.ui.chartLabel, self._session.nodule
        label.visible = bool(nodule and len(nodule.timeline) > 1)
        if nodule and len(nodule.timeline) > 1:
            picture = qt.QPixmap()
            picture.loadFromData(qt.QByteArray(volume_chart(nodule).encode()), "SVG")
            label.setPixmap(picture)

    def _prior_chosen(self, choice: Node | StoredSeries | str | None) -> None:
        is_stored, self._uses_results = isinstance(choice, StoredSeries | str), choice == _RESULTS
        self._from_database = choice if isinstance(choice, StoredSeries) else None
        self._session.state.prior_volume = None if is_stored else choice
        self.refresh()

    def _interval_typed(self, text: str) -> None:
        self._session.state.interval = text

    def _start(self) -> None:
        session, state = self._session, self._session.state
        session.give_keys_back()
        is_stored = self._from_database and not state.prior_volume
        if is_stored and not session.do("Reading the earlier CT", lambda _: self._load()):
            return
        if state.prior_volume is None and self._uses_results:
            self._show_comparison(lambda review: compare_with_best(review, self._results))
        elif state.prior_volume is None:
            self._compare(path_or_none(state.prior_folder) or Path())
        elif (earlier := session.review_of(state.prior_volume)).results:
            self._compare(earlier)
        else:
            self._searching.start(earlier, partial(self._compare, earlier))

    def _load(self) -> None:
        """Load the database's series ourselves; Slicer's loader would put it in today's views."""
        series, session = self._from_database, self._session
        assert series
        scan = wait(read_series, series.files)
        ct = node_from_scan(slicer.mrmlScene, scan, series.description)
        session.review_of(ct).take_scan(scan)
        session.state.prior_volume, self._from_database = ct, None

    def _compare(self, prior: Path | ReviewLogic) -> None:
        state = self._session.state

        def compare(review: ReviewLogic, trust: bool = False) -> None:
            days = typed_number(state.interval, "days")
            try:
                review.compare(prior, None if days is None else round(days), trust)
            except UnknownIntervalError as error:
                raise InputError(f"{error.cause}. Fill in the interval.") from error
            except DoubtfulPriorError as error:
                if not confirm(f"{error.cause}.", "Compare anyway"):
                    raise
                compare(review, trust=True)

        self._show_comparison(compare)

    def _show_comparison(self, compare: Callable[[ReviewLogic], object]) -> None:
        session = self._session
        if session.do("Comparing", compare):
            session.state.side_by_side = True
            session.select(session.first_nodule_id)

    def _row_chosen(self) -> None:
        findings = self._session.findings
        if findings and (row := selected_row(self._session.ui.priorTable)) is not None:
            partner = likely_partner(findings, self._listed[row])
            self._show_pair(self._listed[row], partner.id if partner else "")

    def _partner_chosen(self, id: str) -> None:
        if before := self._before:
            self._show_pair(before, id)

    def _show_pair(self, before: PriorNodule, id: str) -> None:
        self._pair, self._session.state.selected = (before.id, id), id
        self._views.look_at_pair(before, self._session.nodule)
        self.refresh()

    def _match(self) -> None:
        id, before = self._session.state.selected, self._before
        if before:
            self._session.do("Comparing", lambda review: review.set_match(id, before.id))

    def _settle(self) -> None:
        if before := self._before:
            settled = not before.settled
            self._session.do("Rating again", lambda review: review.settle(before.id, settled))
