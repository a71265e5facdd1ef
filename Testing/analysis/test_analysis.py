import numpy as np
import pytest

from LungCADLib.analysis.pipeline import Settings, analyze
from LungCADLib.detection.marks import Mark
from LungCADLib.detection.outlines import outline_marks
from LungCADLib.findings.caveats import NO_MARKS
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.imaging.phantom import WALL_MASS, NoduleSpec, chest_phantom
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.luna16 import read_annotations
from LungCADLib.tables import read_table


def found_at(findings, center_lps_mm, diameter_mm):
    near = [
        nodule
        for nodule in findings.nodules
        if np.linalg.norm(np.subtract(nodule.center_lps_mm, center_lps_mm)) < diameter_mm / 2
    ]
    assert len(near) == 1
    return near[0]


def analyze_phantom(nodules):
    phantom = chest_phantom(seed=1, nodules=nodules, spacing_mm=(2, 1, 1))
    return phantom, analyze(Scan(phantom.volume, "phantom", 2)).findings


def test_each_kind_of_nodule_is_found_and_measured(phantom, phantom_analysis):
    findings = phantom_analysis.findings
    for truth in phantom.nodules:
        nodule = found_at(findings, truth.center_lps_mm, truth.diameter_mm)
        diameter_mm = ball_diameter_mm(truth.mask.volume_mm3)
        assert nodule.equivalent_diameter_mm == pytest.approx(diameter_mm, abs=1.2)
        assert nodule.density == truth.density
        assert nodule.side == ("left" if truth.center_lps_mm[0] > 0 else "right")
    assert len(findings.nodules) <= len(phantom.nodules) + 2
    assert all(mark.confidence < findings.operating_point for mark in findings.weak_marks)


def test_the_forest_alone_finds_the_free_solid_nodule(phantom, phantom_scan):
    findings = analyze(phantom_scan, Settings(classifier="forest")).findings
    truth = phantom.nodules[0]
    assert found_at(findings, truth.center_lps_mm, truth.diameter_mm).density == "solid"
    assert findings.versions["classifier"] == "forest"


def test_masses_against_the_wall_and_the_mediastinum_are_found_whole():
    phantom, findings = analyze_phantom(
        [WALL_MASS, NoduleSpec((45, 10, 55), 45, attachment="wall")]
    )
    for mass in phantom.nodules:
        nodule = found_at(findings, mass.center_lps_mm, mass.diameter_mm)
        assert nodule.volume_mm3 > 0.6 * mass.mask.volume_mm3


def test_no_marks_is_never_said_without_a_warning(phantom_scan):
    findings = analyze(phantom_scan, Settings(threshold=1)).findings
    assert not findings.nodules
    assert NO_MARKS in findings.warnings
    assert findings.weak_marks


def test_lungs_that_a_narrow_field_cuts_at_the_sides_get_no_routine_advice():
    volume = chest_phantom(seed=1, nodules=[], spacing_mm=(2, 1, 1)).volume
    depth, height, width = volume.grid.shape
    narrow = volume.cropped(np.s_[0:depth, 0:height, width // 2 - 90 : width // 2 + 90])
    findings = analyze(Scan(narrow, "narrow", 2), Settings(threshold=1)).findings
    assert (findings.scan.whole_lungs, findings.conclusion.likely_lung_rads) == (False, "0")
    assert "cut off at the side" in findings.warnings[0]


def test_two_marks_on_one_nodule_give_one_outline(phantom):
    center = phantom.nodules[2].center_lps_mm
    marks = [Mark(center, 15, 0.9), Mark(center + 3, 6, 0.8), Mark(center - 2, 6, 0.1)]
    outlined, weak = outline_marks(phantom.volume, marks, 0.5, Model("outliner"))
    assert ([mark.confidence for _, mark in outlined], weak) == ([0.9], [])


def test_the_reference_nodules_of_a_real_scan_are_found(shared_data):
    findings = analyze(read_scan(shared_data / "LIDC-IDRI-0003.nrrd")).findings
    reference = read_annotations(shared_data / "luna16" / "annotations.csv")
    reference = [one for one in reference if one.scan.endswith("80003264")]
    assert len(reference) == 3
    for one in reference:
        nodule = found_at(findings, one.center_lps_mm, one.diameter_mm)
        assert nodule.equivalent_diameter_mm == pytest.approx(one.diameter_mm, rel=0.2)


def test_every_real_tumour_is_found_at_half_its_size_or_more(shared_data, assembled_data):
    for row in read_table(shared_data / "masses.csv", ["id"]):
        findings = analyze(read_scan(assembled_data / "masses" / row.text("id"))).findings
        center, size_mm = [row.number(f"{axis}_lps") for axis in "xyz"], row.number("diameter_mm")
        assert found_at(findings, center, size_mm).long_axis_mm >= size_mm / 2, row.text("id")


def test_the_findings_are_the_same_in_one_thread_and_in_two(phantom, phantom_scan, monkeypatch):
    settings = Settings(points_lps_mm=[tuple(truth.center_lps_mm) for truth in phantom.nodules])
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(analyze(phantom_scan, settings).findings.model_dump(exclude={"seconds"}))
    assert len(results[0]["nodules"]) == len(phantom.nodules)
    assert results[0] == results[1]
