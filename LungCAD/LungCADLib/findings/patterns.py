"""What many marks mean together: an infection, or metastases.

Lung-RADS allows category 0 for consolidation, or for more than six new nodules. It keeps 4B for a
nodule of that size which looks more like a cancer than like the rest. Several adenocarcinomas at
once are subsolid too, but they are discrete nodules, and they do not go away.
"""

import math
from collections.abc import Sequence

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.doubt import is_doubtful
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import with_proposals
from LungCADLib.findings.timeline import earlier_visits
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.advice import ONE_MONTH_DAYS, THREE_MONTHS_DAYS
from LungCADLib.other_findings.infection import Infection
from LungCADLib.other_findings.metastases import Metastases
from LungCADLib.other_findings.shape import OtherDecision, OtherFinding

# Smaller marks need no follow-up however many there are, so they make no pattern.
_SMALLEST_MM = 6
_FEWEST_MARKS, _FEWEST_PATCHES = 7, 4
_FEWEST_METASTASES = 5
_MOST_LISTED = 5
# The solid sizes from which Lung-RADS gives 4B at baseline.
_SUSPICIOUS_SOLID_MM = {"part-solid": 8, "solid": 15}
# A dominant nodule is this many times as wide as the solid part of any patch.
_DOMINANCE = 1.5
# Limits of `_roundness`. Of LIDC's subsolid nodules, two in three are round and one in 20 ragged.
_ROUND, _RAGGED = 0.8, 0.7
# A round solid lesion of this size is no patch, however large the patches are.
_ROUND_MASS_MM = 25


def with_patterns(findings: Findings) -> Findings:
    """The findings with `infection` and `metastases` worked out, and the patches set apart.

    The nodules must have been matched with the prior's.
    """
    fresh = [nodule for nodule in findings.nodules if _could_be_patch(nodule, findings)]
    tumours = _like_tumours(fresh, findings)
    patchy = [nodule for nodule in fresh if nodule.id not in tumours]
    infection = _infection(patchy, findings)
    findings = findings.model_copy(update={"infection": infection})
    if infection and infection.decision.state != "rejected":
        findings = _folded(findings, patchy)
    return findings.model_copy(update={"metastases": _metastases(findings)})


def _could_be_patch(nodule: Nodule, findings: Findings) -> bool:
    """Whether it is a detector's mark that no reader has touched, and that has not lasted."""
    if nodule.origin != "detected" or nodule.decision != Decision():
        return False
    prior = findings.prior
    if prior and nodule.prior_id and prior.nodule(nodule.prior_id).decision.state == "accepted":
        return False
    # An infection is shrinking at its first follow-up, and gone after 3 months.
    longest_days = THREE_MONTHS_DAYS if nodule.change == "shrinking" else ONE_MONTH_DAYS
    return _days_there(nodule, findings) < longest_days


def _days_there(nodule: Nodule, findings: Findings) -> int:
    """For how long a mark may have been there, going by the exams that cover its place."""
    prior, place = findings.prior, nodule.in_prior
    if visits := earlier_visits(nodule, prior):
        return visits[0].days_ago
    # A patch of ground glass often shows in the prior, and yet can't be outlined there.
    return prior.interval_days if prior and place and place.covered and not place.visible else 0


def _like_tumours(marks: Sequence[Nodule], findings: Findings) -> set[str]:
    """The sure marks of a 4B's size that look more like a cancer than like a patch.

    Those are a large round solid one, a solid one that dominates all the other marks, and round
    nodules that together dominate the rest. A part-solid mass never is one, however large:
    consolidation with ground glass around it is what a pneumonia looks like.
    """
    suspicious = [
        mark
        for mark in marks
        if mark.size.solid_mm >= _SUSPICIOUS_SOLID_MM.get(mark.density, math.inf)
        and not is_doubtful(mark, findings)
    ]
    solid = [mark for mark in suspicious if mark.density == "solid"]
    masses = {mark.id for mark in solid if mark.size.mean_mm >= _ROUND_MASS_MM and _is_round(mark)}
    # A rejected mark still counts here, so that rejecting one does not promote the next.
    others = [mark for mark in (*marks, *findings.rejected) if mark.id not in masses]

    def dominant(group: Sequence[Nodule]) -> set[str]:
        ids = {mark.id for mark in group}
        next_mm = max((mark.size.solid_mm for mark in others if mark.id not in ids), default=0)
        return {mark.id for mark in group if mark.size.solid_mm >= _DOMINANCE * next_mm}

    round_nodules = [mark for mark in suspicious if _is_round(mark) and not mark.size.is_mass]
    return masses.union(dominant(round_nodules), *(dominant([mark]) for mark in solid))


def _infection(patchy: Sequence[Nodule], findings: Findings) -> Infection | None:
    """The infection that these marks suggest. One that the reader accepted stays."""
    # Marks that only a lowered threshold shows are no evidence.
    first = findings.first_answer
    least = first.operating_point if first else 0
    sized = [m for m in patchy if m.size.mean_mm >= _SMALLEST_MM and m.confidence >= least]
    hazy = [mark for mark in sized if mark.density != "solid"]
    # Metastases that bleed or are blurred look subsolid, but most of their kind do not.
    like_metastases = sum(_is_like_a_metastasis(mark, findings) for mark in sized)
    if len(hazy) < like_metastases or not _look_infectious(hazy, findings):
        said = findings.infection
        return said if said and said.decision.state == "accepted" else None
    largest = max(sized, key=lambda mark: mark.size.mean_mm)
    return Infection(
        center_lps_mm=largest.center_lps_mm,
        sides=tuple(sorted({mark.side for mark in sized if mark.side}, reverse=True)),
        patch_count=len(sized),
        largest_mm=largest.size.mean_mm,
        decision=_decision_on(findings.infection),
    )


def _look_infectious(hazy: Sequence[Nodule], findings: Findings) -> bool:
    """Whether these subsolid marks are more likely one infection than so many nodules."""
    if sum(mark.change == "new" for mark in hazy) >= _FEWEST_MARKS:
        return True
    patches = sum(not _is_discrete(mark, findings) for mark in hazy)
    if any(opacity.decision.state != "rejected" for opacity in findings.opacities):
        return patches >= _FEWEST_PATCHES
    return len(hazy) >= _FEWEST_MARKS and 2 * patches > len(hazy)


def _is_discrete(mark: Nodule, findings: Findings) -> bool:
    """Whether a mark has the look of a nodule: it is sure, not ragged, and at most 30 mm."""
    return not (is_doubtful(mark, findings) or mark.size.is_mass or _roundness(mark) < _RAGGED)


def _folded(findings: Findings, patchy: Sequence[Nodule]) -> Findings:
    """Set the patches apart, but for the few most solid ones, which stay listed as doubtful."""
    ids = {mark.id for mark in patchy}
    # A rejected mark keeps its place, so that rejecting one does not bring up the next.
    room = max(_MOST_LISTED - sum(mark.id not in ids for mark in findings.every_nodule), 0)
    sure = [mark for mark in patchy if not is_doubtful(mark, findings)]
    solid = [mark for mark in sure if mark.size.solid_mm >= _SUSPICIOUS_SOLID_MM["part-solid"]]
    solid.sort(key=lambda mark: -mark.size.solid_mm)
    folded = ids - {mark.id for mark in solid[:room]}
    marks = [
        mark.model_copy(update={"may_be_infection": True}) if mark.id in ids else mark
        for mark in findings.nodules
    ]
    return findings.model_copy(
        update={
            "nodules": tuple(mark for mark in marks if mark.id not in folded),
            "patches": tuple(mark for mark in marks if mark.id in folded),
        }
    )


def _metastases(findings: Findings) -> Metastases | None:
    like = [nodule for nodule in findings.nodules if _is_like_a_metastasis(nodule, findings)]
    if len(like) < _FEWEST_METASTASES:
        return None
    return Metastases(
        center_lps_mm=max(like, key=lambda nodule: nodule.size.mean_mm).center_lps_mm,
        nodule_count=len(like),
        decision=_decision_on(findings.metastases),
    )


def _is_like_a_metastasis(nodule: Nodule, findings: Findings) -> bool:
    """Whether it is a sure, round and solid nodule, and neither benign nor known to be stable."""
    facts = with_proposals(nodule)
    if is_doubtful(nodule, findings) or facts.benign or facts.juxtapleural:
        return False
    visits = earlier_visits(nodule, findings.prior)
    lasted = nodule.decision.history or any(past.days_ago >= THREE_MONTHS_DAYS for past in visits)
    if nodule.change == "stable" and lasted:
        return False
    return nodule.density == "solid" and nodule.size.mean_mm >= _SMALLEST_MM and _is_round(nodule)


def _is_round(nodule: Nodule) -> bool:
    return _roundness(nodule) >= _ROUND


def _roundness(nodule: Nodule) -> float:
    """The diameter of a ball of the same volume, over the longest axis. It is 1 for a ball."""
    return nodule.equivalent_diameter_mm / (nodule.largest or nodule.axial).long_mm


def _decision_on(other: OtherFinding | None) -> OtherDecision:
    return other.decision if other else OtherDecision()
