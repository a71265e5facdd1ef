"""Working out changes, categories and advice from the measurements and a reader's decisions."""

from collections.abc import Mapping

from LungCADLib.findings import caveats
from LungCADLib.findings.conclusion import Ratings, conclude
from LungCADLib.findings.doubt import is_doubtful, was_likely
from LungCADLib.findings.history import history_of, with_change
from LungCADLib.findings.matching import match_nodules
from LungCADLib.findings.nodule import Interpreted, Nodule
from LungCADLib.findings.patterns import with_patterns
from LungCADLib.findings.priors import Prior
from LungCADLib.findings.proposals import confirmed_traits
from LungCADLib.findings.rating import brock_risks, may_be_4x, rate_nodules
from LungCADLib.findings.timeline import earlier_visits, tracking_uid, visit
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines import bts, fleischner
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.guidelines.brock import Risk
from LungCADLib.guidelines.facts import Trait
from LungCADLib.guidelines.growth import VOLUME_NOISE
from LungCADLib.guidelines.lung_rads import MAY_BE_4X, rank


def interpret(findings: Findings) -> Findings:
    """Work out changes, patterns, categories and advice anew. It reads no image, so it is quick."""
    blank = dict(Interpreted())
    findings = findings.with_nodules([n.model_copy(update=blank) for n in findings.every_nodule])
    findings = _with_doubts(with_patterns(_compared(findings)))
    histories = {nodule.id: history_of(nodule, findings) for nodule in findings.nodules}
    counted = [nodule for nodule in findings.nodules if not nodule.doubtful]
    # Doubtful marks must not make a lone nodule one of several, so the sure ones are rated apart.
    ratings = Ratings(
        shown=rate_nodules(findings.nodules, findings, histories),
        sure=rate_nodules(counted, findings, histories),
        likely=rate_nodules(counted, findings, histories, proposals=not findings.signed),
    )
    risks = brock_risks(findings)
    nodules = tuple(_rated(n, findings, ratings, risks[n.id]) for n in findings.nodules)
    findings = findings.model_copy(update={"nodules": nodules})
    conclusion, first = conclude(findings, ratings), findings.first_answer
    if first and findings.is_untouched and findings.operating_point == first.operating_point:
        first = first.model_copy(update={"likely_lung_rads": conclusion.likely_lung_rads})
    findings = findings.model_copy(update={"conclusion": conclusion, "first_answer": first})
    return findings.model_copy(
        update={
            "assumptions": caveats.assumptions(findings, histories),
            "warnings": caveats.warnings(findings),
            "notes": tuple(caveats.notes(findings, histories)),
        }
    )


def by_importance(findings: Findings) -> list[Nodule]:
    """The nodules in the order of every report.

    First come those that need follow-up, then the marks that a reader must settle, then the rest.
    """

    def importance(nodule: Nodule) -> tuple[float, ...]:
        size, changed = nodule.size, nodule.change in ("new", "growing")
        return (
            not nodule.doubtful and nodule.urgency > Urgency.ROUTINE,
            nodule.urgency > Urgency.ROUTINE or nodule.id in findings.conclusion.look_at,
            not nodule.doubtful,
            nodule.urgency,
            rank(nodule.lung_rads or "0"),
            size.is_mass,
            changed,
            size.mean_mm >= 6,
            size.solid_mm,
            size.mean_mm,
        )

    return sorted(findings.nodules, key=importance, reverse=True)


def _compared(findings: Findings) -> Findings:
    """The findings with each nodule matched to the prior, and the prior's lost ones named."""
    prior = findings.prior
    matches = match_nodules(findings.nodules, prior.nodules) if prior else {}
    rejected_before = _rejected_before(findings, matches)
    nodules = []
    for nodule in findings.nodules:
        nodule = with_change(nodule, prior, matches.get(nodule.id))
        fields = {
            "mean_diameter_mm": nodule.size.mean_mm,
            "proposed": _with_known_traits(nodule, prior),
            "rejected_in_prior": nodule.id in rejected_before,
            "tracking_uid": tracking_uid(nodule, findings),
        }
        nodules.append(nodule.model_copy(update=fields))
    if prior:
        prior = prior.model_copy(update={"not_found": _not_found(findings, prior, matches)})
    return findings.model_copy(update={"nodules": tuple(nodules), "prior": prior})


def _with_doubts(findings: Findings) -> Findings:
    nodules = (
        n.model_copy(update={"doubtful": is_doubtful(n, findings)}) for n in findings.nodules
    )
    return findings.model_copy(update={"nodules": tuple(nodules)})


def _with_known_traits(nodule: Nodule, prior: Prior | None) -> tuple[Trait, ...]:
    """The proposed traits, and those that the prior's reader confirmed."""
    if not (prior and nodule.prior_id):
        return nodule.proposed
    known = confirmed_traits(prior.nodule(nodule.prior_id).decision)
    return tuple(dict.fromkeys((*nodule.proposed, *known)))


def _rejected_before(findings: Findings, matches: Mapping[str, str]) -> set[str]:
    """The marks that the prior's reader rejected, and that have not grown since."""
    if not findings.prior:
        return set()
    marked = {before.id for before in findings.prior.nodules if before.marked}
    free = {
        nodule.id: nodule for nodule in findings.nodules if matches.get(nodule.id) not in marked
    }
    volumes_mm3 = {mark.id: mark.volume_mm3 for mark in findings.prior.rejected}
    return {
        id
        for id, mark_id in match_nodules(list(free.values()), findings.prior.rejected).items()
        if free[id].volume_mm3 < (1 + VOLUME_NOISE) * volumes_mm3[mark_id]
    }


def _not_found(findings: Findings, prior: Prior, matches: Mapping[str, str]) -> tuple[str, ...]:
    """The prior's nodules without a match.

    A doubtful one is given up if its partner is rejected, or if the prior missed it too.
    """
    matched = set(matches.values())
    lost = [before for before in prior.nodules if before.marked and before.id not in matched]
    doubtful = [before for before in lost if not was_likely(before)]
    dismissed = {before.id for before in doubtful if before.missed}
    dismissed.update(match_nodules(findings.rejected, doubtful).values())
    return tuple(before.id for before in lost if before.id not in dismissed)


def _rated(nodule: Nodule, findings: Findings, ratings: Ratings, risk: Risk) -> Nodule:
    advice = ratings.sure.get(nodule.id, ratings.shown[nodule.id])
    expected = ratings.likely.get(nodule.id)
    text = None if advice.category else advice.text or None
    nodule = nodule.model_copy(
        update={
            "lung_rads": advice.category,
            "likely_lung_rads": expected and expected.category,
            "advice": text,
            "fleischner": text if findings.guideline is fleischner.GUIDELINE else None,
            "bts": text if findings.guideline is bts.GUIDELINE else None,
            "urgency": (expected or advice).urgency,
            "rule": advice.rule,
            "brock": risk.probability,
            "brock_rule": risk.rule,
        }
    )
    if may_be_4x(nodule, findings) and not nodule.decision.spiculated:
        nodule = nodule.model_copy(update={"rule": f"{nodule.rule} {MAY_BE_4X}"})
    today = visit(nodule, 0, findings.scan.study_date)
    return nodule.model_copy(update={"timeline": (*earlier_visits(nodule, findings.prior), today)})
