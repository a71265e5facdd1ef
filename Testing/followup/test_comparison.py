import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import slicer

import LungCADLib as lungcad
from drawing import ball
from drawn_results import drawn_scan
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.findings.stored_ct import read_ct, write_ct
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.phantom import NoduleSpec, chest_phantom
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.results.folder import read_analysis, read_earlier, read_findings
from LungCADLib.review.reassessing import Reassessor
from LungCADLib.scene import nodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.job import Request, run_request
from scene_files import open_bundle

SPACING_MM, SHIFT_MM = (2, 1.2, 1.2), np.array([14, -9, 120])
# Each nodule's place, and its diameter before and now.
COURSES = {
    "stable": ((-78, -10, 62), 10, 10),
    "growing": ((74, 10, 66), 8, 11),
    "missed": ((-85, 45, -35), 9, 9),
    "gone": ((90, 30, -30), 9, 0),
    "new": ((-85, -25, 5), 0, 7),
}


def visit(number, seed=0):
    """The CT, and each nodule's centre."""
    specs = {
        name: NoduleSpec(course[0], course[number])
        for name, course in COURSES.items()
        if course[number]
    }
    phantom = chest_phantom(seed, list(specs.values()), SPACING_MM, noise_hu=10 + 10 * number)
    return phantom.volume, dict(
        zip(specs, (nodule.center_lps_mm for nodule in phantom.nodules), strict=True)
    )


def at(centers, names, shift_mm=0):
    return ["--at={},{},{}".format(*centers[name] + shift_mm) for name in names]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the results `before`, whose scan is gone, and `now`."""
    folder, (before, was), (now, centers) = tmp_path_factory.mktemp("visits"), visit(1), visit(2)
    write_volume(before, folder / "before.nii")
    moved = replace(now.grid, origin_lps_mm=now.grid.origin_lps_mm + SHIFT_MM)
    write_volume(Volume(now.voxels, moved), folder / "now.nii")
    first = ["analyze", str(folder / "before.nii"), "--out", str(folder / "before")]
    assert main([*first, *at(was, ["gone", "growing", "stable"])]) == 0
    (folder / "before.nii").unlink()
    second = ["analyze", str(folder / "now.nii"), "--out", str(folder / "now")]
    second += ["--prior", str(folder / "before"), "--interval-days", "200"]
    assert main([*second, *at(centers, ["stable", "growing", "missed", "new"], SHIFT_MM)]) == 0
    return folder


def test_each_course_is_told(folder):
    findings = read_findings(folder / "now")
    assert [(n.id, n.change, n.prior_id, n.lung_rads) for n in findings.nodules] == [
        ("N2", "growing", "N2", "4B"),
        ("N3", "stable", "N3", "3"),
        ("N4", "stable", "U1", "4A"),
        ("N5", "new", None, "4A"),
    ]
    assert [n.doubling_days for n in findings.nodules] == [pytest.approx(145, rel=0.3), *[None] * 3]
    assert [len(nodule.timeline) for nodule in findings.nodules] == [2, 2, 2, 1]
    before = read_findings(folder / "before")
    assert findings.nodule("N3").tracking_uid == before.nodule("N3").tracking_uid
    assert len({nodule.tracking_uid for nodule in findings.nodules}) == 4
    for id, mask in read_analysis(folder / "now").masks.items():
        assert mask.covers(np.array(findings.nodule(id).center_lps_mm))
    assert findings.prior.not_found == ("N1",)
    assert "N1" in findings.assumptions[-1]
    page = (folder / "now" / "report.html").read_text(encoding="utf-8")
    assert page.count("image/svg+xml") == 3  # A chart for each nodule that was seen before.


def test_a_prior_nodule_that_a_search_missed_is_measured_at_its_place(folder):
    analysis = read_analysis(folder / "now").updated(operating_point=0.5)
    analysis = analysis.with_nodules(
        [nodule for nodule in analysis.findings.nodules if nodule.id != "N2"]
    )
    review = Reassessor(read_scan(folder / "now.nii"), Models(Settings(), search=False))
    findings = review.finish(review.follow(analysis)).findings
    followed = findings.nodule("N2")
    assert (followed.origin, followed.prior_id, followed.change) == ("followed", "N2", "growing")
    assert findings.prior.not_found == ("N1",)


def test_matches_are_corrected_in_the_scene_and_saved_with_it(folder, tmp_path):
    logic = ReviewLogic.open_folder(slicer.vtkMRMLScene(), folder / "now")
    assert logic.set_match("N2", "N1").prior.not_found == ("N2",)
    assert logic.set_match("N2", None).nodule("N2").change == "new"
    logic.set_match("N5", None)
    logic.settle("N1")
    findings = logic.settle("N2")
    assert not any("not found" in line or "as new" in line for line in findings.assumptions)
    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))

    scene = open_bundle(tmp_path / "scene.mrb", tmp_path / "cache")
    logic = ReviewLogic(scene, scene.GetFirstNodeByName("now"))
    assert logic.update() == findings
    prior = logic.results.prior_segmentation
    nodes.set_segment(
        prior,
        ball(
            findings.prior.nodule("N3").center_lps_mm,
            3,
            nodes.grid_from_node(logic.results.prior_volume),
        ),
        "N3",
    )
    assert logic.export(tmp_path / "out").nodule("N3").change == "growing"
    scene.RemoveNode(logic.results.prior_volume)
    without_images = ReviewLogic(scene, logic.volume).export(tmp_path / "out")
    assert without_images.nodule("N3").change == "growing"


def test_another_persons_lungs_are_refused_though_no_file_says_so(folder, tmp_path):
    request = Request(
        scan="other",
        out=tmp_path / "out",
        points_lps_mm=[COURSES["stable"][0]],
        prior=folder / "before",
        interval_days=200,
    )
    with pytest.raises(InputError, match="do not line up"):
        run_request(request, scan=Scan(visit(2, seed=1)[0], "other", 2))
    assert not (tmp_path / "out").exists()


@pytest.fixture
def dated(folder, tmp_path):
    """Reads the prior, as if it were DICOM, for a scan with these facts."""
    shutil.copytree(folder / "before", tmp_path / "prior")
    findings = read_findings(tmp_path / "prior")
    facts = findings.scan.model_copy(update={"study_date": date(2024, 3, 5), "patient_key": "a"})
    text = findings.model_copy(update={"scan": facts}).model_dump_json()
    (tmp_path / "prior" / "findings.json").write_text(text, encoding="utf-8")

    def read(days=None, trust=False, **changes):
        now = facts.model_copy(update={"study_date": date(2025, 3, 5), "signature": "b"} | changes)
        return read_earlier(tmp_path / "prior", now, interval_days=days, trust=trust).prior

    return read


def test_the_interval_comes_from_the_dates_unless_it_is_given(dated):
    assert (dated().interval_days, dated().warnings) == (365, ())
    assert (dated(100).interval_days, "365 days apart" in dated(100).warnings[0]) == (100, True)
    for unknown in (None, date(2024, 3, 5)):
        assert dated(90, study_date=unknown).warnings == ()
        with pytest.raises(InputError, match="`interval_days`"):
            dated(study_date=unknown)
    with pytest.raises(InputError, match="at least 1 day"):
        dated(0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"patient_key": "b"}, "another patient"), ({"study_date": date(2023, 1, 1)}, "later date")],
)
def test_a_doubtful_prior_is_refused_unless_trusted(dated, changes, words):
    with pytest.raises(InputError, match=words):
        dated(90, **changes)
    assert words in dated(90, trust=True, **changes).warnings[0]


def test_what_cannot_be_a_prior_is_refused(folder, tmp_path, capsys):
    write_volume(drawn_scan()[0].volume, tmp_path / "crop.nrrd")
    crop = ["analyze", str(tmp_path / "crop.nrrd"), "--at=-18,0,-8", "--out"]
    assert main([*crop, str(tmp_path / "crop")]) == 0
    shutil.copytree(folder / "before", tmp_path / "damaged")
    (tmp_path / "damaged" / "chest.zip").write_bytes(b"PK")
    for prior, words in (
        (tmp_path / "crop", "no lungs were found in its scan"),
        (folder / "before", "can't be aligned"),
        (tmp_path / "damaged", "damaged"),
        (tmp_path / "crop.nrrd", "not a result folder"),
        (tmp_path / "out", "its own prior"),
    ):
        assert main([*crop, str(tmp_path / "out"), "--prior", str(prior), "--interval-days=9"]) == 2
        assert words in capsys.readouterr().err


def test_the_stored_ct_keeps_its_place_and_loses_less_than_the_noise(tmp_path):
    volume = drawn_scan()[0].volume
    write_ct(tmp_path / "ct.zip", volume)
    stored = read_ct(tmp_path / "ct.zip")
    error_hu = stored.voxels - volume.voxels
    assert stored.grid.matches(volume.grid)
    assert (abs(error_hu.mean()) < 1, error_hu.std() < 12) == (True, True)


@pytest.mark.parametrize(
    ("name", "prior_name", "visits"),
    [("hidden", "gone", [400, 0]), ("overlooked", "missed", [400, 200, 0])],
)
def test_a_timeline_goes_on_after_an_exam_that_missed_the_nodule(
    name, prior_name, visits, tmp_path
):
    """The second CT does not show the "gone" nodule. It shows the "missed" one, unmarked."""
    (first, centers), (second, _) = visit(1), visit(2)
    points = [tuple(centers["stable"]), tuple(centers[prior_name])]
    before = lungcad.analyze(first.to_sitk(), at=points)
    between = lungcad.analyze(second.to_sitk(), at=points[:1], prior=before, interval_days=200)
    assert between.findings.prior.not_found == ("N2",)
    between.save(tmp_path / "between")

    now = lungcad.analyze(first.to_sitk(), at=points, prior=tmp_path / "between", interval_days=200)
    nodule = now.findings.nodule("N2")
    assert (nodule.change, [past.days_ago for past in nodule.timeline]) == ("stable", visits)
    assert nodule.tracking_uid == before.findings.nodule("N2").tracking_uid
    assert any("check if new: N2" in line for line in now.findings.warnings) == (name == "hidden")
    now.save(tmp_path / "now")
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic.open_folder(
        scene, tmp_path / "now", nodes.node_from_volume(scene, first, "CT")
    )
    assert logic.update().nodule("N2").timeline == nodule.timeline
