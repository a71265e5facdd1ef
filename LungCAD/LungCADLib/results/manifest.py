"""The one guard on result folders: an untouched result may be replaced, but nobody's work."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.files import is_litter, move_patiently, whole_file, whole_folder
from LungCADLib.reports.dicom_files import SENT_FILE
from LungCADLib.results.signed import FINDINGS_FILE as FINDINGS_FILE
from LungCADLib.results.signed import keep_signed_versions, stored_fields

MANIFEST_FILE = ".lungcad.json"


@contextmanager
def result_folder(
    target: Path, overwrite: bool = False, continues: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a folder to fill, which then takes the place of `target`, whole or not at all.

    A saved review is replaced only with `overwrite`, or by its own continuation: `continues` has
    the `revision` of each folder that the new result was opened from or saved as.
    Whatever was signed in `target` is kept in the new folder.
    """
    _check_replaceable(target, overwrite, continues)
    with whole_folder(target) as partial:
        yield partial
        # Someone may have saved there in the meantime.
        _check_replaceable(target, overwrite, continues)
        keep_signed_versions(target, partial)
        if (target / SENT_FILE).exists():
            shutil.copy2(target / SENT_FILE, partial)
        _write_manifest(partial, {path.name: file_digest(path) for path in folder_entries(partial)})


def revision(folder: Path) -> str:
    """A digest that changes whenever the findings in a result folder do."""
    return file_digest(folder / FINDINGS_FILE)


def is_reviewed(folder: Path) -> bool:
    return bool(stored_fields(folder).get("reviewed"))


def is_whole(folder: Path) -> bool:
    """Whether `folder` is a result whose files are all as LungCAD wrote them."""
    return bool(_written(folder)) and not changed_files(folder)


def changed_files(folder: Path) -> set[str]:
    """The names of a result's files that are missing, or that fail their checksums."""
    return _written(folder).keys() - untouched_files(folder)


def untouched_files(folder: Path) -> set[str]:
    """The names of a result's files that are still as LungCAD wrote them."""
    present = {
        name: digest for name, digest in _written(folder).items() if (folder / name).is_file()
    }
    return {name for name, digest in present.items() if file_digest(folder / name) == digest}


def add_to_result(folder: Path, file: Path) -> None:
    """Move a finished file into a result, as one of LungCAD's own."""
    _write_manifest(folder, _written(folder) | {file.name: file_digest(file)})
    move_patiently(file.replace, folder / file.name)


def _written(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST_FILE).read_bytes())["sha256"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _write_manifest(folder: Path, digests: dict[str, str]) -> None:
    with whole_file(folder / MANIFEST_FILE) as partial:
        text = json.dumps({"format": 1, "sha256": digests}, indent=2)
        partial.write_text(text + "\n", encoding="utf-8")


def _check_replaceable(folder: Path, overwrite: bool, continues: Collection[str]) -> None:
    """Refuse a folder with others' files or, unless `overwrite`, with edits or a review."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; the output must be a folder")
    if folder.resolve() == Path.cwd():
        raise InputError("The output folder is replaced whole, so it can't be the current one")
    written = _written(folder)
    for path in folder_entries(folder):
        if (folder / MANIFEST_FILE).exists() and path.is_file() and not path.stat().st_size:
            continue  # A power cut leaves such files, and they hold nobody's work.
        if path.name not in written or not path.is_file():
            raise InputError(
                f"{folder} holds {path.name}, which is not an earlier result; choose a new folder"
            )
        if not overwrite and written[path.name] != file_digest(path):
            raise EditedResultError(f"{path} was changed since it was written")
    if not overwrite and is_reviewed(folder) and revision(folder) not in continues:
        signed = ", which is signed" * bool(stored_fields(folder).get("signed"))
        raise EditedResultError(f"{folder} holds a clinician's review{signed}")


def folder_entries(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    notes = (MANIFEST_FILE, SENT_FILE)
    return [path for path in paths if path.name not in notes and not is_litter(path.name)]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
