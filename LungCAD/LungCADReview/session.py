"""The review that the panel's pages share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import slicer

from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings, Nodule
from LungCADLib.review.doubts import Doubt
from LungCADLib.review.listing import Listed, reading_order
from LungCADLib.review.reading import Reading
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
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
    def selected(self) -> Listed | None:
        """The selected nodule or region of dense lung."""
        id = self.state and self.state.selected
        return next((row for row in self.rows if row.id == id), None)

    @property
    def nodule(self) -> Nodule | None:
        return self.selected if isinstance(self.selected, Nodule) else None

    @property
    def settings(self) -> Settings:
        return Settings(
            detector=path_or_none(self.state.detector),
            outliner=path_or_none(self.state.outliner),
            suspicion_model=path_or_none(self.state.suspicion_model),
        )

    def is_on(self, *tabs: Any) -> bool:
        """Whether the module is open on one of these tabs or, with none named, on any."""
        shown = self._panel.is_entered and self.state is not None
        return shown and (not tabs or self.ui.tabs.currentWidget() in tabs)

    def review_of(self, volume: Node) -> ReviewLogic:
        if volume not in self._reviews:
            self._reviews[volume] = self.logic.review(volume, None, wait, ask=ask)
        self._reviews[volume].settings = self.settings
        return self._reviews[volume]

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
        self.rows = reading_order(findings, self.order if is_same_list else ()) if findings else []
        if is_same_ct and chosen and not is_same_list:
            same = (row.id for row in self.rows if row.center_lps_mm == chosen.center_lps_mm)
            self.state.selected = next(same, "")

    def sort_again(self) -> None:
        self.rows = reading_order(self.findings) if self.findings else []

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
        try:
            return review is not None and self.status.attempt(
                doing, lambda: step(review), keep_message
            )
        finally:
            self.refresh()

    def select(self, id: str | None) -> None:
        """Select a row, and centre the views on it."""
        with slicer.util.RenderBlocker():
            if self.state.selected != (id or ""):
                self.state.selected = id or ""  # This refreshes.
            if self.selected and self._panel.is_entered:
                self._look_at(self.selected)

    def give_keys_back(self) -> None:
        """Take the focus from a field, which would swallow the review's keys."""
        if widget := slicer.app.focusWidget():
            widget.clearFocus()


def ask(doubt: Doubt) -> bool:
    return confirm(doubt.text, "Keep it")


def _prior(findings: Findings) -> object:
    return findings.prior and findings.prior.scan
