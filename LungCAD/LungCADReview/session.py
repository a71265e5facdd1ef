"""The review that the panel's pages share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer

from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.types import Findings
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.review.doubts import Doubt
from LungCADLib.review.listing import DoubtfulMarks, Listed, reading_order, unfolded
from LungCADLib.review.reading import Reading
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.batch.worklist import LoadedCase
from LungCADReview.site import Site
from LungCADWidgets.panel import Panel, path_or_none
from LungCADWidgets.status import confirm, wait


class Session:
    """The chosen CT's `review`, with its `results` and `rows` as of the last refresh."""

    def __init__(self, panel: Panel, look_at: Callable[[Listed], None]) -> None:
        self._panel, self._look_at = panel, look_at
        self.ui, self.status, self.logic = panel.ui, panel.status, panel.logic
        self.identities, self.site = panel.identities, Site(panel.ui)
        self.review: ReviewLogic | None = None
        self.results: ResultNodes | None = None
        self.rows: list[Listed] = []
        # Each CT's review is kept, and with it its undo.
        self._reviews: dict[Node, ReviewLogic] = {}
        self._news: list[str] = []

    @property
    def state(self) -> Any:
        return self._panel.state

    @property
    def findings(self) -> Findings | None:
        return self.results.findings if self.results else None

    @property
    def analysis(self) -> Analysis | None:
        with suppress(InputError):  # The CT was moved, which the next step will say.
            return self.review.analysis if self.review else None
        return None

    @property
    def order(self) -> list[str]:
        return [row.id for row in self.rows]

    @property
    def first_nodule_id(self) -> str | None:
        return next((row.id for row in self.rows if isinstance(row, Nodule)), None)

    @property
    def selected(self) -> Listed | None:
        id = self.state and self.state.selected
        return next((row for row in self.rows if row.id == id), None)

    @property
    def nodule(self) -> Nodule | None:
        return self.selected if isinstance(self.selected, Nodule) else None

    @property
    def other(self) -> OtherFinding | None:
        """The selected finding, if it is no nodule."""
        return self.selected if isinstance(self.selected, OtherFinding) else None

    @property
    def settings(self) -> Settings:
        return Settings(
            detector=path_or_none(self.state.detector),
            outliner=path_or_none(self.state.outliner),
            suspicion_model=path_or_none(self.state.suspicion_model),
        )

    @property
    def result_roots(self) -> list[Path]:
        """The folders in which to look for stored results: the exports' and the worklist's."""
        names = ("export_folder", "worklist_folder")
        texts = [text for name in names for text in (getattr(self.state, name), self.site[name])]
        return list(filter(None, map(path_or_none, texts)))

    def is_on(self, *tabs: Any) -> bool:
        """Whether the module is open on one of these tabs or, with none named, on any."""
        shown = self._panel.is_entered and self.state is not None
        return shown and (not tabs or self.ui.tabs.currentWidget() in tabs)

    def review_of(self, volume: Node) -> ReviewLogic:
        if volume not in self._reviews:
            self._reviews[volume] = self.logic.review(volume, None, wait, ask=ask, tell=self.tell)
        self._reviews[volume].settings = self.settings
        return self._reviews[volume]

    def open_folder(self, case: Path | LoadedCase, volume: Node | None = None) -> ReviewLogic:
        """Review a stored result, on `volume` or else on its own CT, which is then loaded."""
        return self.logic.open_folder(case, volume, self.settings, wait, ask=ask, tell=self.tell)

    def read_scene(self) -> None:
        volume, before, chosen = self.state and self.state.volume, self.findings, self.nodule
        reviews = self._reviews.items() if self.state else ()
        self._reviews = {ct: review for ct, review in reviews if ct.GetScene()}
        review = self.review_of(volume) if volume else None
        is_same_ct, self.review = review is self.review, review
        self.results = review.results if review else None
        findings = self.findings
        # A comparison gives new numbers and new categories.
        is_same_list = is_same_ct and before and findings and _prior(before) == _prior(findings)
        if is_same_ct and chosen and not is_same_list:
            nodules = findings.every_nodule if findings else ()
            same = (one.id for one in nodules if one.center_lps_mm == chosen.center_lps_mm)
            self.state.selected = next(same, "")
        shown = self.order if is_same_list else ()
        self.rows = reading_order(findings, shown, self.state.selected) if findings else []

    def sort_again(self) -> None:
        self.rows = reading_order(self.findings) if self.findings else []

    def unfold(self, group: DoubtfulMarks) -> None:
        """Give each of the group's marks a row, and go to the first."""
        if self.findings:
            self.rows = reading_order(self.findings, unfolded(self.order, group))
            self.select(group.nodules[0].id)

    def adopt(self, review: ReviewLogic) -> None:
        """Choose this review's CT."""
        self._reviews[review.volume] = review
        self.state.volume = review.volume

    def assume_site_defaults(self) -> None:
        defaults = self.site.exam_defaults
        if self.findings and not self.findings.reviewed and any(defaults.values()):
            self.do("Rating", lambda review: review.step(Reading.assume, **defaults), True)

    def refresh(self) -> None:
        self._panel.refresh()

    def do(
        self, doing: str, step: Callable[[ReviewLogic], object], keep_message: bool = False
    ) -> bool:
        """Run a step of the review, and show what follows from it, or why it failed."""
        review = self.review
        self._news.clear()
        try:
            return review is not None and self.status.attempt(
                doing, lambda: step(review), keep_message
            )
        finally:
            self._news.clear()
            self.refresh()

    def tell(self, news: str) -> None:
        """Show what a step did. Even without news, the message of an earlier step goes."""
        self._news.append(news)
        self.status.show(" ".join(filter(None, self._news)))

    def select(self, id: str | None) -> None:
        """Select a row, and centre the views on it."""
        with slicer.util.RenderBlocker():
            if self.state.selected != (id or ""):
                self.state.selected = id or ""  # This refreshes.
            if self.selected and self._panel.is_entered:
                self._look_at(self.selected)

    def select_later(self, id: str) -> None:
        """Select a row once the step is over, since the views are not arranged during one."""
        qt.QTimer.singleShot(0, lambda: self.select(id))

    def give_keys_back(self) -> None:
        """Take the focus from a field, which would swallow the review's keys."""
        if widget := slicer.app.focusWidget():
            widget.clearFocus()


def ask(doubt: Doubt) -> bool:
    if doubt.outline is not None:
        slicer.util.forceRenderAllViews()  # Drawing is paused during a step.
    return confirm(doubt.text, "Keep it")


def _prior(findings: Findings) -> object:
    return findings.prior and findings.prior.scan
