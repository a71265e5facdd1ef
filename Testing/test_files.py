import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from LungCADLib import files
from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.results.manifest import result_folder, revision


def write(folder, text, overwrite=False):
    with result_folder(folder, overwrite) as partial:
        (partial / "result.txt").write_text(text)


def test_an_untouched_result_is_replaced(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / ".DS_Store").touch()
    (tmp_path / "out" / "._result.txt").touch()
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


def test_a_saved_review_is_replaced_only_by_its_continuation_or_on_request(tmp_path):
    def save(category, reviewed=True, **options):
        with result_folder(out, **options) as folder:
            findings = {"reviewed": reviewed, "lung_rads": category}
            (folder / "findings.json").write_text(json.dumps(findings))
        return revision(out)

    out = tmp_path / "out"
    save("4A", reviewed=False)
    first = save("3")
    with pytest.raises(EditedResultError, match="review"):
        save("4A", reviewed=False)
    second = save("2", continues=[first])
    with pytest.raises(EditedResultError, match="review"):  # A second reader, from the first.
        save("4B", continues=[first])
    assert revision(out) == second
    assert save("4A", reviewed=False, overwrite=True) != second


@pytest.fixture
def refusals(monkeypatch):
    """Each True in the list refuses one rename of a folder, as Windows does while it is read."""
    rename, refusals = Path.rename, []

    def refusing(path, target):
        if refusals and refusals.pop(0):
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refusing)
    return refusals


def test_a_refused_rename_is_tried_again(tmp_path, refusals):
    write(tmp_path / "out", "first")
    refusals += [True, False, True, True]
    write(tmp_path / "out", "second")
    assert (tmp_path / "out" / "result.txt").read_text() == "second"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("refused", [[True], [False, True]], ids=["old", "new"])
def test_a_result_that_cannot_be_moved_is_kept_beside(tmp_path, refusals, refused, monkeypatch):
    monkeypatch.setattr(files, "RENAME_WAIT_SECONDS", 0)
    write(tmp_path / "out", "first")
    refusals += refused
    with pytest.raises(PermissionError, match=r"kept as .*out\.new-1"):
        write(tmp_path / "out", "second")
    held = {path.name: (path / "result.txt").read_text() for path in tmp_path.iterdir()}
    assert held == {"out": "first", "out.new-1": "second"}


def test_a_read_only_file_blocks_no_later_run(tmp_path):
    for text in ("first", "second", "third"):
        write(tmp_path / "out", text)
        (tmp_path / "out" / "result.txt").chmod(stat.S_IREAD)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_file_that_cannot_be_removed_blocks_no_later_run(tmp_path, monkeypatch):
    monkeypatch.setattr(files.shutil, "rmtree", lambda *_, **__: None)
    for text in ("first", "second", "third"):
        write(tmp_path / "out", text)
    assert (tmp_path / "out" / "result.txt").read_text() == "third"


def test_a_folders_files_are_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    def note(descriptor):
        forced.append((os.fstat(descriptor).st_ino, (tmp_path / "result").exists()))

    forced = []
    monkeypatch.setattr(os, "fsync", note)
    with files.whole_folder(tmp_path / "result") as folder:
        (folder / "report").write_text("All of it")
    assert ((tmp_path / "result" / "report").stat().st_ino, False) in forced
