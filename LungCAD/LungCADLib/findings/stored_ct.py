"""The CT around the lungs, kept with a result so that it can serve as a prior by itself.

It is a zip of `grid.json` and one JPEG a slice, and holds no patient details. Lossless packing
would take as long as reading the scan. What this loses is below a CT's own noise.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.limits import check_voxel_count

LOWEST_HU, STEP_HU = -1024, 6
# Against 95, this takes under half the room, and moves an outline about as little.
_QUALITY = 75
_GRID_FILE = "grid.json"


def write_ct(path: Path, volume: Volume) -> None:
    grid = volume.grid
    header = {"format": 1, "lowest_hu": LOWEST_HU, "step_hu": STEP_HU, "shape": grid.shape}
    for name in ("spacing_mm", "origin_lps_mm", "direction"):
        header[name] = getattr(grid, name).tolist()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_GRID_FILE), json.dumps(header))
        for number, hu in enumerate(volume.voxels):
            hu = hu.clip(LOWEST_HU, LOWEST_HU + 255 * STEP_HU)
            levels = ((hu - (LOWEST_HU - STEP_HU // 2)) // STEP_HU).astype(np.uint8)
            picture = io.BytesIO()
            Image.fromarray(levels).save(picture, "JPEG", quality=_QUALITY)
            archive.writestr(zipfile.ZipInfo(f"{number:04}.jpg"), picture.getbuffer())


def read_ct(path: Path) -> Volume:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_GRID_FILE))
            if header["format"] != 1:
                raise InputError(f"{path} was written by a later LungCAD")
            names = ("shape", "spacing_mm", "origin_lps_mm", "direction")
            grid = Grid(*(header[name] for name in names))
            check_voxel_count(grid.shape, path)
            voxels = np.empty(grid.shape, np.int16)
            for number, hu in enumerate(voxels):
                picture = Image.open(io.BytesIO(archive.read(f"{number:04}.jpg")), formats=["JPEG"])
                hu[:] = (
                    np.asarray(picture).astype(np.int16) * header["step_hu"] + header["lowest_hu"]
                )
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged; analyse that scan again") from error
    return Volume(voxels, grid)
