"""The rows that a reader goes through: what they are, their order, and what is left to decide."""

from collections.abc import Sequence
from dataclasses import dataclass

from LungCADLib.findings.caveats import NO_MARKS, rejectable
from LungCADLib.findings.doubt import hidden_marks
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.types import OTHER_KINDS, Findings
from LungCADLib.guidelines.facts import State
from LungCADLib.guidelines.lung_rads import rank
from LungCADLib.other_findings.shape import OtherFinding


@dataclass(frozen=True)
class DoubtfulMarks:
    """Doubtful marks that are folded into one row, to be looked at and rejected together."""

    nodules: tuple[Nodule, ...]
    id: str = "doubtful marks"


@dataclass(frozen=True)
class WarningRow:
    """A warning, whose text is its `id`. It stands unless the reader rejects it."""

    id: str
    is_rejected: bool = False
    is_about_the_scan: bool = False


@dataclass(frozen=True)
class WholeLungs:
    """The reader's own search of the lungs, which comes after the last mark."""

    is_read: bool
    id: str = "whole lungs"


# A row that is real or not.
Claim = Nodule | OtherFinding | DoubtfulMarks | WarningRow
Listed = Claim | WholeLungs


def reading_order(
    findings: Findings, shown: Sequence[str] = (), selected: str = ""
) -> list[Listed]:
    """The rows, in the order in which to read them.

    First are warnings about the scan itself, and what could hide a nodule, such as dense lung. Then
    come the confident marks by category, change and score, the doubtful ones, graded findings such
    as emphysema, other warnings and rejected marks. The whole lungs are always last.

    Rows that are `shown` already keep their order, so that no step moves a row under the reader.
    Doubtful marks that are neither shown nor `selected` are folded into one row.
    """
    nodules = sorted(
        findings.nodules,
        key=lambda nodule: (
            nodule.doubtful,
            -rank(nodule.lung_rads or "0"),
            nodule.change not in ("new", "growing"),
            -nodule.suspicion,
        ),
    )
    folded = [
        nodule for nodule in nodules if nodule.doubtful and nodule.id not in (*shown, selected)
    ]
    marks: Sequence[Listed] = nodules
    if len(folded) > 1:
        marks = [*(one for one in nodules if one not in folded), DoubtfulMarks(tuple(folded))]
    warnings = _warnings(findings)
    rows: list[Listed] = [
        *(warning for warning in warnings if warning.is_about_the_scan),
        *(other for other in findings.other_findings if not other.is_graded),
        *marks,
        *_graded_findings(findings),
        *(warning for warning in warnings if not warning.is_about_the_scan),
        *findings.rejected,
    ]
    places: dict[str, float] = {id: place for place, id in enumerate(shown)}
    # A new mark goes under the last that is shown, and any other new row to the end.
    ids = [mark.id for mark in (*marks, *findings.rejected)]
    under_marks = max((places[id] for id in ids if id in places), default=-1) + 0.5
    places = dict.fromkeys(ids if shown else (), under_marks) | places
    rows.sort(key=lambda row: places.get(row.id, len(shown)))
    return [*rows, WholeLungs(findings.exam.lungs_read)]


def unfolded(shown: Sequence[str], group: DoubtfulMarks) -> list[str]:
    """The ids of the rows, with the group's own marks in its place."""
    at = shown.index(group.id)
    return [*shown[:at], *(nodule.id for nodule in group.nodules), *shown[at + 1 :]]


def state_of(row: Listed) -> State:
    if isinstance(row, WarningRow):
        return "rejected" if row.is_rejected else "accepted"
    if isinstance(row, WholeLungs):
        return "accepted" if row.is_read else "proposed"
    return "proposed" if isinstance(row, DoubtfulMarks) else row.decision.state


def is_undecided(row: Listed) -> bool:
    """Whether it waits for the reader's word. A finding graded "none" asks for no key."""
    if isinstance(row, OtherFinding) and row.is_graded and row.grade in (None, "none"):
        return False
    return state_of(row) == "proposed"


def next_undecided(rows: Sequence[Listed], after: str | None = None) -> str | None:
    """The next row to look at, going round to the start.

    Warnings about the scan come first, and other warnings after the undecided findings. Each comes
    only once. The whole lungs come last.
    """
    at = next((place for place, row in enumerate(rows) if row.id == after), -1)
    later, earlier = rows[at + 1 :], rows[: max(at, 0)]
    undecided = [row for row in (*later, *earlier) if is_undecided(row)]
    first = [row for row in _standing(later) if row.is_about_the_scan]
    to_check = later if at >= 0 and isinstance(rows[at], WarningRow) else rows
    last = [row for row in _standing(to_check) if not row.is_about_the_scan]
    in_turn = sorted((*first, *undecided, *last), key=lambda row: isinstance(row, WholeLungs))
    return next((row.id for row in in_turn), None)


def _standing(rows: Sequence[Listed]) -> list[WarningRow]:
    return [row for row in rows if isinstance(row, WarningRow) and not row.is_rejected]


def left_to_do(findings: Findings) -> str:
    """What a reader must still do before the read can be signed, or nothing."""
    if findings.signed:
        return ""
    look_at = findings.conclusion.look_at
    undecided = [nodule.name for nodule in findings.nodules if is_undecided(nodule)]
    # Signing confirms a grade. Any other proposal would drop out of the report unless it counts.
    undecided += [
        other.label
        for other in findings.other_findings
        if is_undecided(other)
        and (other.id in look_at or not (other.is_graded or other.counts_unless_rejected))
    ]
    if undecided:
        return f"Accept or reject {', '.join(undecided)}."
    if hidden := hidden_marks(findings):
        return f"{hidden}; lower it."
    if not findings.exam.lungs_read:
        return "Confirm that you have read the lungs in full."
    if proposed := [nodule.name for nodule in findings.nodules if nodule.id in look_at]:
        return f"Confirm or turn down what is proposed for {', '.join(proposed)}."
    if lost := [name for name in look_at if name.startswith("prior ")]:
        return f"Pair the {', '.join(lost)} with a nodule, or confirm that it is gone."
    return ""


def is_plainly_negative(findings: Findings) -> bool:
    """Whether this is a first report of a known purpose, with no nodule, dense lung or warning.

    Such an exam is signed without a question. A grade, as of emphysema, does not count against it.
    """
    exam = findings.exam
    to_weigh = (findings.warnings, findings.amending, exam.incomplete, exam.purpose is None)
    is_clear = all(other.is_graded for other in findings.reported_other_findings)
    return is_clear and not (findings.nodules or any(to_weigh))


def _graded_findings(findings: Findings) -> list[OtherFinding]:
    """One of each kind, also where nothing was measured, since the reader may still grade it."""
    ids = [kind.model_fields["id"].default for kind in OTHER_KINDS if kind.is_graded]
    return [findings.other_finding(id) for id in ids]


def _warnings(findings: Findings) -> list[WarningRow]:
    """All but those that only repeat what the list shows: no marks, or an undecided finding."""
    repeats = {NO_MARKS, *(one.warning for one in findings.other_findings if is_undecided(one))}
    texts = (text for text in rejectable(findings) if text not in repeats)
    rejected, of_the_scan = findings.rejected_warnings, findings.scan_warnings
    return [WarningRow(text, text in rejected, text in of_the_scan) for text in texts]
