"""What a report says. The text, the page, the PDF and the SR only lay this out.

This file chooses what is stated, and in which order. A template puts that into words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from LungCADLib.findings import caveats
from LungCADLib.findings.conclusion import confidence
from LungCADLib.findings.doubt import was_likely
from LungCADLib.findings.interpretation import by_importance, interpret
from LungCADLib.findings.measures import Location, Point
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.findings.proposals import open_proposals, trait_words
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.imaging.scan import Scan
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.reports.patient import identity
from LungCADLib.reports.template import Wording, site_template

# Each section's macro in the template, and its heading. One without lines is left out.
SECTIONS = {
    "indication": "Indication",
    "technique": "Technique",
    "comparison": "Comparison",
    "lung_findings": "Findings",
    "other_findings": "Other findings",
    "comment": "Comment",
    "impression": "Impression",
    "to_check": "To check before signing",
}
_LOBE_ORDER = [
    *("right upper lobe", "right middle lobe", "right lower lobe", "right lung"),
    *("left upper lobe", "left middle lobe", "left lower lobe", "left lung", ""),
]
_MINOR_MM = 6


class Section(NamedTuple):
    key: str
    heading: str
    lines: tuple[str, ...]


class LobeGroup(NamedTuple):
    """The nodules of one lobe: those that get a line each, and the minor ones that share one."""

    place: str
    nodules: list[Nodule]
    minor: list[Nodule]


@dataclass(frozen=True)
class Report:
    """One exam's report, in words.

    `status` says whether it was read and signed. `nodules` are those that it states, the most
    important first. `doubtful` are the marks that share one line, and `lost` are the prior's
    nodules that were not found again. `say` words anything else, such as a picture's caption.
    """

    findings: Findings
    title: str
    status: str
    identity: dict[str, str]
    sections: tuple[Section, ...]
    nodules: list[Nodule]
    doubtful: list[Nodule]
    lost: list[PriorNodule]
    say: Wording

    @property
    def impression(self) -> tuple[str, ...]:
        return self.say.lines("impression")

    def line(self, id: str) -> str:
        """All that the report says of one nodule."""
        return self.say.text("nodule_line", self.findings.nodule(id))


def build_report(findings: Findings, scan: Scan | None = None, own_wording: bool = False) -> Report:
    """The report on these findings. Without the `scan`, it does not name the patient.

    With `own_wording`, it is in LungCAD's English even where the site has a template.
    """
    if not findings.conclusion.headline:  # Results of 0.1.0 were stored without one.
        findings = interpret(findings)
    facts = _facts(findings, scan)
    say = Wording(facts, None if own_wording else site_template())
    sections = (Section(key, say.word(name), say.lines(key)) for key, name in SECTIONS.items())
    return Report(
        findings=findings,
        title=say.text("title"),
        status=say.text("status"),
        identity=identity(findings, scan, say),
        sections=tuple(section for section in sections if section.lines),
        nodules=facts["nodules"],
        doubtful=facts["doubtful"],
        lost=facts["lost"],
        say=say,
    )


def reported_nodules(findings: Findings) -> list[Nodule]:
    """The nodules that a report states, the most important first.

    Once it is signed, they are those that the reader accepted. Until then, they are all that are
    not doubtful.
    """
    nodules = by_importance(findings)
    if findings.signed:
        return [nodule for nodule in nodules if nodule.decision.state == "accepted"]
    return [nodule for nodule in nodules if not nodule.doubtful]


def _facts(findings: Findings, scan: Scan | None) -> dict[str, Any]:
    """What a template can use. Sites rely on these names, which docs/report.md lists."""
    nodules, others = reported_nodules(findings), findings.reported_other_findings
    doubtful = [nodule for nodule in by_importance(findings) if nodule.doubtful]
    limitations = caveats.limitations(findings)
    said_elsewhere = {*limitations, caveats.NO_MARKS, *(other.warning for other in others)}
    return {
        "findings": findings,
        "conclusion": findings.conclusion,
        "series_number": scan.series.number if scan and scan.series else None,
        "nodules": nodules,
        "lobes": _by_lobe(nodules, findings),
        "deciding": (deciding := _deciding(nodules, findings)),
        "growing": [one for one in nodules if one.change == "growing" and one is not deciding],
        "doubtful": [] if findings.signed else doubtful,
        "lost": _lost(findings),
        "others": others,
        "notable": _notable(findings),
        "limitations": limitations,
        "hints": [warning for warning in findings.warnings if warning not in said_elsewhere],
        "proposals": partial(_proposals, findings),
        "confidence": confidence,
        "locate": partial(_locate, scan),
    }


def _deciding(nodules: Sequence[Nodule], findings: Findings) -> Nodule | None:
    """The nodule that the impression names.

    Where the conclusion names none, as in results of 0.2.0, it is the first that needs follow-up,
    or a mass that no reader has called benign.
    """
    named = [nodule for nodule in nodules if nodule.id == findings.conclusion.deciding_id]
    urgent = [nodule for nodule in nodules if nodule.urgency > Urgency.ROUTINE]
    masses = [nodule for nodule in nodules if nodule.size.is_mass and not nodule.decision.benign]
    return next(iter(named or urgent or masses), None)


def _notable(findings: Findings) -> list[OtherFinding]:
    """The other findings that the impression points to, one of each kind.

    They are the severe ones and, unless the category is 0 and so speaks of them, the ungraded.
    """
    is_incomplete = (findings.conclusion.likely_lung_rads or "").startswith("0")
    by_kind = {
        other.kind: other
        for other in findings.reported_other_findings
        if other.grade == "severe" or not (other.is_graded or is_incomplete)
    }
    return list(by_kind.values())


def _by_lobe(nodules: Sequence[Nodule], findings: Findings) -> list[LobeGroup]:
    ordered = sorted(nodules, key=lambda nodule: _LOBE_ORDER.index(nodule.place))
    groups = []
    for place, members in groupby(ordered, key=lambda nodule: nodule.place):
        group = LobeGroup(place, [], [])
        for nodule in members:
            (group.minor if _is_minor(nodule, findings) else group.nodules).append(nodule)
        if len(group.minor) == 1:
            group.nodules.append(group.minor.pop())
        groups.append(group)
    return groups


def _is_minor(nodule: Nodule, findings: Findings) -> bool:
    """Whether it is small, needs no follow-up of its own, and has nothing else to tell."""
    conclusion = findings.conclusion
    named = nodule.id in (conclusion.deciding_id, *conclusion.look_at)
    notable = named or nodule.change in ("new", "growing") or nodule.decision.comment
    routine = nodule.urgency <= Urgency.ROUTINE and nodule.lung_rads in (None, "1", "2")
    return nodule.size.mean_mm < _MINOR_MM and routine and not notable


def _lost(findings: Findings) -> list[PriorNodule]:
    """The prior's nodules that were not found, less its doubtful marks that change nothing."""
    prior, look_at = findings.prior, findings.conclusion.look_at
    lost = map(prior.nodule, prior.not_found) if prior else ()
    return [before for before in lost if was_likely(before) or f"prior {before.id}" in look_at]


def _proposals(findings: Findings, nodule: Nodule) -> list[str]:
    """The traits that the software sees and no reader has answered. A signed report has none."""
    return [] if findings.signed else [trait_words([trait]) for trait in open_proposals(nodule)]


def _locate(scan: Scan | None, point_lps_mm: Point | None) -> Location:
    """The series and the image that show a point, as far as they are known."""
    if not (scan and scan.series and point_lps_mm):
        return Location()
    level = scan.volume.grid.nearest_voxel(point_lps_mm)[0]
    return Location(series_number=scan.series.number, image_number=scan.series.image_numbers[level])
