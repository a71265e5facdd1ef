"""The self-tests. Each starts the real application, in which a scenario drives the widgets."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import read_table

DRIVER = Path(__file__).with_name("driver.py")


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


def test_a_whole_read_of_a_real_scan(play, assembled_data):
    play("read", assembled_data / "scans" / "LIDC-IDRI-0003")


def test_the_tutorial_from_the_unpacked_archive(play, unpacked_archive):
    play("tutorial", modules=unpacked_archive)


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
