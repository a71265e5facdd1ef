"""`lungcad audit` on scripted reviews of drawn scans."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.cli.main import main
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.findings.types import FirstAnswer
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.scan import Technique
from LungCADLib.results.export import export_review
from LungCADLib.results.marks import detector_marks
from LungCADLib.review.reading import Reading
from LungCADLib.studies.froc import Froc, Mark
from LungCADLib.studies.intervals import rate, share
from LungCADLib.tables import read_table
from LungCADLib.workflows.cohort import load_nodule, read_cohort

BALLS = (((-18, 0, -8), 5.0), ((15, 6, 9), 3.4), ((10, 12, -12), 4.0))


def save_review(folder, name, kernel, script, lungs_read=True):
    """N1 and N2 are marked at 0.9 and 0.8. The third ball and plain lung have weak marks."""
    scan, masks = drawn_scan(BALLS)
    scan = replace(scan, name=name)
    weak = [
        WeakMark(center_lps_mm=center, diameter_mm=5, confidence=confidence)
        for center, confidence in ((BALLS[2][0], 0.3), ((-20, 15, 15), 0.2))
    ]
    first = FirstAnswer(operating_point=0.5)
    analysis = drawn_analysis(scan, masks[:2], weak_marks=tuple(weak), first_answer=first)
    facts = {"technique": Technique("ACME", "One", kernel), "study_date": date(2024, 3, 17)}
    facts = analysis.findings.scan.model_copy(update=facts)
    marks = tuple(detector_marks(analysis.findings))
    reading = Reading(scan, analysis.updated(scan=facts, detector_marks=marks))
    script(reading, masks[2])
    if lungs_read:
        reading.set_facts(lungs_read=True)
    write_volume(scan.volume, source := folder.parent / "ct.nrrd")
    export_review(folder / name, scan, reading.analysis, (source, None))


def accept_both(reading, _):
    reading.decide("N1", state="accepted")
    reading.decide("N2", state="accepted", long_axis_mm=7.3)


def reject_both(reading, _):
    for id in ("N1", "N2"):
        reading.decide(id, state="rejected")


def add_the_third(reading, mask):
    reading.decide("N1", state="accepted")
    reading.add_drawn(mask)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "results"
    folder.mkdir()
    save_review(folder, "Doe-1", "SOFT", accept_both)
    save_review(folder, "Doe-2", "<SHARP>", reject_both)
    save_review(folder, "Doe-3", "SOFT", add_the_third)
    save_review(folder, "Doe-4", "SOFT", reject_both, lungs_read=False)
    save_review(folder, "Doe-5", "SOFT", lambda *_: None, lungs_read=False)
    shutil.copytree(folder / "Doe-1", folder / "copies" / "again")
    shutil.copytree(folder / "Doe-2", folder / ".snapshot" / "Doe-2")
    return folder


@pytest.fixture(scope="module")
def audited(results):
    out = results.parent / "audit"
    arguments = [results, "--out", out, "--export", out.with_name("export"), "--false-marks", 0.4]
    assert main(["audit", *map(str, arguments)]) == 0
    return out, json.loads((out / "audit.json").read_text())


def test_the_counts_are_those_of_the_reviews(audited):
    _, audit = audited
    counts = {"scans": 3, "accepted": 3, "rejected": 2, "added": 1, "undecided": 1}
    counts |= {"nodules": 4, "found": 3, "sizes_changed": 1, "categories_changed": 1}
    assert {name: audit[name] for name in counts} == counts
    assert (audit["sensitivity"], audit["false_marks_per_scan"]) == (3 / 4, 2 / 3)
    assert audit["lung_rads_1"] == 1 / 3
    assert sorted(audit["left_out"].values()) == [1, 1, 1]
    kernels = {row["kernel"]: (row["scans"], row["rejected"]) for row in audit["by"]["kernel"]}
    assert kernels == {"SOFT": (2, 0), "<SHARP>": (1, 2)}
    assert [row["month"] for row in audit["by"]["month"]] == ["2024-03"]


def test_the_threshold_keeps_to_the_chosen_rate(audited):
    (row,) = audited[1]["thresholds"]
    assert (row["threshold"], row["false_marks_per_scan"]) == (0.8001, 1 / 3)
    assert row["sensitivity"] == 2 / 4


def test_the_page_pictures_the_mistakes_and_names_nobody(audited):
    out, _ = audited
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "no independent reference" in page
    assert "&lt;SHARP&gt;" in page
    assert page.count("<figure>") == 1 + 1 + 2  # The FROC curve, a miss and two false marks.
    (miss,) = read_table(out / "misses.csv", [])
    assert (miss.get("id"), miss.number("confidence")) == ("N3", 0.3)
    for file in out.iterdir():
        text = file.read_text(encoding="utf-8")
        assert not any(detail in text for detail in ("Doe-", "2024-03-17", str(out.parent)))


def test_the_export_is_a_cohort_and_a_reference(audited, tmp_path):
    export = audited[0].with_name("export")
    nodules = [load_nodule(row) for row in read_cohort(export / "cohort.csv", ["patient", "label"])]
    assert len(nodules) == 4
    assert all(nodule.volume.voxels.max() > 0 and not nodule.mask.is_empty for nodule in nodules)
    files = {"reference": "annotations", "excluded": "annotations_excluded", "scans": "seriesuids"}
    options = [f"--{option}={export / name}.csv" for option, name in files.items()]
    assert main(["froc", str(export / "marks.csv"), *options, "--out", str(tmp_path)]) == 0
    scores = [row.number("probability") for row in read_table(tmp_path / "froc_nodules.csv", [])]
    assert sorted(scores) == [0.3, 0.8, 0.9, 0.9]


def test_a_damaged_result_is_named_and_the_rest_count(results, tmp_path, capsys):
    shutil.copytree(results / "Doe-2", tmp_path / "in" / "good")
    (tmp_path / "in" / "bad").mkdir()
    (tmp_path / "in" / "bad" / "findings.json").write_text("{")
    assert main(["audit", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 1
    assert "bad" in capsys.readouterr().err
    assert json.loads((tmp_path / "out" / "audit.json").read_text())["rejected"] == 2


def test_unread_exams_and_a_result_as_the_output_are_refused(results, tmp_path, capsys):
    assert main(["audit", str(results / "Doe-4"), "--out", str(tmp_path / "out")]) == 2
    assert "no reviewed result whose lungs were read" in capsys.readouterr().err
    assert main(["audit", str(results), "--out", str(results / "Doe-5")]) == 2
    assert (results / "Doe-5" / "findings.json").exists()


def test_an_audit_needs_no_training_library():
    code = "import sys, LungCADLib.studies.audit.run, LungCADLib.studies.audit.export\n"
    code += "assert not {'matplotlib', 'sklearn', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_intervals_are_the_exact_ones():
    assert share("x", 24, 24) == pytest.approx({"x": 1, "x_low": 0.025 ** (1 / 24), "x_high": 1})
    assert list(rate("x", 10, 2).values()) == pytest.approx([5, 4.795 / 2, 18.39 / 2], abs=1e-3)
    assert list(rate("x", 0, 1).values()) == pytest.approx([0, 0, 3.689], abs=1e-3)


@given(st.lists(st.integers(1, 9999)), st.integers(0, 12))
def test_the_threshold_is_the_lowest_that_keeps_to_a_rate(scores, allowed):
    marks = tuple(Mark("a", (0, 0, 0), score / 1e4) for score in sorted(scores, reverse=True))
    froc = Froc(("a", "b", "c"), (), marks)
    threshold = froc.threshold_for(allowed / 3)
    assert froc.at_threshold(threshold)[1] <= allowed / 3
    assert threshold == 1e-4 or froc.at_threshold(round(threshold - 1e-4, 4))[1] > allowed / 3
