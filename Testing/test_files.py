import subprocess
import sys

import pytest

from LungCADLib import files
from LungCADLib.errors import InputError
from LungCADLib.results.manifest import result_folder


def write(folder, text, overwrite=False):
    with result_folder(folder, overwrite) as partial:
        (partial / "result.txt").write_text(text)


def test_an_untouched_result_is_replaced(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / ".DS_Store").touch()
    write(tmp_path / "out", "second")
    assert (tmp_path / "out" / "result.txt").read_text() == "second"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_an_interrupted_run_leaves_the_earlier_result_and_nothing_else(tmp_path):
    def interrupted():
        with result_folder(tmp_path / "out") as partial:
            (partial / "result.txt").write_text("half")
            raise KeyboardInterrupt

    write(tmp_path / "out", "first")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (tmp_path / "out" / "result.txt").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_an_edited_result_is_replaced_only_on_request(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / "result.txt").write_text("corrected")
    with pytest.raises(InputError, match="was changed"):
        write(tmp_path / "out", "second")
    write(tmp_path / "out", "second", overwrite=True)
    assert (tmp_path / "out" / "result.txt").read_text() == "second"


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.txt"):
        write(tmp_path, "result", overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("renames", [0, 1, 2, 3])
def test_a_kill_between_any_two_steps_is_mended_by_the_next_run(tmp_path, renames):
    write(tmp_path / "out", "first")
    script = f"""
import os, pathlib
from LungCADLib.files import whole_folder
left, rename = {renames}, pathlib.Path.rename
def counted(path, target):
    global left
    if left:
        rename(path, target)
    left -= 1
    if left <= 0:
        os._exit(9)
pathlib.Path.rename = counted
with whole_folder(pathlib.Path("out")) as folder:
    (folder / "result.txt").write_text("second")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    files.recover_folders(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out" / "result.txt").read_text() == ("first" if renames < 2 else "second")


def test_a_run_that_is_alive_keeps_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_WAIT_SECONDS", 0)
    with result_folder(tmp_path / "out") as partial:
        (partial / "result.txt").write_text("first")
        files.recover_folders(tmp_path)
        with pytest.raises(InputError, match="Another run"):
            write(tmp_path / "out", "second")
    assert (tmp_path / "out" / "result.txt").read_text() == "first"
