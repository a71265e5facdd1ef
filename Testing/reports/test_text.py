import re
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.priors import UnusedPrior
from LungCADLib.imaging.scan import Technique
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.reports.content import build_report
from LungCADLib.reports.text import as_text, report_text
from rated_findings import GUIDELINES, SCAN, ball, exam

DATED = {"scan": SCAN.model_copy(update={"study_date": date(2025, 3, 5)})}
DENSE = {"opacities": (Opacity(id="O1", side="left", volume_ml=80, center_lps_mm=(61, 62, 63)),)}
HEADINGS = ["Indication", "Technique", "Comparison", "Findings", "Other findings", "Impression"]


def signed(findings, day=6, reason=""):
    return interpret(
        findings.with_signature("A. Reader", "", datetime(2025, 3, day, 9, 30), reason)
    )


def sections(findings):
    return {section.heading: section.lines for section in build_report(findings).sections}


def placed(nodule, side, lobe, image):
    place = {"side": side, "lobe": lobe, "series_number": 3, "image_number": image}
    return nodule.model_copy(update=place)


def test_findings_go_by_lobe_with_their_images_and_the_impression_has_three_lines():
    findings = exam(
        placed(ball(1, 9), "left", "lower", 80),
        placed(ball(2, 4), "right", "lower", 70),
        placed(ball(3, 6.5), "right", "upper", 20),
        fields=DATED,
    )
    said = sections(findings)
    assert list(said) == HEADINGS
    assert [line.partition(")")[0] for line in said["Findings"]] == [
        "Right upper lobe: solid nodule N3 (series 3, image 20",
        "Right lower lobe: solid nodule N2 (series 3, image 70",
        "Left lower lobe: solid nodule N1 (series 3, image 80",
    ]
    assert said["Impression"] == (
        "Lung-RADS 4A (provisional): suspicious.",
        "Solid nodule N1, left lower lobe, 9.0 mm.",
        "Low-dose CT in 3 months; PET/CT is an option. Due by 2025-06-05.",
    )
    assert report_text(findings).startswith("Not reviewed")


def test_no_finding_is_given_by_its_coordinates():
    text = report_text(exam(ball(7, 9), ball(8, 9, 0.1), fields=DENSE))
    assert not re.search("LPS|700|800|61", text)


def test_doubtful_marks_share_one_line_and_so_do_the_small_nodules_of_a_lobe():
    doubtful = [ball(number, 7, 0.2) for number in range(5, 15)]
    lines = sections(exam(ball(1, 20), ball(2, 4), ball(3, 3.5), *doubtful))["Findings"]
    assert [re.findall(r"N\d+", line)[:2] for line in lines] == [["N1"], ["N2", "N3"], ["N5", "N6"]]
    assert lines[2].startswith("Doubtful marks")
    assert lines[2].endswith("and 4 more.")


@pytest.mark.parametrize("guideline", GUIDELINES)
def test_a_signed_report_holds_only_what_the_reader_accepted(guideline):
    nodules = (
        ball(1, 12, 0.3, proposed=("spiculated", "cavity"), state="accepted", spiculated=True),
        ball(2, 30, state="rejected"),
        ball(3, 4, 0.1),
    )
    text = report_text(signed(exam(*nodules, lungs_read=True, **GUIDELINES[guideline])))
    assert text.startswith("Signed by A. Reader on 2025-03-06 at 09:30.")
    assert (set(re.findall(r"N\d", text)), "spiculated" in text) == ({"N1"}, True)
    assert not re.search("propos|provisional|confiden|doubt|until|review|cavit", text, re.I)


def test_a_negative_exam_is_a_short_whole_report():
    findings = signed(exam(lungs_read=True, purpose="screening", fields=DATED))
    said = sections(findings)
    assert list(said) == HEADINGS
    assert said["Impression"] == (
        "Lung-RADS 1: negative.",
        "No lung nodule.",
        "Screening CT in 12 months. Due by 2026-03-05.",
    )
    assert len(report_text(findings).splitlines()) < 30


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("marks", [(), (ball(1, 7, 0.1),)])
def test_without_a_reader_no_marks_does_not_read_as_reassurance(guideline, marks):
    text = report_text(exam(*marks, **GUIDELINES[guideline]))
    assert "does not rule one out" in text
    assert not re.search("No lung nodule|negative|12 months", text)


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("is_signed", [False, True])
def test_a_mass_leads_the_impression_beside_dense_lung(guideline, is_signed):
    decision = {"state": "accepted"} if is_signed else {}
    findings = exam(ball(1, 90, **decision), fields=DENSE, **GUIDELINES[guideline])
    if is_signed:
        findings = signed(findings.with_other_decision("O1", state="accepted"))
    first, *rest = sections(findings)["Impression"]
    assert first.startswith("Solid mass N1, right upper lobe, 90.0 mm")
    assert len(rest) <= 2
    assert re.search("biopsy.*Due now", rest[-1])


def test_a_mass_leads_even_while_it_is_proposed_to_be_benign():
    assert sections(exam(ball(1, 35, proposed=("fat",))))["Impression"][0].startswith("Solid mass")


def test_growth_is_given_with_the_earlier_size_and_a_lost_nodule_is_named():
    said = sections(exam(ball(1, 10), before=exam(ball(1, 8), ball(2, 7)), days=200))
    assert said["Comparison"] == ("CT of 200 days earlier.",)
    growing, lost = said["Findings"]
    assert "Growing: +2.0 mm, volume +95%, doubling time 207 days." in growing
    assert "Before: 8.0 mm (200 days earlier)." in growing
    assert re.search(r"N2 of the earlier CT \(7.0 mm\) was not found", lost)
    assert "10.0 mm, growing" in said["Impression"][1]


def test_the_impression_names_a_nodule_that_grows_beside_the_deciding_one():
    said = sections(exam(ball(1, 20), ball(2, 9), before=exam(ball(1, 15), ball(2, 6))))
    assert said["Impression"][1].endswith("20.0 mm, growing. Also growing: N2 (right upper lobe).")


def test_a_prior_that_could_not_be_used_is_not_called_none():
    unused = UnusedPrior(reason="its lungs do not line up", study_date=date(2024, 3, 1))
    assert sections(exam(fields={"unused_prior": unused}))["Comparison"] == (
        "The earlier CT of 2024-03-01 could not be compared: its lungs do not line up.",
    )


@pytest.mark.parametrize(
    ("technique", "words"),
    [
        (
            Technique(kernel="B30f", contrast=True, kvp=120, ctdi_vol_mgy=2.14),
            "Chest CT with contrast, slices of 1 mm, kernel B30f, 120 kV, CTDIvol 2.1 mGy.",
        ),
        (Technique(contrast=False), "Chest CT without contrast, slices of 1 mm."),
        (Technique(), "Chest CT, slices of 1 mm. Contrast: not stated."),
    ],
)
def test_the_technique_says_only_what_the_header_does(technique, words):
    scan = SCAN.model_copy(update={"technique": technique})
    findings = exam(fields={"scan": scan, "scan_warnings": ("Slices are missing.",)})
    assert sections(findings)["Technique"] == (words, "Slices are missing.")


def test_free_text_keeps_its_lines_and_passes_for_no_heading():
    comment = "Small effusion.\r\n\r\nImpression\n{{ 7*7 }} \x1b[31m"
    findings = exam(ball(1, 4, comment="Scar?"), ball(2, 4), fields={"comment": comment})
    said = sections(findings)
    assert said["Comment"] == ("Small effusion.", "Impression", "{{ 7*7 }} [31m")
    assert said["Findings"][0].endswith("Scar?")
    assert report_text(findings).splitlines().count("Impression") == 1


def test_an_amended_report_names_the_one_that_it_replaces():
    opened = interpret(signed(exam(lungs_read=True)).opened_for_amending())
    assert build_report(opened).status.startswith("Being amended")
    assert build_report(signed(opened, 8, "Wrong side.")).status == (
        "Amended report, version 2. It replaces the one signed by A. Reader on 2025-03-06 at "
        "09:30. Reason: Wrong side. Signed by A. Reader on 2025-03-08 at 09:30."
    )


def test_a_read_that_is_under_way_does_not_pass_for_a_finished_one():
    def status(*nodules, **facts):
        return build_report(exam(*nodules, fields={"reviewed": True}, **facts)).status

    accepted = ball(1, 8, state="accepted")
    assert status(accepted).startswith("Partly")
    assert status(accepted, ball(2, 8), lungs_read=True).startswith("Partly")
    assert status(accepted, lungs_read=True) == "Reviewed, but not signed."


MARKS = st.tuples(
    st.sampled_from([3, 5, 7, 12, 40]),
    st.sampled_from([0.1, 0.9]),
    st.sampled_from([None, 0, 2]),
    st.sampled_from([(), ("fat",), ("spiculated", "cavity")]),
)


@settings(max_examples=80)
@given(
    now=st.lists(MARKS, max_size=4),
    then=st.none() | st.lists(MARKS, max_size=3),
    facts=st.sampled_from(
        [*GUIDELINES.values(), {"incomplete": "infection", "other_finding": True}]
    ),
    age=st.sampled_from([None, 12, 60]),
    fields=st.sampled_from([{}, DATED, DENSE]),
    is_signed=st.booleans(),
)
def test_any_exam_gets_a_whole_report_in_clean_sentences(now, then, facts, age, fields, is_signed):
    def nodules(marks, **decision):
        return [ball(number, *mark, **decision) for number, mark in enumerate(marks, 1)]

    findings = exam(
        *nodules(now, state="accepted" if is_signed else "proposed"),
        before=None if then is None else exam(*nodules(then)),
        patient={"age_years": age},
        fields=fields,
        lungs_read=is_signed,
        **facts,
    )
    report = build_report(signed(findings) if is_signed else findings)
    text = as_text(report)
    assert [section.heading for section in report.sections][:6] == HEADINGS
    assert 1 <= len(report.impression) <= 3
    assert all(nodule.id in text for nodule in findings.nodules)
    assert not re.search(r" [.,:;)]|[.,:(][.,)]|None[^. ]|\bnan\b", text)
    appendix = [report.say.text("nodule_details", nodule) for nodule in report.nodules]
    whole = " ".join((text, *appendix, report.say.text("exam_details")))
    assert not (is_signed and re.search("propos|provisional|confiden|until a", whole, re.I))
