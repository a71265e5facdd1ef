"""The files under a folder or in a zip archive, and how to open either."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from LungCADLib.errors import InputError
from LungCADLib.files import is_litter, whole_file

FILE_LIST_ENDING = ".series.json"
_ENCRYPTED = 0x1
# Compressions that Python's zipfile lacks. Windows Explorer uses the first for large archives.
_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


@dataclass(frozen=True, order=True)
class SourceFile:
    """A file on disk or, with `member`, one inside the zip archive at `path`."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @property
    def location(self) -> Path:
        """Its path, with an archive taken as a folder."""
        return self.path / self.member.lstrip("/") if self.member else self.path


class FileOpener:
    """Opens source files. It keeps the last archive open, as its index is slow to read."""

    def __init__(self) -> None:
        self._archive: zipfile.ZipFile | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        self._archive = None

    def open(self, file: SourceFile) -> IO[bytes]:
        if not file.member:
            return file.path.open("rb")
        if self._archive is None or self._archive.filename != str(file.path):
            self.close()
            self._archive = zipfile.ZipFile(file.path)
        member = self._archive.getinfo(file.member)
        if member.flag_bits & _ENCRYPTED:
            raise InputError(f"{file.path} is encrypted. Unpack it first, and give the folder")
        try:
            return self._archive.open(member)
        except NotImplementedError as error:
            method = _METHODS.get(member.compress_type, f"method {member.compress_type}")
            raise InputError(
                f"{file.path} is compressed with {method}, which LungCAD can't read. Unpack it "
                "first, and give the folder"
            ) from error


def list_files(path: Path) -> Iterator[SourceFile]:
    """Every file at or below `path`, in a fixed order, with zip archives entered."""
    if not path.is_dir():
        yield from _file_or_members(path)
        return
    visited = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders.sort()
        for name in sorted(names):
            if not is_litter(name):
                yield from _file_or_members(Path(folder, name))


def files_beside(path: Path) -> list[SourceFile]:
    """The files of `path`'s own folder, without subfolders or the contents of archives."""
    files = sorted(filter(Path.is_file, path.parent.iterdir()))
    return [SourceFile(file) for file in files if not is_litter(file.name)]


def write_file_list(path: Path, files: Iterable[SourceFile]) -> None:
    """Write a list of a series' files, which `read_scan` takes in place of a folder."""
    listed = {"format": 1, "files": [[str(file.path), file.member] for file in files]}
    with whole_file(path) as partial:
        partial.write_text(json.dumps(listed), encoding="utf-8")


def read_file_list(path: Path) -> list[SourceFile]:
    try:
        files = json.loads(path.read_bytes())["files"]
        return [SourceFile(Path(name), member) for name, member in files]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a list of a series' files") from error


def _file_or_members(path: Path) -> list[SourceFile]:
    if not path.is_file():
        return []
    if path.suffix.lower() == ".zip":
        # A damaged archive is listed as a file, and reported when its header is read.
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
            names = sorted({info.filename for info in archive.infolist() if not info.is_dir()})
            return [SourceFile(path, name) for name in names if not is_litter(name.split("/")[-1])]
    return [SourceFile(path)]
