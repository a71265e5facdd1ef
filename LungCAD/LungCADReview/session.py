"""The review that the panel's pages share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings, Nodule
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADWidgets.panel import Panel, path_or_none
from LungCADWidgets.status import wait


class Session:
    """`review` is that of the chosen CT, and `results` what it had at the last refresh."""

    def __init__(self, panel: Panel, look_at: Callable[[Nodule], None]) -> None:
        self._panel, self._look_at = panel, look_at
        self.ui, self.status, self.logic = panel.ui, panel.status, panel.logic
        self.review: ReviewLogic | None = None
        self.results: ResultNodes | None = None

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
    def nodule(self) -> Nodule | None:
        nodules = self.findings.every_nodule if self.findings else ()
        return next((one for one in nodules if one.id == self.state.selected), None)

    @property
    def settings(self) -> Settings:
        return Settings(
            detector=path_or_none(self.state.detector),
            outliner=path_or_none(self.state.outliner),
            suspicion_model=path_or_none(self.state.suspicion_model),
        )

    def is_on(self, tab: Any) -> bool:
        shown = self._panel.is_entered and self.state is not None
        return shown and self.ui.tabs.currentWidget() == tab

    def review_of(self, volume: Node) -> ReviewLogic:
        return self.logic.review(volume, self.settings, wait)

    def read_scene(self) -> None:
        volume = self.state.volume if self.state else None
        if volume is None:
            self.review = None
        elif self.review is None or self.review.volume is not volume:
            self.review = self.review_of(volume)
        elif self.review.settings != self.settings:
            self.review.settings = self.settings
        self.results = self.review.results if self.review else None

    def adopt(self, review: ReviewLogic) -> None:
        """Choose its CT."""
        self.review, self.state.volume = review, review.volume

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
        """Also centre the views on it."""
        self.state.selected = id or ""
        self.refresh()
        if self.nodule and self._panel.is_entered:
            self._look_at(self.nodule)
