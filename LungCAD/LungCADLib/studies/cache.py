"""Finished steps, stored under a digest of all that they depend on. A study resumes from them."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from LungCADLib import __version__
from LungCADLib.errors import InputError, explain
from LungCADLib.files import whole_file
from LungCADLib.jobs.dispatch import map_in_workers
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import mask_columns

_FORMAT = 1
_LIBRARIES = (
    *("numpy", "scipy", "SimpleITK", "scikit-learn", "lightgbm", "catboost"),
    *("torch", "timm", "onnx", "onnxruntime"),
)

Arrays = dict[str, Any]
# A digest of all that a result depends on, and the work that gives it.
Step = tuple[str, Callable[[], Arrays]]


@dataclass(frozen=True)
class Cache:
    """A folder of finished steps. `workers` processes do those that it lacks; None is all cores."""

    folder: Path
    workers: int | None = None

    def attempt(self, steps: Sequence[Step], title: str) -> Iterator[Arrays | str]:
        """Each step's result in order, or why it failed. A failure is tried again next time."""
        missing = {key: work for key, work in steps if self.load(key) is None}
        died = "its worker died, perhaps out of memory"
        outcomes = map_in_workers(self._do, list(missing.items()), self.workers, lambda _: died)
        shown = tqdm(outcomes, title, len(missing), leave=False, disable=None)
        problems = dict(zip(missing, shown, strict=True))
        for key, _ in steps:
            yield problems.get(key) or self.load(key) or "its cache file is gone"

    def require(self, steps: Sequence[Step], title: str) -> Iterator[Arrays]:
        """Each step's result in order. A failure stops the study."""
        for result in self.attempt(steps, title):
            if isinstance(result, str):
                raise InputError(f"{title} failed: {result}. Run the study again to resume")
            yield result

    def load(self, key: str) -> Arrays | None:
        """A step's stored result; None if there is none, or its file is damaged."""
        try:
            with self._path(key).open("rb") as file, np.load(file) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def store(self, key: str, arrays: Arrays) -> Arrays:
        with whole_file(self._path(key)) as partial:
            np.savez(partial, **arrays)
        return {name: np.asarray(value) for name, value in arrays.items()}

    def _do(self, step: Step) -> str:
        key, work = step
        try:
            result = work()
        except Exception as error:
            return explain(error)[1]
        self.store(key, result)  # A full disk is no fault of this step's, and stops the study.
        return ""

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.npz"


def digest(*parts: object) -> str:
    """A hash of the parts: of an array's values, and of anything else's repr."""
    state = hashlib.sha256(f"{_FORMAT} {__version__}".encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.shape} {part.dtype}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(repr(part).encode())
    return state.hexdigest()[:32]


def row_stamp(row: Row) -> str:
    """A digest that changes with the files of a cohort's row, and with the nodule that it names."""
    stamps = []
    for column in ("image", *mask_columns(row)):
        with suppress(InputError):  # An empty cell, or a missing file, which reading reports.
            stamps.append(file_stamps(row.path(column)))
    return digest(stamps, row.get("segment"))


@cache
def library_versions() -> dict[str, str]:
    """The versions of LungCAD, and of those libraries that are installed and decide a fit."""
    return {"lungcad": __version__} | {
        name: found.version
        for name in _LIBRARIES
        if (found := next(iter(metadata.distributions(name=name)), None))
    }


def file_stamps(path: Path) -> list[tuple[str, int, int]]:
    """The path, size and time of change of a file, or of everything in a folder."""
    path = path.resolve()
    if path.is_dir():
        files = sorted(path.rglob("*"))
    else:  # These two formats keep their voxels in a second file of the same stem.
        is_header = path.suffix.lower() in (".mhd", ".nhdr")
        beside = sorted(path.parent.iterdir()) if is_header else [path]
        files = [file for file in beside if file.name.startswith(path.stem)]
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def step_rng(seed: int, name: str) -> np.random.Generator:
    """Random numbers for the step of this name alone, so a resumed run equals an unbroken one."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
