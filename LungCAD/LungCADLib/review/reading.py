"""One reader's review of one scan, step by step, with undo. It needs no scene and no window."""

import operator
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Concatenate, ParamSpec

from numpy.typing import ArrayLike

from LungCADLib.analysis.pipeline import blank_analysis
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import edited_outlines
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.imaging.scan import Scan
from LungCADLib.review import steps
from LungCADLib.review.doubts import Doubt, doubts_about
from LungCADLib.review.news import before_and_after, new_numbers
from LungCADLib.review.reassessing import Reassessor
from LungCADLib.review.steps import Step, require_unsigned
from LungCADLib.review.waiting import Wait

UNDO_STEPS = 200
Ask = Callable[[Doubt], bool]
Tell = Callable[[str], object]
Drafts = Mapping[str, Segment]
# One of the functions in `steps`, with the reader's arguments filled in.
Work = Callable[[Reassessor, Analysis], Step]
_Arguments = ParamSpec("_Arguments")


class DeclinedError(InputError):
    """A doubtful step was not confirmed, and so was not taken."""


def unless_grave(doubt: Doubt) -> bool:
    """Answer a doubt for a script: go ahead, unless it is grave, like a misplaced point."""
    return not doubt.is_grave


@dataclass(frozen=True)
class Moment:
    """The review after one step. `drafts` are outlines that are being drawn, and no nodules yet.

    `title` says what the step did, and `id` to which finding.
    """

    analysis: Analysis
    drafts: Drafts = field(default_factory=dict)
    title: str = ""
    id: str | None = None


def _method(
    step: Callable[Concatenate[Reassessor, Analysis, _Arguments], Step],
) -> Callable[Concatenate["Steps", _Arguments], Findings]:
    """Make a method that takes this step, and gives the findings that follow."""

    def method(self: "Steps", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Findings:
        taken = self.take(lambda tools, analysis: step(tools, analysis, *args, **kwargs))
        return taken.analysis.findings

    method.__name__, method.__doc__ = step.__name__, step.__doc__
    return method


class Steps(ABC):
    """The steps that a script and the scene take alike. `steps` describes each."""

    @abstractmethod
    def take(self, work: Work) -> Step:
        """Take one step, and give it as it was taken."""

    decide = _method(steps.decide)
    reject_warning = _method(steps.reject_warning)
    answer = _method(steps.answer)
    edit = _method(steps.edit)
    resize = _method(steps.resize)
    set_facts = _method(steps.set_facts)
    set_threshold = _method(steps.set_threshold)
    reset_threshold = _method(steps.reset_threshold)
    drop_prior = _method(steps.drop_prior)
    set_match = _method(steps.set_match)
    settle = _method(steps.settle)
    set_comment = _method(steps.set_comment)
    sign = _method(steps.sign)
    amend = _method(steps.amend)


class Reading(Steps):
    """A review in progress. Each step gives the findings that follow from it, and can be undone.

    Without an `analysis` it starts from the lungs alone. `ask` is called with each doubt about a
    step, which is taken only if it answers True. A step that fails changes nothing. `tell` is
    called after each step with what the reader might not expect of it, which may be nothing.
    """

    def __init__(
        self,
        scan: Scan,
        analysis: Analysis | None = None,
        settings: Settings | None = None,
        wait: Wait = operator.call,
        ask: Ask = unless_grave,
        drafts: Drafts | None = None,
        tell: Tell = str,
    ) -> None:
        self.scan, self.settings = scan, settings or Settings()
        self.wait, self.ask, self.tell = wait, ask, tell
        self._tools: Reassessor | None = None
        if analysis is None:
            blank = wait(blank_analysis, scan, self.settings, self.tools.models)
            analysis = self.tools.finish(blank)
        self.now = Moment(analysis, drafts or {})
        self._past: deque[Moment] = deque(maxlen=UNDO_STEPS)
        self._undone: list[Moment] = []

    merge = _method(steps.merge)
    compare = _method(steps.compare)

    @property
    def analysis(self) -> Analysis:
        return self.now.analysis

    @property
    def findings(self) -> Findings:
        return self.now.analysis.findings

    @property
    def tools(self) -> Reassessor:
        """What the steps work with: the scan, and the models that the settings name."""
        if self._tools is None or self._tools.settings != self.settings:
            self._tools = Reassessor(self.scan, Models(self.settings, search=False), self.settings)
        return self._tools

    @property
    def to_undo(self) -> str:
        """What `undo` would take back, such as "rejecting N2", or nothing."""
        return self.now.title if self._past and not self.findings.signed else ""

    @property
    def to_redo(self) -> str:
        return self._undone[-1].title if self._undone and not self.findings.signed else ""

    def undo(self) -> Moment:
        """Take back the last step, and give that step. Undo stops at a signature."""
        require_unsigned(self.findings)
        if not self._past:
            raise InputError("There is nothing to undo")
        self._undone.append(self.now)
        self.now = self._past.pop()
        return self._undone[-1]

    def redo(self) -> Moment:
        """Take the step that was last undone again, and give that step."""
        require_unsigned(self.findings)
        if not self._undone:
            raise InputError("There is nothing to redo")
        self._past.append(self.now)
        self.now = self._undone.pop()
        return self.now

    def add_at(self, point_lps_mm: ArrayLike) -> str:
        """Outline and accept the nodule at a point, and give its id."""
        return str(self.take(partial(steps.add_at, point_lps_mm=point_lps_mm)).id)

    def add_drawn(self, mask: Mask, name: str = "", draft: str | None = None) -> str:
        """Make an accepted nodule of an outline, in place of its `draft`, and give its id."""
        drafts = {key: segment for key, segment in self.now.drafts.items() if key != draft}
        return str(self.take(partial(steps.add_drawn, mask=mask, name=name), drafts).id)

    def assume(self, **defaults: Any) -> Findings:
        """Give an exam that nobody has reviewed a site's defaults, where it says nothing itself."""
        exam = self.findings.exam
        unset = {name: value for name, value in defaults.items() if getattr(exam, name) is None}
        if any(unset.values()) and not self.findings.reviewed:
            after = steps.set_facts(self.tools, self.analysis, **unset).analysis
            self.now = replace(self.now, analysis=after)
        return self.findings

    def measure_stored_edits(self) -> Findings:
        """Measure again the outlines that another program changed in the result's folder.

        A signature does not hold for those, so a signed read is opened for amending.
        """
        if edited := edited_outlines(self.findings, self.analysis.masks):
            if self.findings.signed:
                self.amend()
            after = self.wait(steps.edit, self.tools, self.analysis, edited).analysis
            self.now = replace(self.now, analysis=after.updated(reviewed=True))
        return self.findings

    def take(self, work: Work, drafts: Drafts | None = None) -> Step:
        """Take a step, unless the read is signed or the reader declines a doubt about it."""
        before, step = self.analysis, self.wait(work, self.tools, self.analysis)
        is_change = not _is_same(before, step.analysis)
        if not is_change and drafts is None:
            return replace(step, analysis=before)
        if step.analysis.findings.signed:  # Only `amend` takes a signature away.
            require_unsigned(before.findings)
        after, ct = before, self.scan.volume
        if is_change:
            for doubt in () if step.renumbers else doubts_about(before, step.analysis, ct):
                if not self.ask(doubt):
                    raise DeclinedError(f"{doubt.text} Nothing was changed.")
            after = step.analysis.updated(reviewed=True) if step.is_review else step.analysis
        self._past.append(self.now)
        self._undone.clear()
        self.now = Moment(after, self.now.drafts if drafts is None else drafts, step.title, step.id)
        self.tell((new_numbers if step.renumbers else before_and_after)(before, after))
        return replace(step, analysis=after)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, its steps are forgotten as if they had never been taken."""
        state = self.now, self._past.copy(), self._undone.copy()
        try:
            yield
        except BaseException:
            self.now, self._past, self._undone = state
            raise


def _is_same(before: Analysis, after: Analysis) -> bool:
    ours, theirs = ((one.findings, one.masks, one.other_masks) for one in (before, after))
    return ours == theirs and before.prior is after.prior
