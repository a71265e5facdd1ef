import numpy as np
import pytest

from drawing import ball
from drawn_results import BALLS, GRID, drawn_analysis, drawn_scan
from LungCADLib.errors import InputError
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.geometry.overlay import unite
from LungCADLib.geometry.volume import Mask
from LungCADLib.review.identity import Identity
from LungCADLib.review.numbers import typed_number
from LungCADLib.review.reading import DeclinedError, Reading
from LungCADLib.review.row_texts import axis_ends

UNMARKED = ((18, -6, -12), 4.0)
SCAN, MASKS = drawn_scan([*BALLS, UNMARKED])


@pytest.fixture(scope="module")
def analysis():
    weak = WeakMark(center_lps_mm=UNMARKED[0], diameter_mm=8, confidence=0.2)
    return drawn_analysis(SCAN, MASKS[:2], weak_marks=(weak,))


@pytest.fixture
def asked():
    return []


@pytest.fixture
def reading(analysis, asked):
    """Its reader answers no to each question."""
    return Reading(SCAN, analysis, ask=lambda doubt: asked.append(doubt.text))


def finish(reading):
    for nodule in reading.findings.nodules:
        reading.decide(nodule.id, state="accepted")
    return reading.set_facts(purpose="screening", round="baseline", lungs_read=True)


def test_the_threshold_up_and_back_changes_no_size_and_no_id_and_is_no_review(reading, analysis):
    reading.set_threshold(0.99)
    assert reading.set_threshold(0.5).nodules == analysis.findings.nodules
    lowered = reading.set_threshold(0.1)
    reading.set_threshold(0.99)
    assert reading.set_threshold(0.1) == lowered
    assert not lowered.reviewed


def test_a_hidden_mark_keeps_its_id_from_a_nodule_that_is_added(reading):
    reading.set_threshold(0.85)
    assert reading.add_at(UNMARKED[0]) == "N3"
    assert [nodule.id for nodule in reading.set_threshold(0.1).nodules] == ["N1", "N2", "N3"]


def test_a_mark_that_the_threshold_hides_keeps_the_exam_from_being_final(reading):
    reading.decide("N2", state="accepted")
    reading.set_threshold(0.99)
    findings = finish(reading)
    assert findings.is_provisional
    assert "hidden by the threshold" in findings.conclusion.headline
    with pytest.raises(InputError, match="hidden"):
        reading.sign("A Reader")


@pytest.mark.parametrize(
    ("slip", "question"),
    [
        (lambda reading: reading.decide("N1", long_axis_mm=1), "would be 1.0 mm"),
        (lambda reading: reading.decide("N2", long_axis_mm=68), "would be 68.0 mm"),
        (lambda reading: reading.edit({"N1": unite([MASKS[0], MASKS[2]])}), "separate piece"),
        (lambda reading: reading.edit({"N1": ball(BALLS[0][0], 1.5, GRID)}), "takes N1 from"),
        (lambda reading: reading.add_drawn(ball((0, -23, 0), 1.5, GRID)), "little lung around"),
    ],
)
def test_a_slip_is_questioned_and_changes_nothing(reading, analysis, asked, slip, question):
    with pytest.raises(DeclinedError):
        slip(reading)
    assert question in asked[0]
    assert (reading.analysis, reading.to_undo) == (analysis, "")


def test_ordinary_corrections_are_not_questioned(reading, asked):
    reading.decide("N1", long_axis_mm=11.5, short_axis_mm=9)
    reading.edit({"N2": ball(BALLS[1][0], 4.5, GRID)})
    reading.resize(reading.add_at(UNMARKED[0]), 1)
    assert asked == []


def test_an_outline_that_outgrows_its_typed_axis_is_questioned(reading, asked):
    reading.decide("N1", long_axis_mm=reading.findings.nodule("N1").long_axis_mm - 1.5)
    with pytest.raises(DeclinedError):
        reading.edit({"N1": ball(BALLS[0][0], BALLS[0][1] + 2, GRID)})
    assert "as set by hand" in asked[0]


def test_a_scripts_click_outside_the_lungs_is_refused(analysis):
    lung = analysis.lungs["right"]
    half = lung.voxels & (lung.grid.to_lps(np.indices(lung.grid.shape).T).T[0] < 0)
    beside = type(analysis)(analysis.findings, analysis.masks, {"right": Mask(half, lung.grid)})
    with pytest.raises(DeclinedError, match="outside the lungs"):
        Reading(SCAN, beside).add_at(UNMARKED[0])
    assert Reading(SCAN, beside, ask=lambda _: True).add_at(UNMARKED[0]) == "N3"


def test_an_outline_grows_and_shrinks_by_a_pixel_all_round(reading, analysis):
    before_mm = analysis.findings.nodule("N1").long_axis_mm
    assert reading.resize("N1", 1).nodule("N1").long_axis_mm - before_mm == pytest.approx(1.5, 0.3)
    assert reading.resize("N1", -1).nodule("N1").long_axis_mm == pytest.approx(before_mm, abs=0.4)
    with pytest.raises(InputError, match="smaller"):
        reading.resize("N2", -6)


def test_the_drawn_axes_have_the_lengths_that_count(reading):
    nodule = reading.decide("N1", long_axis_mm=12).nodule("N1")
    lengths_mm = [np.linalg.norm(ends[1] - ends[0]) for ends in axis_ends(nodule).values()]
    assert lengths_mm == pytest.approx([12, nodule.short_axis_mm], abs=0.1)


def test_facts_are_named_as_for_an_analysis(reading):
    findings = reading.set_facts(age=60, exam="incidental")
    assert (findings.patient.age_years, findings.exam.purpose) == (60, "incidental")
    assert reading.set_facts(age_years=None, sex="male").patient.age_years is None
    with pytest.raises(InputError, match="`age` must be at most 120, not 600"):
        reading.set_facts(age=600)
    with pytest.raises(InputError, match="`threshold` is not a fact"):
        reading.set_facts(threshold=0.2)


def test_only_a_complete_read_is_signed(reading):
    with pytest.raises(InputError, match="Accept or reject N1, N2"):
        reading.sign("A Reader")
    finish(reading)
    assert reading.sign(" A  Reader ").signed.name == "A Reader"


def test_a_sites_defaults_never_overrule_an_exam_and_are_no_review(reading):
    assumed = reading.assume(purpose="incidental", guideline=None)
    assert (assumed.exam.purpose, assumed.reviewed, reading.to_undo) == ("incidental", False, "")
    assert reading.assume(purpose="screening").exam.purpose == "incidental"


@pytest.mark.parametrize("text", ["12.5", "12,5", " 12.5 mm", "12.50MM"])
def test_a_number_is_read_as_people_type_it(text):
    assert typed_number(text, "mm") == 12.5


@pytest.mark.parametrize("text", ["1.2 cm", "12 x 9", "-3", "1,095", "twelve"])
def test_what_is_not_plainly_a_number_is_refused(text):
    with pytest.raises(InputError, match="not a number of mm"):
        typed_number(text, "mm")


def test_an_earlier_exam_is_one_of_the_same_patient_on_an_earlier_day():
    def exam(patient_id="a1", born="19500102", date="20230101"):
        return Identity.from_dicom("Doe^Jane^^", patient_id, born, "F", date, "1.2")

    today = exam("A1", date="20240305")
    assert today.banner == "Doe, Jane (A1) · born 1950-01-02 · F · CT of 2024-03-05"
    assert exam().is_earlier_exam_of(today)
    for other in (exam("B2"), exam(born="19600102"), exam(date="20240305"), exam(date="")):
        assert not other.is_earlier_exam_of(today)
