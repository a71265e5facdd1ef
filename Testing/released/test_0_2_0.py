"""What users stored with version 0.2.0 opens whole. That version wrote the archive beside this."""

import math
import shutil

import pytest

import LungCADLib as lungcad
from dicom_files import ct_slices, save
from LungCADLib.cli.main import main
from LungCADLib.imaging.patients import patient_keys
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.history import exams_of
from LungCADLib.results.signed import signed_versions
from LungCADLib.tables import read_table
from LungCADLib.workflows.batch.running import Options, run_batch
from LungCADLib.workflows.batch.worklist import by_urgency, read_worklist
from LungCADLib.workflows.job import Request
from released.archives import kept_of, unpacked, written


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpacked("0.2.0", tmp_path_factory.mktemp("released"))


def folders(batch):
    """The signed baseline, its follow-up, and an image file whose patient a list gave."""
    return [batch / row.get("folder") for row in read_table(batch / "summary.csv", [])]


def test_every_result_opens_with_all_its_values_and_outlines(stored):
    for folder in folders(stored / "batch"):
        analysis, before = lungcad.load(folder).analysis, written(folder / "findings.json")
        assert kept_of(analysis.findings.model_dump(mode="json"), before) == before
        for nodule in analysis.findings.every_nodule:
            assert analysis.masks[nodule.id].volume_mm3 == pytest.approx(nodule.volume_mm3, abs=0.1)
        assert analysis.lungs.keys() == {"right", "left"}
        assert bool(analysis.prior) == bool(before["prior"])


def test_a_signed_result_is_amended_and_kept(stored, tmp_path):
    folder = shutil.copytree(folders(stored / "batch")[0], tmp_path / "signed")
    result = lungcad.load(folder, stored / "archive" / "before")
    result.review().amend()
    result.review().decide("N1", spiculated=False)
    result.review().sign("Another Reader", reason="It is smooth")
    signed = lungcad.load(result.save(folder)).findings.signed
    assert (signed.version, signed.predecessor.name) == (2, "A Reader")
    assert len(signed_versions(folder)) == 1


def test_a_review_that_takes_up_a_weak_mark_leaves_the_marks_as_they_were(stored, tmp_path):
    folder = folders(stored / "batch")[2]
    result = lungcad.load(folder, stored / "archive" / "listed.nrrd")
    result.review().ask = lambda doubt: True
    result.review().add_at(result.findings.weak_marks[0].center_lps_mm)
    marks = (result.save(tmp_path / "reviewed") / "marks.csv").read_bytes()
    assert marks == (folder / "marks.csv").read_bytes()


def test_a_scene_opens_with_its_review(stored, tmp_path):
    pytest.importorskip("slicer", reason="slicer-core is not installed")
    from LungCADLib.scene.review import ReviewLogic
    from scene_files import open_bundle

    scene = open_bundle(stored / "scene.mrb", tmp_path)
    review = ReviewLogic(scene, scene.GetFirstNodeByName(folders(stored / "batch")[1].name))
    before = written(stored / "gave" / "scene.json")
    assert kept_of(review.analysis.findings.model_dump(mode="json"), before) == before
    assert review.decide("N1", spiculated=True).nodule("N1").long_axis_mm == 22.5


def test_a_patients_results_are_found_however_the_id_is_spelled_now(stored):
    for spelling in ("0012345", "12345"):
        exams = exams_of(stored / "batch", patient_keys(spelling, "19500102"))
        assert {exam.folder for exam in exams} == set(folders(stored / "batch")[:2])
    assert not exams_of(stored / "batch", patient_keys("12345", "19610203"))


def test_a_batch_goes_on_with_its_signed_result_and_its_lists_patients(stored, tmp_path):
    out = shutil.copytree(stored / "batch", tmp_path / "batch")
    signed, follow_up, listed = folders(out)
    assert {case.state for case in read_worklist(out)} == {"signed", "unread"}
    assert by_urgency(read_worklist(out))[0].urgency[0] > 0
    report, scans = (signed / "report.txt").read_bytes(), stored / "archive"
    save(ct_slices(read_scan(scans / "now").volume, PatientID="p1"), tmp_path / "archive" / "new")
    for name in ("before", "now"):
        shutil.copytree(scans / name, tmp_path / "archive" / name, copy_function=shutil.copy)
    (tmp_path / "list.csv").write_text("scan\narchive/before\narchive/now\narchive/new\n")

    point = written(signed / "findings.json")["nodules"][0]["center_lps_mm"]
    request = Request(scan=tmp_path / "list.csv", out=out, points_lps_mm=[point])
    assert run_batch(request, Options(workers=1)).failed == 0
    rows = read_table(out / "summary.csv", [])
    assert [row.get("prior") for row in rows] == ["", signed.name, listed.name]
    assert (signed / "report.txt").read_bytes() == report
    assert lungcad.load(follow_up).findings.nodule("N1").change == "stable"


def test_every_study_file_is_still_valid(stored):
    from LungCADLib.studies.classification.settings import Study as Classification
    from LungCADLib.studies.detection.settings import Study as Detection
    from LungCADLib.studies.study_file import read_study_file, validated

    paths = sorted((stored / "studies").glob("*.toml"))
    assert len(paths) == 12
    for path in paths:
        given = read_study_file(path)
        kind = Detection if given["kind"] == "detection" else Classification
        assert validated(kind, given, path).kind == given["kind"]


@pytest.mark.parametrize("name", ["radiomics", "traits"])
def test_a_suspicion_model_scores_as_it_did(stored, name, tmp_path):
    options = [f"--model={stored / 'models' / name}", f"--out={tmp_path / 's.csv'}", "--workers=1"]
    assert main(["predict", str(stored / "cohort" / "cohort.csv"), *options]) == 0
    now, before = (
        [row.number("suspicion") for row in read_table(path, [])]
        for path in (tmp_path / "s.csv", stored / "gave" / f"{name}.csv")
    )
    assert now == pytest.approx(before, abs=1e-4)


def test_an_outliner_outlines_as_it_did(stored):
    (before,) = written(stored / "gave" / "outliner.json")["nodules"]
    point = written(stored / "gave" / "scene.json")["nodules"][0]["center_lps_mm"]
    result = lungcad.analyze(stored / "archive/now", at=point, outliner=stored / "models/outliner")
    assert result.findings.nodules[0].volume_mm3 == pytest.approx(before["volume_mm3"], rel=0.02)


def test_a_detector_marks_what_it_did(stored):
    before = written(stored / "gave" / "detector.json")["weak_marks"][:10]
    result = lungcad.analyze(
        stored / "archive/now",
        threshold=1,
        detector=stored / "models/detector",
        chest_model=stored / "models/chest",
    )
    kept = [
        any(
            math.dist(mark.center_lps_mm, was["center_lps_mm"]) < 4
            and mark.confidence == pytest.approx(was["confidence"], rel=0.5)
            for mark in result.findings.weak_marks
        )
        for was in before
    ]
    assert sum(kept) >= 9
