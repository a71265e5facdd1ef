"""`import LungCADLib as lungcad`, as a script or a notebook uses it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from threadpoolctl import threadpool_info, threadpool_limits

import LungCADLib as lungcad
from dicom_files import PATIENT_ID, ct_slices, save
from drawing import ball
from drawn_results import BALLS, GRID, drawn_scan
from LungCADLib.cli.main import main
from LungCADLib.results.folder import read_findings
from LungCADLib.tables import read_table

POINTS = [center for center, _ in BALLS]
CT = drawn_scan()[0].volume.to_sitk()
MASK = ball(*BALLS[0], GRID).to_sitk()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, LungCADLib; print({'numpy', 'pydantic', 'typing'} & set(sys.modules))"
    # Without `site`, the package is found only in the working folder.
    folder = Path(lungcad.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-S", "-c", code], text=True, cwd=folder)
    assert printed.strip() == "set()"


def test_an_image_a_path_and_the_command_agree_and_nothing_is_written(tmp_path):
    result = lungcad.analyze(CT, at=np.array(POINTS), exam="incidental", age=67)
    assert not list(tmp_path.iterdir())
    sitk.WriteImage(CT, "ct.nrrd")
    points = ["--at={},{},{}".format(*point) for point in POINTS]
    assert main(["analyze", "ct.nrrd", "--out=out", "--exam=incidental", "--age=67", *points]) == 0
    from_path = lungcad.analyze("ct.nrrd", at=POINTS, exam="incidental", age=67)
    assert result.findings.nodules == from_path.findings.nodules
    assert result.findings.nodules == read_findings(tmp_path / "out").nodules
    assert result.findings.conclusion.guideline == "Fleischner 2017"


def test_blas_has_one_thread_during_an_analysis_and_the_users_afterwards():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    analyze, during = lungcad.analyze, set()
    with threadpool_limits(2, "blas"):
        before = threads()
        analyze(CT, at=POINTS[0], progress=lambda *_: during.update(threads()))
        assert during <= {1}
        assert threads() == before


def test_a_result_is_saved_and_loaded_whole_with_masks_on_the_scans_grid():
    result = lungcad.analyze(CT, at=POINTS[0])
    result.save("out")
    loaded = lungcad.load(lungcad.load("out").save("copy"))
    assert loaded.findings == result.findings
    for mask in (result.masks["N1"].to_sitk(), loaded.masks["N1"].to_sitk()):
        inside = sitk.GetArrayFromImage(sitk.Mask(CT, mask))[sitk.GetArrayFromImage(mask) > 0]
        assert np.median(inside) == 30
    with pytest.raises(lungcad.InputError, match="`scan`"):
        loaded.review()
    assert lungcad.load("copy", CT).review().findings == result.findings


def test_a_review_is_saved_and_then_guarded():
    sitk.WriteImage(CT, "ct.nrrd")
    lungcad.analyze("ct.nrrd", at=POINTS).save("out")
    result = lungcad.load("out")
    result.review().decide("N1", state="rejected")
    result.save("out")
    result.review().decide("N2", state="accepted")
    result.save("out")
    with pytest.raises(lungcad.InputError, match=r"review.*`overwrite`"):
        lungcad.analyze("ct.nrrd", at=POINTS).save("out")
    assert list(lungcad.load("out").masks) == ["N2"]


def test_an_earlier_result_is_the_prior_in_memory_or_on_disk(phantom):
    ct, point = phantom.volume.to_sitk(), phantom.nodules[0].center_lps_mm
    before = lungcad.analyze(ct, at=point)
    with pytest.raises(lungcad.InputError, match="`interval_days`") as refusal:
        lungcad.analyze(ct, at=point, prior=before.save("before"))
    assert "--" not in str(refusal.value)
    now = lungcad.analyze(ct, at=point, prior=before, interval_days=365)
    assert [nodule.change for nodule in now.findings.nodules] == ["stable"]
    assert "data:image" in lungcad.load("before")._repr_html_()


def test_a_notebook_shows_the_report_without_the_patients_details(tmp_path):
    save(ct_slices(drawn_scan()[0].volume), tmp_path / "ct")
    result = lungcad.analyze("ct", at=POINTS)
    assert "N1" in repr(result)
    assert "data:image" in result._repr_html_()
    assert PATIENT_ID not in result._repr_html_()
    assert PATIENT_ID in (result.save("out") / "report.html").read_text(encoding="utf-8")


def test_features_scores_and_fusion_equal_the_commands(tmp_path):
    other = ball(BALLS[0][0], 6, GRID).to_sitk()
    for name, image in (("ct", CT), ("a", MASK), ("b", other)):
        sitk.WriteImage(image, f"{name}.nrrd")
    (tmp_path / "cohort.csv").write_text("id,image,mask_a,mask_b\n1,ct.nrrd,a.nrrd,b.nrrd\n")
    assert main(["features", "cohort.csv", "--out=features.csv"]) == 0
    assert main(["predict", "cohort.csv", "--out=scores.csv"]) == 0
    assert main(["fuse", "a.nrrd", "b.nrrd", "--out=fused.nrrd"]) == 0

    fused = lungcad.fuse([MASK, "b.nrrd"])
    assert np.array_equal(fused.voxels, sitk.GetArrayFromImage(sitk.ReadImage("fused.nrrd")))
    assert fused.to_sitk().GetOrigin() == pytest.approx(CT.GetOrigin())
    (row,) = read_table(tmp_path / "features.csv", [])
    features = lungcad.features(CT, [MASK, other])
    assert list(features.values()) == [row.number(name) for name in features]
    (row,) = read_table(tmp_path / "scores.csv", [])
    assert lungcad.score("ct.nrrd", fused) == pytest.approx(row.number("suspicion"), abs=1e-6)


def test_a_probability_map_is_cut_at_a_half_and_says_so():
    blurred = sitk.SmoothingRecursiveGaussian(sitk.Cast(MASK, sitk.sitkFloat32), 1)
    with pytest.warns(UserWarning, match="probabilities"):
        volume_mm3 = lungcad.features(CT, blurred, spacing=0)["original_shape_VoxelVolume"]
    assert volume_mm3 == pytest.approx(4 / 3 * np.pi * 5**3, rel=0.15)


def test_an_array_in_any_axis_order_lies_where_it_says():
    voxels = sitk.GetArrayFromImage(CT)
    corner = CT.TransformIndexToPhysicalPoint((0, 0, len(voxels) - 1))
    steps_mm = {"left": 0.8, "back": 0.7, "feet": 1.25}
    turned = lungcad.from_array(voxels[::-1].T, steps_mm, origin_lps_mm=corner)
    assert np.array_equal(
        sitk.GetArrayFromImage(sitk.Resample(turned, CT, sitk.Transform(), 1)), voxels
    )
    assert lungcad.from_array(voxels > 0, like=CT).GetOrigin() == CT.GetOrigin()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lungcad.analyze(np.zeros((9, 9, 9))), "`scan`.*from_array"),
        (lambda: lungcad.features(CT, None), "`mask` must be a path"),
        (lambda: lungcad.features(CT, MASK, bins=3), "bins"),
        (lambda: lungcad.analyze(CT, treshold=0.5), "`treshold` is not a known name"),
        (lambda: lungcad.analyze(CT, series=2), "`series` is for DICOM"),
        (lambda: lungcad.analyze(CT, at=(1, 2)), "`at` must be a list"),
        (lambda: lungcad.load("absent"), "absent"),
        (lambda: lungcad.from_array(np.zeros((2, 3, 4))), "`steps_mm` or `like`"),
        (lambda: lungcad.from_array(np.zeros((2, 3, 4)), (1, 1, 1)), "toward 'head'"),
        (lambda: lungcad.from_array(np.zeros((90, 70, 40)), like=CT), "shape"),
    ],
)
def test_an_error_names_the_argument(call, words):
    with pytest.raises(lungcad.InputError, match=words):
        call()
