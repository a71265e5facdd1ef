"""The self-tests. Each starts the real application, in which a scenario drives the widgets."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from dicom_files import ct_slices, save
from LungCADLib.cli.main import main
from LungCADLib.geometry.overlay import place
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.phantom import DEFAULT_NODULES, NoduleSpec, chest_phantom
from LungCADLib.results.manifest import add_to_result
from LungCADLib.tables import read_table
from pacs.nodes import Archive

DRIVER = Path(__file__).with_name("driver.py")
TEN_PLACES_MM = ((-10, 62), (25, 45), (40, 10), (-15, 25), (45, -30))
MISTAKES = (
    "the_slider_hides_no_mark",
    "another_patient_is_loaded",
    "a_prior_row_is_paired_only_with_what_is_on_screen",
    "the_prior_opens_at_the_same_place",
    "one_undo_covers_every_step",
    "a_slip_in_an_axis_is_questioned",
    "a_click_in_the_wall_and_a_stray_dab_are_questioned",
    "what_is_called_done_is_on_disk",
    "the_list_and_the_views_stay_as_the_reader_left_them",
    "dense_lung_and_a_proposal_are_not_passed_by_habit",
    "doubtful_marks_are_seen_before_one_key_rejects_them",
    "a_grade_can_be_overruled",
    *["keys_that_are_typed_ahead_all_count"] * bool(shutil.which("xdotool")),
)
ROOM = (
    "a_negative_exam_is_signed_and_sent_with_one_key",
    "a_usual_exam_is_signed_and_sent_with_eight_keys",
    "the_read_of_the_lungs_goes_on_where_it_was_left",
    "nothing_covers_the_nodule_in_its_close_up",
    "the_panel_keeps_still",
    "the_window_is_given_back",
    "a_saved_scene_opens_at_its_nodule",
    "a_warning_of_a_lost_nodule_shows_its_place",
    "a_slab_is_as_thick_as_it_says",
)
LAST_WORD = (
    "what_is_rejected_reaches_no_report",
    "a_cancer_beside_dense_lung_is_worked_up",
    "a_signed_case_changes_only_by_an_amendment",
    "what_is_not_sent_stays_in_sight",
    "new_numbers_and_the_priors_series_are_told",
    "a_question_about_an_outline_draws_it",
)
PARTS = {"mistakes": MISTAKES, "room": ROOM, "last_word": LAST_WORD}


@pytest.fixture
def play(run_slicer, source_tree, tmp_path):
    def play(scenario, *arguments, modules=source_tree):
        folder = tmp_path / "Félix 肺"
        folder.mkdir()
        done = run_slicer(modules, DRIVER, scenario, folder, *arguments)
        assert done.returncode == 0, done.stdout
        assert f"Passed: {scenario}" in done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return folder

    return play


@pytest.fixture(scope="module")
def patients(slicer_command, phantom, tmp_path_factory):
    """DICOM series of generated patients, a batch of two, and two single results."""
    folder, other = tmp_path_factory.mktemp("patients"), {"PatientName": "Other^Patient"}
    save(ct_slices(phantom.volume), folder / "scans" / "today")
    save(ct_slices(chest_phantom(1).volume, PatientID="MRN-2", **other), folder / "scans" / "other")
    first, *kept = (spec for spec in DEFAULT_NODULES if spec.attachment != "wall")
    then = chest_phantom(nodules=(replace(first, diameter_mm=6.0), *kept)).volume
    higher = replace(then.grid, origin_lps_mm=np.add(then.grid.origin_lps_mm, (0, 0, 74)))
    save(ct_slices(Volume(then.voxels, higher), StudyDate="20230305"), folder / "earlier")
    ten = [NoduleSpec((x, y, z), 10.0) for x in (-80, 80) for y, z in TEN_PLACES_MM]
    names = {"PatientName": "Phantom^Ten", "PatientID": "MRN-10"}
    save(ct_slices(chest_phantom(nodules=ten).volume, **names), folder / "ten")
    dense = phantom.volume.voxels.copy()
    behind = phantom.volume.grid.to_lps(np.indices(dense.shape).T).T[1] > 65
    dense[phantom.lungs.voxels & behind] = 25
    save_a_days_scans(phantom.volume, dense, folder / "day's scans")
    dense[place(phantom.nodules[0].mask, phantom.volume.grid).voxels] = 900
    write_volume(Volume(dense, phantom.volume.grid), folder / "dense.nrrd")

    for scans, results in (("scans", "results"), ("day's scans", "day")):
        assert main(["batch", str(folder / scans), "--out", str(folder / results)]) == 0
    for scan in (folder / "earlier", folder / "dense.nrrd"):
        assert main(["analyze", str(scan), "--out", str(folder / f"{scan.stem} result")]) == 0
    for findings in folder.glob("results/*/findings.json"):
        (folder / "scene.mrb").write_text("as the script without a window leaves one")
        add_to_result(findings.parent, folder / "scene.mrb")
    return folder


def save_a_days_scans(usual, dense_hu, folder):
    grid = usual.grid
    from_mass_mm = np.linalg.norm(grid.to_lps(np.indices(grid.shape).T) - (-80, 5, 10), axis=-1).T
    cts = {
        "usual": usual,
        "clear": chest_phantom(nodules=()).volume,
        "turned": Volume(dense_hu[::-1].copy(), grid),
        "mass": Volume(np.where(from_mass_mm < 22, np.int16(35), dense_hu), grid),
    }
    for name, ct in cts.items():
        save(ct_slices(ct, PatientID=name, PatientName=f"Phantom^{name.title()}"), folder / name)


@pytest.fixture(scope="module")
def played(run_slicer, source_tree, patients, tmp_path_factory):
    """The parts of a scenario share one start of Slicer."""

    @cache
    def play(scenario):
        name, folder = f"{scenario}:{','.join(PARTS[scenario])}", tmp_path_factory.mktemp(scenario)
        with Archive(callers=["LUNGCAD"]) as pacs:
            address = [pacs.address] * (scenario != "mistakes")
            return run_slicer(source_tree, DRIVER, name, folder, patients, *address).stdout

    return play


@pytest.mark.parametrize(
    ("scenario", "part"), [(scenario, part) for scenario in PARTS for part in PARTS[scenario]]
)
def test_a_readers_steps(played, scenario, part):
    assert f"Passed: {scenario}:{part}" in played(scenario), played(scenario)


def test_ten_marks_are_read_signed_and_sent_once(play, patients):
    with Archive(callers=["LUNGCAD"]) as pacs:
        play("signing", patients, pacs.address)
    # It is sent several times, and a PACS keeps one object for each UID.
    for modality in ("DOC", "SEG", "SR"):
        assert len({dataset.SOPInstanceUID for dataset in pacs.of(modality)}) == 1


def test_a_whole_read_of_a_real_scan(play, assembled_data, tmp_path):
    scan = assembled_data / "scans" / "LIDC-IDRI-0003"
    assert main(["analyze", str(scan), "--out", str(tmp_path / "command")]) == 0
    play("read", scan, tmp_path / "command")


def test_the_tutorial_from_the_unpacked_archive(play, unpacked_archive):
    play("tutorial", modules=unpacked_archive)


def test_the_example_of_the_scripting_page(play):
    play("tutorial:script", DRIVER.parents[2] / "docs" / "scripting.md")


def test_fusion_and_both_effects(play):
    play("fusion")


def test_the_stages_of_detection(play):
    play("stages")


def test_a_search_that_is_stopped_leaves_nothing(play):
    folder = play("stopping")
    # The scenario quits during a search.
    scratch, pid = (folder / "left.txt").read_text(encoding="utf-8").splitlines()
    assert not list(Path(scratch).glob("lungcad-*"))
    with suppress(FileNotFoundError, ProcessLookupError):
        # One that has ended, but that the system has not cleared away, has no command line.
        assert not Path("/proc", pid, "cmdline").read_bytes()


def test_a_worklist(play):
    play("worklist")


@pytest.mark.parametrize("layout", ["source_tree", "unpacked_archive"])
def test_a_folder_of_scans_without_a_window(run_slicer, request, layout, phantom, tmp_path):
    modules, scans, out = request.getfixturevalue(layout), tmp_path / "scans", tmp_path / "out"
    script = modules[0] / "LungCADLib" / "cli" / "slicer_script.py"
    write_volume(phantom.volume, scans / "first.nrrd")
    shutil.copy(scans / "first.nrrd", scans / "second.nrrd")

    done = run_slicer(modules, script, scans, "--out", out, options=["--no-main-window"])
    assert done.returncode == 0, done.stdout
    assert len(list(out.glob("*/scene.mrb"))) == 2
    assert len(read_table(out / "nodules.csv", ["scan"])) >= 2 * len(phantom.nodules)

    (scans / "third.nrrd").write_text("not a scan")
    done = run_slicer(modules, script, scans, "--out", out, options=["--no-main-window"])
    assert done.returncode == 1, done.stdout
    statuses = [row.get("status") for row in read_table(out / "summary.csv", ["status"])]
    assert statuses == ["ok", "ok", "failed"]
