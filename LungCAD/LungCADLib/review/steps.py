"""What a reader can do to an analysis. Each step is a function that gives the next analysis.

A step changes nothing itself. `reading.Reading` takes it, with its checks and its undo, and
`reading.Steps` makes it a method for scripts and for the scene.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from LungCADLib.analysis.assessment import id_at, next_id
from LungCADLib.analysis.pipeline import require_inside
from LungCADLib.analysis.settings import FIELD_OF_OPTION, Settings
from LungCADLib.errors import InputError, Setting
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.caveats import rejectable
from LungCADLib.findings.decisions import Decision, changed
from LungCADLib.findings.exam import Exam
from LungCADLib.findings.priors import UnusedPrior
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import Earlier, remeasured
from LungCADLib.geometry.volume import Mask
from LungCADLib.guidelines.facts import Patient
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.presence import is_clear
from LungCADLib.review.listing import Claim, DoubtfulMarks, WarningRow, left_to_do
from LungCADLib.review.merging import merged
from LungCADLib.review.outlines import resized
from LungCADLib.review.reassessing import Reassessor
from LungCADLib.review.threshold import own_threshold, with_threshold

_MEASURED_AGAIN = {"long_axis_mm", "short_axis_mm", "density", "side", "lobe"}
_VERBS = {"accepted": "accepting", "rejected": "rejecting"}
_NODULE_ID = re.compile(r"N\d+")


class SignedError(InputError):
    """A step was refused, since the read is signed."""


@dataclass(frozen=True)
class Step:
    """The analysis after a step, a `title` such as "rejecting N2", and the `id` that it concerns.

    A step that `is_review` marks the exam as reviewed. One that `renumbers` may give an id to
    another nodule, so the nodules before and after it can't be compared by id.
    """

    title: str
    analysis: Analysis
    id: str | None = None
    is_review: bool = True
    renumbers: bool = False


def decide(tools: Reassessor, analysis: Analysis, /, id: str, **changes: Any) -> Step:
    """Accept, reject or correct a finding: `state="rejected"`, `lobe="upper"` and so on.

    None takes a correction back. A finding that is no nodule has a `state`, and may have a `grade`.
    """
    if _NODULE_ID.fullmatch(id):
        analysis = _decided(tools, analysis, id, **changes)
    else:
        analysis = replace(analysis, findings=analysis.findings.with_other_decision(id, **changes))
    title = f"{_VERBS.get(changes.get('state', ''), 'correcting')} {id}"
    return Step(title, tools.finish(analysis), id)


def reject_warning(
    tools: Reassessor, analysis: Analysis, /, text: str, rejected: bool = True
) -> Step:
    """Overrule one of `findings.warnings` or, with `rejected=False`, let it stand again."""
    before = analysis.findings.rejected_warnings
    if text not in rejectable(analysis.findings):
        raise InputError(f"There is no warning {text!r}")
    after = dict.fromkeys((*before, text)) if rejected else (one for one in before if one != text)
    title = "rejecting a warning" if rejected else "keeping a warning"
    return Step(title, tools.finish(analysis.updated(rejected_warnings=tuple(after))), text)


def answer(tools: Reassessor, analysis: Analysis, /, row: Claim, is_real: bool) -> Step:
    """Say of any row of the list that it is real, or that it is not."""
    state = "accepted" if is_real else "rejected"
    if isinstance(row, WarningRow):
        return reject_warning(tools, analysis, row.id, not is_real)
    if not isinstance(row, DoubtfulMarks):
        return decide(tools, analysis, row.id, state=state)
    for nodule in row.nodules:
        analysis = _decided(tools, analysis, nodule.id, state=state)
    return Step(f"{_VERBS[state]} the {row.id}", tools.finish(analysis))


def add_at(tools: Reassessor, analysis: Analysis, /, point_lps_mm: ArrayLike) -> Step:
    """Outline and accept the nodule at a point.

    One that is there already is only accepted. A rejected nodule is outlined anew, unless its
    outline was the clinician's.
    """
    point, volume = np.asarray(point_lps_mm, dtype=float), tools.scan.volume
    require_inside([point.tolist()], volume)
    for nodule in analysis.findings.nodules:
        if analysis.masks[nodule.id].covers(point):
            return decide(tools, analysis, nodule.id, state="accepted")
    outline = outline_nodule(volume, point, tools.models.outliner)
    if not is_clear(outline, volume):
        raise InputError("There is no clear nodule at that point; click its middle, or paint it")
    id = id_at(analysis, outline.mask)
    decision = analysis.findings.nodule(id).decision if id else Decision()
    if id and id in analysis.masks and (decision.state != "rejected" or decision.outline_edited):
        return decide(tools, analysis, id, state="accepted")
    id = id or next_id(analysis)
    decision = changed(decision, {"state": "accepted", "outline_edited": False})
    analysis = tools.assessor(analysis).put(analysis, outline.mask, id, "given", 1, decision)
    return Step(f"adding {id}", tools.finish(_without_weak_marks_in(analysis, outline.mask)), id)


def add_drawn(tools: Reassessor, analysis: Analysis, /, mask: Mask, name: str = "") -> Step:
    """Make an accepted nodule of an outline."""
    if mask.is_empty:
        raise InputError("The segment is empty")
    require_inside([mask.center_lps_mm.tolist()], tools.scan.volume)
    if (same := id_at(analysis, mask)) in {nodule.id for nodule in analysis.findings.nodules}:
        raise InputError(f"That is {same}; edit its segment, or reject it first")
    id, decision = next_id(analysis), Decision(state="accepted", outline_edited=True, name=name)
    analysis = tools.assessor(analysis).put(analysis, mask, id, "drawn", 1, decision)
    return Step(f"adding {id}", tools.finish(_without_weak_marks_in(analysis, mask)), id)


def edit(
    tools: Reassessor,
    analysis: Analysis,
    /,
    outlines: Mapping[str, Mask],
    names: Mapping[str, str] | None = None,
    prior_outlines: Mapping[str, Mask] | None = None,
) -> Step:
    """Take new outlines and names by id, as one step. An empty outline rejects its nodule."""
    for id, mask in outlines.items():
        analysis = _with_outline(tools, analysis, id, mask)
    for id, name in (names or {}).items():
        analysis = _decided(tools, analysis, id, name=name)
    for id, mask in (prior_outlines or {}).items():
        analysis = _with_prior_outline(analysis, id, mask)
    ids = list(dict.fromkeys([*outlines, *(names or {})]))
    if ids or prior_outlines:
        analysis = tools.finish(analysis)
    return Step(f"editing {', '.join(ids) or 'an outline'}", analysis, next(iter(ids), None))


def resize(tools: Reassessor, analysis: Analysis, /, id: str, steps: int) -> Step:
    """Grow a nodule's outline by so many pixels, or shrink it if that is negative."""
    mask = analysis.masks.get(analysis.findings.nodule(id).id)
    if mask is None:
        raise InputError(f"{id} has no outline any more; click it to add it again")
    return edit(tools, analysis, {id: resized(mask, steps, tools.scan.volume.grid)})


def set_facts(tools: Reassessor, analysis: Analysis, /, **changes: Any) -> Step:
    """Give facts about the patient and the exam, as for `analyze`: `age=67`, `exam="screening"`."""
    findings, fields = analysis.findings, {*Patient.model_fields, *Exam.model_fields}
    for name in changes:
        if FIELD_OF_OPTION.get(name, name) not in fields:
            raise InputError(Setting(name), " is not a fact about the patient or the exam")
    facts = Settings.from_options(**dict(findings.patient) | dict(findings.exam) | changes)
    analysis = analysis.updated(patient=facts.patient, exam=facts.exam)
    if tools.models.scorer.takes_patient and facts.patient != findings.patient:
        analysis = tools.reassess_all(analysis)
    return Step("setting " + ", ".join(changes).replace("_", " "), tools.finish(analysis))


def set_threshold(tools: Reassessor, analysis: Analysis, /, threshold: float) -> Step:
    """List the marks of at least this confidence. That alone does not make the exam reviewed."""
    own = own_threshold(analysis.findings, tools.settings)
    after = with_threshold(tools, analysis, threshold, own)
    return Step("changing the threshold", after, is_review=False)


def reset_threshold(tools: Reassessor, analysis: Analysis, /) -> Step:
    """Go back to the detector's own threshold."""
    if (threshold := own_threshold(analysis.findings, tools.settings)) is None:
        raise InputError("These marks are not the chosen detector's; search again")
    return set_threshold(tools, analysis, threshold)


def merge(tools: Reassessor, analysis: Analysis, /, found: Analysis) -> Step:
    """Bring in another analysis of this scan. All that was decided or edited stays."""
    return Step("the search", merged(tools, analysis, found), is_review=False, renumbers=True)


def compare(
    tools: Reassessor, analysis: Analysis, /, earlier: Earlier, unused: UnusedPrior | None = None
) -> Step:
    """Compare with an earlier exam. Each nodule takes the number that it had then.

    `unused` is a later exam that would have been the prior, but could not be compared with.
    """
    analysis = analysis.updated(unused_prior=unused or analysis.findings.unused_prior)
    return Step("the comparison", tools.compare(analysis, earlier), renumbers=True)


def drop_prior(tools: Reassessor, analysis: Analysis, /) -> Step:
    """Remove the earlier exam, and all that followed from comparing with it."""
    return Step("removing the prior", tools.drop_prior(analysis.updated(unused_prior=None)))


def set_match(tools: Reassessor, analysis: Analysis, /, id: str, prior_id: str | None) -> Step:
    """Pair a nodule with one of the prior's or, with None, confirm that it is new."""
    if prior_id is not None:
        _require_prior_nodule(analysis, prior_id)
        for other in analysis.findings.every_nodule:
            if other.decision.match == prior_id:
                analysis = _decided(tools, analysis, other.id, match=None)
    analysis = _decided(tools, analysis, id, match=prior_id, history=None if prior_id else "new")
    return Step(f"pairing {id}", tools.finish(analysis), id)


def settle(tools: Reassessor, analysis: Analysis, /, prior_id: str, settled: bool = True) -> Step:
    """Confirm that a nodule of the prior is gone, or never was one."""
    _require_prior_nodule(analysis, prior_id)
    analysis = _with_prior_fields(analysis, prior_id, settled=settled)
    return Step(f"settling the prior's {prior_id}", tools.finish(analysis))


def set_comment(tools: Reassessor, analysis: Analysis, /, text: str) -> Step:
    """Set the reader's own comment in the report. It replaces any earlier comment."""
    return Step("writing a comment", tools.finish(analysis.updated(comment=text.strip())))


def sign(
    tools: Reassessor, analysis: Analysis, /, name: str, organization: str = "", reason: str = ""
) -> Step:
    """Sign a complete read, which locks it. After `amend`, give the `reason` for the change.

    Signing confirms each measured grade, such as emphysema's, that the reader left as it was.
    """
    findings, name = analysis.findings, " ".join(name.split())
    require_unsigned(findings)
    if left := left_to_do(findings):
        raise InputError(f"The read can't be signed yet. {left}")
    if not name:
        raise InputError("A signature needs the reader's ", Setting("name"))
    if findings.amending and not reason.strip():
        raise InputError(
            "This read amends a signed one, so its signature needs a ", Setting("reason")
        )
    for other in findings.other_findings:
        if other.grade and other.decision.state == "proposed":
            findings = findings.with_other_decision(other.id, state="accepted")
    now = datetime.now().astimezone().replace(microsecond=0)
    findings = findings.with_signature(name, organization.strip(), now, reason.strip())
    return Step("signing", tools.finish(replace(analysis, findings=findings)))


def amend(tools: Reassessor, analysis: Analysis, /) -> Step:
    """Unlock a signed read, in order to change it and sign a new version."""
    if not analysis.findings.signed:
        raise InputError("The read is not signed, so it can be changed as it is")
    opened = replace(analysis, findings=analysis.findings.opened_for_amending())
    return Step("amending", tools.finish(opened))


def require_unsigned(findings: Findings) -> None:
    if signed := findings.signed:
        raise SignedError(f"{signed.name} has signed this read, so it is locked; amend it first")


def _decided(tools: Reassessor, analysis: Analysis, /, id: str, **changes: Any) -> Analysis:
    """With these fields of a nodule's `Decision` set. It needs `finish`."""
    nodule = analysis.findings.nodule(id)
    for axis in ("long", "short"):  # A typed length has no ends.
        if f"{axis}_axis_mm" in changes:
            changes.setdefault(f"{axis}_ends_lps_mm", None)
    decision = changed(nodule.decision, changes)
    if id not in analysis.masks:
        if decision.state != "rejected":
            raise InputError(f"{id} has no outline any more; click it to add it again")
    elif _MEASURED_AGAIN & set(changes):
        analysis = tools.reassess(analysis, nodule, analysis.masks[id], decision)
        analysis = analysis.with_fields(id, in_prior=nodule.in_prior)
    return analysis.with_fields(id, decision=decision)


def _with_outline(tools: Reassessor, analysis: Analysis, id: str, mask: Mask) -> Analysis:
    nodule = analysis.findings.nodule(id)
    if mask.is_empty:
        decision = changed(nodule.decision, {"state": "rejected"})
        return analysis.with_nodule(nodule.model_copy(update={"decision": decision}), None)
    decision = changed(nodule.decision, {"outline_edited": True})
    if id not in analysis.masks:  # Its deletion was undone.
        decision = changed(decision, {"state": "proposed"})
    return tools.reassess(analysis, nodule, mask, decision)


def _with_prior_outline(analysis: Analysis, prior_id: str, mask: Mask) -> Analysis:
    prior, images = analysis.findings.prior, analysis.prior
    assert prior
    assert images
    before = remeasured(prior.nodule(prior_id), images.volume, mask)
    analysis = _with_prior_fields(analysis, prior_id, **dict(before))
    return replace(analysis, prior=replace(images, masks=images.masks | {prior_id: mask}))


def _without_weak_marks_in(analysis: Analysis, mask: Mask) -> Analysis:
    marks = analysis.findings.weak_marks
    outside = (mark for mark in marks if not mask.covers(np.array(mark.center_lps_mm)))
    return analysis.updated(weak_marks=tuple(outside))


def _require_prior_nodule(analysis: Analysis, prior_id: str) -> None:
    prior = analysis.findings.prior
    if prior is None or prior_id not in {nodule.id for nodule in prior.nodules}:
        raise InputError(f"There is no prior with a nodule {prior_id}")


def _with_prior_fields(analysis: Analysis, prior_id: str, **fields: Any) -> Analysis:
    prior = analysis.findings.prior
    assert prior is not None
    nodules = tuple(
        nodule.model_copy(update=fields) if nodule.id == prior_id else nodule
        for nodule in prior.nodules
    )
    return analysis.updated(prior=prior.model_copy(update={"nodules": nodules}))
