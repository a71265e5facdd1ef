"""From measurements and a clinician's word to changes, categories and advice."""

from collections.abc import Mapping

from LungCADLib.findings import caveats
from LungCADLib.findings.conclusion import conclude
from LungCADLib.findings.doubt import could_be_patch, is_doubtful, looks_infected, was_likely
from LungCADLib.findings.history import history_of, with_change
from LungCADLib.findings.matching import match_nodules
from LungCADLib.findings.proposals import confirmed_traits
from LungCADLib.findings.rating import brock, rate_nodules
from LungCADLib.findings.timeline import earlier_visits, tracking_uid, visit
from LungCADLib.findings.types import Findings, Nodule, Prior
from LungCADLib.guidelines.advice import Advice, Urgency
from LungCADLib.guidelines.facts import Trait
from LungCADLib.guidelines.growth import VOLUME_NOISE
from LungCADLib.guidelines.lung_rads import rank

_FIELDS = list(Nodule.model_fields)
_DERIVED_DEFAULTS = {
    name: Nodule.model_fields[name].default for name in _FIELDS[_FIELDS.index("mean_diameter_mm") :]
}


def interpret(findings: Findings) -> Findings:
    """Work out changes, categories and advice anew. It reads no image, so it is quick."""
    blank = [nodule.model_copy(update=_DERIVED_DEFAULTS) for nodule in findings.every_nodule]
    findings = _compare(findings.with_nodules(blank))
    histories = {nodule.id: history_of(nodule, findings) for nodule in findings.nodules}
    counted = [nodule for nodule in findings.nodules if not nodule.doubtful]
    shown = rate_nodules(findings.nodules, findings, histories)
    likely = rate_nodules(counted, findings, histories, proposals=True)
    # Doubtful marks must not make a lone nodule one of several.
    own = shown | rate_nodules(counted, findings, histories)
    nodules = tuple(_rated(nodule, findings, own, likely) for nodule in findings.nodules)
    findings = findings.model_copy(update={"nodules": nodules})
    conclusion, first = conclude(findings, shown, likely), findings.first_answer
    if first and findings.is_untouched and findings.operating_point == first.operating_point:
        first = first.model_copy(update={"likely_lung_rads": conclusion.likely_lung_rads})
    return findings.model_copy(
        update={
            "conclusion": conclusion,
            "first_answer": first,
            "assumptions": tuple(caveats.assumptions(findings, histories)),
            "warnings": caveats.warnings(findings),
            "notes": tuple(caveats.notes(findings)),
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


def _compare(findings: Findings) -> Findings:
    """The findings with each nodule matched to the prior, and the prior's lost ones named."""
    prior = findings.prior
    matches = match_nodules(findings.nodules, prior.nodules) if prior else {}
    rejected_before = _rejected_before(findings, matches)
    infected, nodules = looks_infected(findings), []
    for nodule in findings.nodules:
        nodule = with_change(nodule, prior, matches.get(nodule.id))
        doubts = {
            "rejected_in_prior": nodule.id in rejected_before,
            "may_be_infection": infected and could_be_patch(nodule, prior),
        }
        nodule = nodule.model_copy(update=doubts)
        fields = {
            "mean_diameter_mm": nodule.size.mean_mm,
            "proposed": _with_known_traits(nodule, prior),
            "doubtful": is_doubtful(nodule, findings),
            "tracking_uid": tracking_uid(nodule, findings),
        }
        nodules.append(nodule.model_copy(update=fields))
    if prior:
        prior = prior.model_copy(update={"not_found": _not_found(findings, prior, matches)})
    return findings.model_copy(update={"nodules": tuple(nodules), "prior": prior})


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


def _rated(
    nodule: Nodule, findings: Findings, own: Mapping[str, Advice], likely: Mapping[str, Advice]
) -> Nodule:
    advice, risk = own[nodule.id], brock(nodule, findings, len(likely))
    expected = likely.get(nodule.id)
    text = advice.text or None
    nodule = nodule.model_copy(
        update={
            "lung_rads": advice.category,
            "likely_lung_rads": expected and expected.category,
            "fleischner": text if findings.guideline == "Fleischner 2017" else None,
            "bts": text if findings.guideline == "BTS 2015" else None,
            "urgency": (expected or advice).urgency,
            "rule": advice.rule,
            "brock": risk.probability,
            "brock_rule": risk.rule,
        }
    )
    today = visit(nodule, 0, findings.scan.study_date)
    return nodule.model_copy(update={"timeline": (*earlier_visits(nodule, findings.prior), today)})
