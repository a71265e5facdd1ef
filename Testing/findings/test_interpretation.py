import pytest

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.exam import Exam
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import Outlined, Place
from LungCADLib.findings.priors import Prior, PriorNodule
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.facts import Patient

READ = {"purpose": "screening", "round": "baseline", "lungs_read": True}
FOLLOW_UP = READ | {"round": "follow-up"}


@pytest.fixture(scope="module")
def findings():
    """Solid nodules of 10 and 7 mm."""
    return drawn_analysis(*drawn_scan()).findings


def decided(findings, exam=READ, patient=None, **decisions):
    nodules = [
        nodule.model_copy(
            update={"decision": Decision(**{"state": "accepted"} | decisions.get(nodule.id, {}))}
        )
        for nodule in findings.every_nodule
    ]
    facts = {"exam": Exam(**exam), "patient": Patient(**patient or {})}
    return interpret(findings.with_nodules(nodules).model_copy(update=facts))


def with_prior(findings, days=180, covered=True, **changes):
    """The prior has each nodule as it is now but for `changes`, or not at all with None."""
    priors = [
        PriorNodule(**{name: getattr(nodule, name) for name in Outlined.model_fields} | fields)
        for nodule in findings.nodules
        if (fields := changes.get(nodule.id, {})) is not None
    ]
    nodules = [
        nodule.model_copy(
            update={
                "in_prior": Place(center_lps_mm=nodule.center_lps_mm, covered=covered, sure=True)
            }
        )
        for nodule in findings.nodules
    ]
    prior = Prior(scan=findings.scan, interval_days=days, nodules=tuple(priors))
    return findings.with_nodules(nodules).model_copy(update={"prior": prior})


def categories(findings):
    return [nodule.lung_rads for nodule in findings.nodules]


def test_a_category_is_provisional_until_everything_is_said(findings):
    assert (categories(findings), findings.conclusion.lung_rads) == (["4A", "3"], "4A")
    assert len(findings.assumptions) == 4
    assert decided(findings).assumptions == ()
    for left_out in READ:
        assert (
            len(decided(findings, {k: v for k, v in READ.items() if k != left_out}).assumptions)
            == 1
        )
    assert "N2" in decided(findings, N2={"state": "proposed"}).assumptions[0]


def test_findings_survive_json(findings):
    compared = decided(with_prior(findings, N2=None))
    assert Findings.model_validate_json(compared.model_dump_json()) == compared


def test_a_rejected_nodule_leaves_the_category(findings):
    rejected = {"state": "rejected"}
    assert decided(findings, N1=rejected).conclusion.lung_rads == "3"
    assert decided(findings, N1=rejected, N2=rejected).conclusion.lung_rads == "1"
    unread = READ | {"lungs_read": False}
    assert decided(findings, unread, N1=rejected, N2=rejected).conclusion.lung_rads is None


def test_another_finding_adds_the_suffix(findings):
    assert decided(findings, READ | {"other_finding": True}).conclusion.lung_rads == "4AS"


def test_an_incidental_exam_gets_fleischners_advice_and_no_category(findings):
    incidental = decided(findings, {"purpose": "incidental", "lungs_read": True})
    assert (categories(incidental), incidental.conclusion.lung_rads) == ([None, None], None)
    assert incidental.conclusion.advice == "Consider CT at 3 months, PET/CT or biopsy."
    assert "high risk" in incidental.assumptions[0]
    young = decided(findings, {"purpose": "incidental"}, {"age_years": 30})
    assert (young.conclusion.advice, "under 35" in young.conclusion.rule) == ("", True)


def test_brock_counts_the_nodules_that_are_kept(findings):
    patient = {"age_years": 60, "sex": "male", "family_history": False, "emphysema": False}
    both = decided(findings, READ, patient, N1={"spiculated": False})
    alone = decided(findings, READ, patient, N1={"spiculated": False}, N2={"state": "rejected"})
    assert 0 < both.nodules[0].brock < alone.nodules[0].brock
    assert (both.nodules[1].brock, "spiculation" in both.nodules[1].brock_rule) == (None, True)


def test_the_prior_category_steps_each_nodule_down_from_its_own(findings):
    stable = with_prior(findings)
    assert categories(decided(stable, FOLLOW_UP)) == ["4A", "3"]
    assert "prior category" in decided(stable, FOLLOW_UP).assumptions[0]
    stepped = decided(stable, FOLLOW_UP | {"prior_category": "4A"})
    assert (categories(stepped), stepped.assumptions) == (["3", "2"], ())


def test_a_nodule_that_was_missed_does_not_inherit_the_prior_category(findings):
    compared = decided(
        with_prior(findings, N1={"marked": False}), FOLLOW_UP | {"prior_category": "2"}
    )
    assert categories(compared) == ["4A", "2"]
    assert compared.nodules[0].change == "stable"


def test_a_new_nodule_stays_provisional_until_confirmed(findings):
    exam, compared = FOLLOW_UP | {"prior_category": "4A"}, with_prior(findings, N2=None)
    assert (decided(compared, exam).nodules[1].change, categories(decided(compared, exam))[1]) == (
        "new",
        "4A",
    )
    assert "taken as new" in decided(compared, exam).assumptions[0]
    assert decided(compared, exam, N2={"history": "new"}).assumptions == ()


def test_a_place_that_the_prior_does_not_cover_is_not_called_new(findings):
    compared = decided(with_prior(findings, covered=False, N2=None), FOLLOW_UP)
    assert (compared.nodules[1].change, compared.nodules[1].lung_rads) == (None, "3")
    assert "does not cover the place of N2" in compared.warnings[0]


def test_a_prior_nodule_that_is_not_found_keeps_the_category_provisional(findings):
    exam = FOLLOW_UP | {"prior_category": "4A"}
    compared = decided(with_prior(findings), exam, N1={"state": "rejected"})
    assert compared.prior.not_found == ("N1",)
    assert "not found" in compared.assumptions[0]


def test_a_clinicians_match_comes_before_the_nearest(findings):
    compared = decided(with_prior(findings), FOLLOW_UP, N1={"match": "N2"})
    first, second = compared.nodules
    assert (first.prior_id, first.change, first.lung_rads, second.change) == (
        "N2",
        "growing",
        "4B",
        "new",
    )
    assert first.doubling_days == pytest.approx(108, rel=0.1)


def test_the_two_definitions_of_growth_are_both_given(findings):
    nodule = findings.nodules[1]
    axes = {"long_axis_mm": nodule.long_axis_mm - 1.2, "short_axis_mm": nodule.short_axis_mm - 1.2}
    before = axes | {"volume_mm3": nodule.volume_mm3 / 1.8}
    compared = decided(with_prior(findings, N2=before), FOLLOW_UP)
    now = compared.nodule("N2")
    assert compared.warnings[0].endswith("does not show it: N2.")
    assert (now.change, now.grown_by_lung_rads, now.lung_rads) == ("growing", False, "3")


def test_a_clinician_can_give_the_history_without_a_prior(findings):
    exam = FOLLOW_UP | {"prior_category": "4A"}
    assert "N1, N2" in decided(findings, exam).assumptions[0]
    said = decided(findings, exam, N1={"history": "stable"}, N2={"history": "growing"})
    assert (categories(said), said.assumptions) == (["3", "4A"], ())
