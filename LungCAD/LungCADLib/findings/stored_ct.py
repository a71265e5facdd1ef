"""The CT around the lungs, kept with a result so that it can serve as a prior by itself.

It is a zip of `grid.json` and one JPEG a slice, and holds no patient details. Lossless packing
would take as long as reading the scan. What this loses is well below a CT's own noise.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from PIL import Image

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.limits import check_voxel_count
from LungCADLib.threads import map_in_threads

LOWEST_HU, STEP_HU = -1024, 6
# JPEG's step, in grey levels, and how it grows with the noise: the loss stays near a third of that.
_JPEG_STEPS, _STEP_PER_NOISE_HU = (6, 16), 0.2
_SLAB_SLICES = 8
_GRID_FILE = "grid.json"


@dataclass(frozen=True, eq=False)
class _Unpacked(Volume):
    """A CT with the file that it was read from. Whatever is derived from it has no `packed`."""

    packed: bytes = field(default=b"", init=False, repr=False)


def write_ct(path: Path, volume: Volume) -> None:
    if isinstance(volume, _Unpacked) and volume.packed:  # Packing it again would lose more.
        path.write_bytes(volume.packed)
        return
    grid = volume.grid
    header = {"format": 1, "lowest_hu": LOWEST_HU, "step_hu": STEP_HU, "shape": grid.shape}
    for name in ("spacing_mm", "origin_lps_mm", "direction"):
        header[name] = getattr(grid, name).tolist()
    step = round(np.clip(_STEP_PER_NOISE_HU * _noise_hu(volume), *_JPEG_STEPS))
    slabs = (volume.voxels[at : at + _SLAB_SLICES] for at in range(0, grid.shape[0], _SLAB_SLICES))
    jpegs = map_in_threads(partial(_as_jpegs, step=step, scratch=path.parent), slabs)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_GRID_FILE), json.dumps(header))
        for number, jpeg in enumerate(chain.from_iterable(jpegs)):
            archive.writestr(zipfile.ZipInfo(f"{number:04}.jpg"), jpeg)


def _as_jpegs(slices_hu: np.ndarray, step: int, scratch: Path) -> list[bytes]:
    hu = slices_hu.clip(LOWEST_HU, LOWEST_HU + 255 * STEP_HU)
    levels = ((hu - (LOWEST_HU - STEP_HU // 2)) // STEP_HU).astype(np.uint8)
    # Pillow lets other threads run only while it writes to a real file.
    with TemporaryFile(buffering=0, dir=scratch) as file:
        ends = [0]
        for plane in levels:
            Image.fromarray(plane).save(file, "JPEG", qtables=[[step] * 64])
            ends.append(file.tell())
        file.seek(0)
        packed = file.read()
    return [packed[start:end] for start, end in pairwise(ends)]


def _noise_hu(volume: Volume) -> float:
    """The noise's standard deviation, from the median difference between neighbours in a row."""
    rows = volume.voxels[::8, ::8].astype(np.float32)
    return float(np.median(np.abs(np.diff(rows)))) / 0.954 if rows.shape[2] > 1 else 0.0


def read_ct(path: Path) -> Volume:
    with _opened(path) as (archive, header, grid):
        volume = _Unpacked(np.empty(grid.shape, np.int16), grid)

        def unpack(hu: np.ndarray, jpeg: bytes) -> None:
            hu[:] = np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
            hu *= header["step_hu"]
            hu += header["lowest_hu"]

        jpegs = [archive.read(f"{number:04}.jpg") for number in range(grid.shape[0])]
        map_in_threads(unpack, volume.voxels, jpegs)
        object.__setattr__(volume, "packed", path.read_bytes())
    return volume


def read_grid(path: Path) -> Grid:
    """Where the stored CT lies, without reading its slices."""
    with _opened(path) as (_, _, grid):
        return grid


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any], Grid]]:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_GRID_FILE))
            if header["format"] != 1:
                raise InputError(f"{path} was written by a later LungCAD")
            names = ("shape", "spacing_mm", "origin_lps_mm", "direction")
            grid = Grid(*(header[name] for name in names))
            check_voxel_count(grid.shape, path)
            yield archive, header, grid
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged; analyse that scan again") from error
