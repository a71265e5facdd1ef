"""One reader's review of one scan, step by step, with undo. It needs no scene and no window."""

import operator
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from numpy.typing import ArrayLike

from LungCADLib.analysis.pipeline import blank_analysis
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings, SignOff
from LungCADLib.followup.comparison import Earlier
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.imaging.scan import Scan
from LungCADLib.review.doubts import Doubt, doubts_about
from LungCADLib.review.listing import left_to_do
from LungCADLib.review.merging import merge
from LungCADLib.review.outlines import resized
from LungCADLib.review.steps import Review
from LungCADLib.review.threshold import own_threshold, with_threshold
from LungCADLib.review.waiting import Wait

UNDO_STEPS = 200
Ask = Callable[[Doubt], bool]
Drafts = Mapping[str, Segment]
_VERBS = {"accepted": "accepting", "rejected": "rejecting"}


class DeclinedError(InputError):
    """A doubtful step was not confirmed, and so was not taken."""


def unless_grave(doubt: Doubt) -> bool:
    """Answer a doubt for a script: go ahead, unless it is grave, like a misplaced point."""
    return not doubt.is_grave


@dataclass(frozen=True)
class Moment:
    """The review after one step. `drafts` are outlines that are being drawn, and no nodules yet.

    `title` says what the step did, and `id` to which nodule.
    """

    analysis: Analysis
    drafts: Drafts = field(default_factory=dict)
    title: str = ""
    id: str | None = None


class Reading:
    """A review in progress. Each step gives the findings that follow from it, and can be undone.

    Without an `analysis` it starts from the lungs alone. `ask` is called with each doubt about a
    step, which is taken only if it answers True. A step that fails changes nothing.
    """

    def __init__(
        self,
        scan: Scan,
        analysis: Analysis | None = None,
        settings: Settings | None = None,
        wait: Wait = operator.call,
        ask: Ask = unless_grave,
        drafts: Drafts | None = None,
    ) -> None:
        self.scan, self.settings, self.wait, self.ask = scan, settings or Settings(), wait, ask
        self._kept: tuple[Settings, Review] | None = None
        if analysis is None:
            analysis = self.steps.finish(
                wait(blank_analysis, scan, self.settings, self.steps.models)
            )
        self.now = Moment(analysis, drafts or {})
        self._past: deque[Moment] = deque(maxlen=UNDO_STEPS)
        self._undone: list[Moment] = []

    @property
    def analysis(self) -> Analysis:
        return self.now.analysis

    @property
    def findings(self) -> Findings:
        return self.now.analysis.findings

    @property
    def steps(self) -> Review:
        """The steps as plain functions, with the models that the settings name."""
        if self._kept is None or self._kept[0] != self.settings:
            self._kept = self.settings, Review(self.scan, Models(self.settings, search=False))
        return self._kept[1]

    @property
    def to_undo(self) -> str:
        """What `undo` would take back, such as "rejecting N2", or nothing."""
        return self.now.title if self._past else ""

    @property
    def to_redo(self) -> str:
        return self._undone[-1].title if self._undone else ""

    def undo(self) -> Moment:
        """Take back the last step, of whatever kind, and give that step."""
        if not self._past:
            raise InputError("There is nothing to undo")
        self._undone.append(self.now)
        self.now = self._past.pop()
        return self._undone[-1]

    def redo(self) -> Moment:
        if not self._undone:
            raise InputError("There is nothing to redo")
        self._past.append(self.now)
        self.now = self._undone.pop()
        return self.now

    def decide(self, id: str, **changes: Any) -> Findings:
        """Set fields of a nodule's `Decision`, such as `state="rejected"` or `lobe="upper"`."""
        title = f"{_VERBS.get(changes.get('state', ''), 'correcting')} {id}"
        return self._take(title, self.wait(self.steps.decide, self.analysis, id, **changes), id)

    def add_at(self, point_lps_mm: ArrayLike) -> str:
        """Outline and accept the nodule at a point, and give its id."""
        after, id = self.wait(self.steps.add_at, self.analysis, point_lps_mm)
        self._take(f"adding {id}", after, id)
        return id

    def add_drawn(self, mask: Mask, name: str = "", draft: str | None = None) -> str:
        """Make an accepted nodule of an outline, in place of its `draft`, and give its id."""
        after, id = self.wait(self.steps.add_drawn, self.analysis, mask, name)
        drafts = {key: segment for key, segment in self.now.drafts.items() if key != draft}
        self._take(f"adding {id}", after, id, drafts)
        return id

    def edit(
        self,
        outlines: Mapping[str, Mask],
        names: Mapping[str, str] | None = None,
        prior_outlines: Mapping[str, Mask] | None = None,
        drafts: Drafts | None = None,
    ) -> Findings:
        """Take new outlines and names by id, as one step. An empty outline rejects its nodule."""

        def edited(steps: Review, analysis: Analysis) -> Analysis:
            analysis = steps.set_outlines(analysis, outlines) if outlines else analysis
            for id, name in (names or {}).items():
                analysis = steps.decide(analysis, id, name=name)
            for id, mask in (prior_outlines or {}).items():
                analysis = steps.set_prior_outline(analysis, id, mask)
            return analysis

        ids = list(dict.fromkeys([*outlines, *(names or {})]))
        title = f"editing {', '.join(ids) or 'an outline'}"
        after = self.wait(edited, self.steps, self.analysis)
        return self._take(title, after, next(iter(ids), None), drafts)

    def resize(self, id: str, steps: int) -> Findings:
        """Grow a nodule's outline by so many pixels, or shrink it if that is negative."""
        mask = self.analysis.masks.get(self.findings.nodule(id).id)
        if mask is None:
            raise InputError(f"{id} has no outline any more; click it to add it again")
        return self.edit({id: resized(mask, steps, self.scan.volume.grid)})

    def set_facts(self, **changes: Any) -> Findings:
        """Set fields of the `Patient` and the `Exam`, such as `purpose="screening"`."""
        title = "setting " + ", ".join(changes).replace("_", " ")
        return self._take(title, self.wait(self.steps.set_facts, self.analysis, **changes))

    def assume(self, **defaults: Any) -> Findings:
        """Give an exam that nobody has reviewed a site's defaults, where it says nothing itself."""
        exam = self.findings.exam
        unset = {name: value for name, value in defaults.items() if getattr(exam, name) is None}
        if any(unset.values()) and not self.findings.reviewed:
            self.now = replace(self.now, analysis=self.steps.set_facts(self.analysis, **unset))
        return self.findings

    def set_threshold(self, threshold: float) -> Findings:
        """List the marks of at least this confidence. This does not count as a review."""
        own = own_threshold(self.findings, self.settings)
        after = self.wait(with_threshold, self.steps, self.analysis, threshold, own)
        return self._take("changing the threshold", after, is_review=False)

    def reset_threshold(self) -> Findings:
        """Go back to the detector's own threshold."""
        if (threshold := own_threshold(self.findings, self.settings)) is None:
            raise InputError("These marks are not the chosen detector's; search again")
        return self.set_threshold(threshold)

    def merge(self, found: Analysis) -> Findings:
        """Bring in another analysis of this scan. All that was decided or edited stays."""
        after = self.wait(merge, self.steps, self.analysis, found)
        return self._take("the search", after, is_review=False, is_checked=False)

    def compare(self, earlier: Earlier) -> Findings:
        after = self.wait(self.steps.compare, self.analysis, earlier)
        return self._take("the comparison", after, is_checked=False)

    def drop_prior(self) -> Findings:
        return self._take("removing the prior", self.wait(self.steps.drop_prior, self.analysis))

    def set_match(self, id: str, prior_id: str | None) -> Findings:
        """Pair a nodule with one of the prior's or, with None, confirm that it is new."""
        after = self.wait(self.steps.set_match, self.analysis, id, prior_id)
        return self._take(f"pairing {id}", after, id)

    def settle(self, prior_id: str, settled: bool = True) -> Findings:
        """Confirm that a nodule of the prior is gone, or never was one."""
        after = self.wait(self.steps.settle, self.analysis, prior_id, settled)
        return self._take(f"settling the prior's {prior_id}", after)

    def sign(self, name: str, organization: str = "") -> Findings:
        """Sign the review off. Any later step withdraws the signature."""
        if left := left_to_do(self.findings):
            raise InputError(f"The review can't be signed yet. {left}")
        if not name.strip():
            raise InputError("A signature needs the reader's name")
        now = datetime.now().astimezone().replace(microsecond=0)
        signed = SignOff(name=" ".join(name.split()), organization=organization.strip(), at=now)
        after = self.steps.finish(self.analysis.updated(signed=signed, reviewed=True))
        if after.findings != self.findings:
            self._push(Moment(after, self.now.drafts, "signing"))
        return self.findings

    def _take(
        self,
        title: str,
        after: Analysis,
        id: str | None = None,
        drafts: Drafts | None = None,
        is_review: bool = True,
        is_checked: bool = True,
    ) -> Findings:
        """Make `after` the present, unless it is no change or the reader declines a doubt."""
        before = self.analysis
        if _is_same(before, after):
            if drafts is not None:
                self._push(Moment(before, drafts, title, id))
            return self.findings
        for doubt in doubts_about(before, after, self.scan.volume) if is_checked else ():
            if not self.ask(doubt):
                raise DeclinedError(f"{doubt.text} Nothing was changed.")
        if after.findings.signed:
            after = self.steps.finish(after.updated(signed=None))
        after = after.updated(reviewed=is_review or after.findings.reviewed)
        self._push(Moment(after, self.now.drafts if drafts is None else drafts, title, id))
        return self.findings

    def _push(self, moment: Moment) -> None:
        self._past.append(self.now)
        self._undone.clear()
        self.now = moment


def _is_same(before: Analysis, after: Analysis) -> bool:
    return (before.findings, before.masks) == (after.findings, after.masks) and (
        before.prior is after.prior
    )
