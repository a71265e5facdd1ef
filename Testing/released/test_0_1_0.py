"""What users stored with version 0.1.0 opens whole. That version wrote the archive beside this."""

import math
import shutil

import pytest

import LungCADLib as lungcad
from LungCADLib.cli.main import main
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.manifest import is_whole
from LungCADLib.tables import read_table
from LungCADLib.workflows.batch.running import Options, run_batch
from LungCADLib.workflows.batch.worklist import read_worklist
from LungCADLib.workflows.job import Request
from released.archives import kept_of, unpacked, written


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpacked("0.1.0", tmp_path_factory.mktemp("released"))


def assert_is_the_review(analysis, stored):
    before = written(stored / "reviewed" / "findings.json")
    assert kept_of(analysis.findings.model_dump(mode="json"), before) == before
    for nodule in analysis.findings.every_nodule:
        assert analysis.masks[nodule.id].volume_mm3 == pytest.approx(nodule.volume_mm3, abs=0.1)
    assert set(analysis.lungs) == {"right", "left"}
    assert set(analysis.prior.masks) == {nodule["id"] for nodule in before["prior"]["nodules"]}
    assert analysis.prior.volume.voxels.min() < -800


def test_a_reviewed_result_with_a_prior_opens_and_its_review_goes_on(stored, tmp_path):
    folder = shutil.copytree(stored / "reviewed", tmp_path / "reviewed")
    result = lungcad.load(folder, stored / "archive" / "now")
    assert_is_the_review(result.analysis, stored)
    assert main(["analyze", str(stored / "archive" / "now"), "--out", str(folder)]) == 2

    result.review().decide("N3", state="accepted")
    findings = lungcad.load(result.save(folder)).findings
    first = findings.nodule("N1")
    assert (first.name, first.long_axis_mm, first.decision.spiculated) == ("Félix 肺", 12.5, True)
    assert [nodule.id for nodule in findings.rejected] == ["N2"]
    assert (findings.patient.age_years, findings.prior.interval_days) == (67, 366)


def test_a_result_serves_as_the_prior_of_the_same_patient(stored):
    prior = lungcad.load(stored / "reviewed")
    assert read_scan(stored / "archive/now").series.patient_key == prior.findings.scan.patient_key
    point = prior.findings.nodule("N3").center_lps_mm
    result = lungcad.analyze(stored / "archive/now", at=point, prior=prior, interval_days=90)
    assert "N3" in {nodule.prior_id for nodule in result.findings.nodules}


def test_a_scene_opens_with_its_review(stored, tmp_path):
    pytest.importorskip("slicer", reason="slicer-core is not installed")
    from LungCADLib.scene.review import ReviewLogic
    from scene_files import open_bundle

    scene = open_bundle(stored / "scene.mrb", tmp_path)
    (volume,) = [
        node
        for node in scene.GetNodesByClass("vtkMRMLScalarVolumeNode")
        if node.GetName().startswith("scan-") and "prior" not in node.GetName().lower()
    ]
    review = ReviewLogic(scene, volume)
    assert_is_the_review(review.analysis, stored)
    assert review.decide("N2", state="accepted").nodule("N1").name == "Félix 肺"


def test_a_batch_is_listed_and_taken_up_again(stored, tmp_path):
    out = shutil.copytree(stored / "batch", tmp_path / "batch")
    before = [row.get("folder") for row in read_table(out / "summary.csv", [])]
    cases = read_worklist(out)
    assert {(case.name, case.state) for case in cases} == {("before", "unread"), ("now", "unread")}
    assert all(is_whole(out / folder) for folder in before)
    point = written(stored / "reviewed" / "findings.json")["nodules"][2]["center_lps_mm"]
    request = Request(scan=stored / "archive", out=out, points_lps_mm=[point])
    assert run_batch(request, Options(workers=1)).failed == 0
    rows = read_table(out / "summary.csv", [])
    assert [row.get("folder") for row in rows] == before
    assert rows[1].get("prior") == before[0]
    assert not list(out.glob("*edited*"))


@pytest.mark.parametrize("name", ["radiomics", "traits"])
def test_a_study_file_keeps_its_settings(stored, name):
    from LungCADLib.studies.classification.settings import Study
    from LungCADLib.studies.study_file import read_study_file, validated

    path = stored / "studies" / f"{name}.toml"
    study = validated(Study, read_study_file(path), path)
    assert study.folds == 2
    assert {"radiomics": "lda", "traits": "traits-ensemble"}[name] in study.models


@pytest.mark.parametrize("name", ["radiomics", "traits", "network"])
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
    point = written(stored / "reviewed" / "findings.json")["nodules"][2]["center_lps_mm"]
    result = lungcad.analyze(stored / "archive/now", at=point, outliner=stored / "models/outliner")
    assert result.findings.nodules[0].volume_mm3 == pytest.approx(before["volume_mm3"], rel=0.02)


@pytest.mark.parametrize(("name", "classifier"), [("cascade", "network"), ("forest", "forest")])
def test_a_detector_marks_what_it_did(stored, name, classifier):
    before = written(stored / "gave" / f"{name}.json")
    options = {"detector": stored / "models/detector", "classifier": classifier}
    marks = lungcad.analyze(stored / "archive/now", threshold=1, **options).findings.weak_marks
    # The candidates depend on the lungs, which are not the model's, so not every mark must stay.
    kept = [
        any(
            math.dist(mark.center_lps_mm, was["center_lps_mm"]) < 2
            and abs(mark.confidence - was["confidence"]) < 0.02
            for mark in marks
        )
        for was in before["weak_marks"][:20]
    ]
    assert sum(kept) >= 14
