"""Telling an untouched result, which may be replaced, from a folder with someone's work in it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.files import whole_file, whole_folder

MANIFEST_FILE = ".lungcad.json"
# File managers leave these in any folder that was looked at.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def result_folder(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a folder to fill, which then takes the place of `target`, whole or not at all."""
    _check_replaceable(target, overwrite)
    with whole_folder(target) as partial:
        yield partial
        _write_manifest(partial, {path.name: file_digest(path) for path in folder_entries(partial)})
        _check_replaceable(target, overwrite)  # Someone may have saved there in the meantime.


def is_whole(folder: Path) -> bool:
    """Whether `folder` is a result that still has all its files, edited or not."""
    written = _written(folder)
    return bool(written) and all((folder / name).is_file() for name in written)


def add_to_result(folder: Path, file: Path) -> None:
    """Move a finished file into a result, as one of LungCAD's own."""
    _write_manifest(folder, _written(folder) | {file.name: file_digest(file)})
    file.replace(folder / file.name)


def _written(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST_FILE).read_bytes())["sha256"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _write_manifest(folder: Path, digests: dict[str, str]) -> None:
    with whole_file(folder / MANIFEST_FILE) as partial:
        text = json.dumps({"format": 1, "sha256": digests}, indent=2)
        partial.write_text(text + "\n", encoding="utf-8")


def _check_replaceable(folder: Path, overwrite: bool) -> None:
    """Refuse a folder with files that LungCAD did not write or, unless `overwrite`, edited ones."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; the output must be a folder")
    if folder.resolve() == Path.cwd():
        raise InputError("The output folder is replaced whole, so it can't be the current one")
    written = _written(folder)
    for path in folder_entries(folder):
        if path.name not in written or not path.is_file():
            raise InputError(
                f"{folder} holds {path.name}, which is not an earlier result; choose a new folder"
            )
        if not overwrite and written[path.name] != file_digest(path):
            raise EditedResultError(f"{path} was changed since it was written")


def folder_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name not in {*LITTER, MANIFEST_FILE})


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
