from datetime import UTC, datetime

import pytest

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.errors import InputError
from LungCADLib.results.folder import read_findings
from LungCADLib.review.reading import Reading
from LungCADLib.workflows.batch.worklist import by_urgency, next_case, read_worklist


@pytest.fixture
def results(tmp_path):
    scan, masks = drawn_scan()
    unread = drawn_analysis(scan, masks)
    reading = Reading(scan, unread)
    reading.decide("N1", state="accepted")
    reading.decide("N2", state="rejected")
    decided = reading.analysis
    reading.set_facts(lungs_read=True)
    texts = {
        "scan 1": reading.analysis,
        "scan 2": decided,
        "scan 10": unread,
        ".partial-scan 3": unread,
    }
    for name, analysis in (texts | {"scan 4": None}).items():
        (tmp_path / name).mkdir()
        text = analysis.findings.model_dump_json() if analysis else "{"
        (tmp_path / name / "findings.json").write_text(text, encoding="utf-8")
    return tmp_path


def test_a_case_is_done_only_once_the_lungs_were_read_too(results):
    assert [(case.name, case.state, case.nodules) for case in read_worklist(results)] == [
        ("scan 1", "done", 1),
        ("scan 2", "started", 1),
        ("scan 4", "damaged", None),
        ("scan 10", "unread", 2),
    ]


def test_a_read_that_is_being_amended_waits_again(results):
    file = results / "scan 1" / "findings.json"
    signed = read_findings(file.parent).with_signature("A Reader", "", datetime.now(UTC), "")
    file.write_text(signed.opened_for_amending().model_dump_json(), encoding="utf-8")
    assert read_worklist(results)[0].state == "started"


def test_known_cases_are_not_read_again(results):
    *known, last = read_worklist(results)
    assert read_worklist(results, [case.folder for case in known]) == [last]


def test_the_next_case_is_one_that_waits(results):
    done, started, _, unread = cases = read_worklist(results)
    assert next_case(cases, None) == started
    assert next_case(cases, started.folder) == unread
    assert next_case(cases, unread.folder) == started
    assert next_case([done, started], started.folder) is None


def test_a_batchs_cases_have_their_scans_names_and_a_failed_scan_is_listed(results):
    (results / "summary.csv").write_text(
        "scan;status;message;folder\nSmith/CT;ok;;scan 10\nJones/CT;failed;No lungs;\n"
    )
    states = {case.name: case.state for case in read_worklist(results)}
    assert (states["Smith/CT"], states["Jones/CT"]) == ("unread", "failed")


def test_the_most_urgent_case_comes_first(results):
    scan, masks = drawn_scan([((0, 0, 0), 9.0)])
    large = drawn_analysis(scan, masks).findings.model_dump_json()
    (results / "scan 10" / "findings.json").write_text(large, encoding="utf-8")
    names = [case.name for case in by_urgency(read_worklist(results))]
    assert names == ["scan 10", "scan 1", "scan 2", "scan 4"]


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no result"):
        read_worklist(tmp_path)
