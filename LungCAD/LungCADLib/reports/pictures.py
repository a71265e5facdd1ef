"""A nodule in three planes: a picture in the lung window, with lines to draw over it."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from PIL import Image

from LungCADLib.findings.measures import Calipers, Plane
from LungCADLib.findings.types import Outlined
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.nodules.measuring import PLANES

SIDE = 128
_WINDOW_HU = (-1350.0, 150.0)
_LEAST_FIELD_MM = 48.0
# What is at the picture's left and top, as radiologists hang each plane.
_EDGES = {"axial": ("R", "A"), "coronal": ("R", "S"), "sagittal": ("A", "S")}


@dataclass(frozen=True)
class View:
    """`outline` and `axes` are SVG paths, and `ruler` a length, all in the picture's pixels."""

    plane: Plane
    jpeg_base64: str
    outline: str
    axes: str
    left: str
    top: str
    ruler: float


def field_mm(*nodules: Outlined) -> float:
    """One field of view for a nodule and its prior, so that their sizes can be compared."""
    return max(_LEAST_FIELD_MM, *(1.6 * (one.largest or one.axial).long_mm for one in nodules))


def nodule_views(
    volume: Volume, nodule: Outlined, mask: Mask | None, field_mm: float
) -> list[View]:
    """A plane that was measured in is shown at the slice of its axes."""
    measured = {one.plane: one for one in (nodule.axial, nodule.calipers)}
    volume = volume.reoriented()
    return [
        _view(volume, plane, np.array(nodule.center_lps_mm), field_mm, mask, measured.get(plane))
        for plane in PLANES
    ]


def place_views(volume: Volume, center_lps_mm: np.ndarray, field_mm: float) -> list[View]:
    volume = volume.reoriented()
    return [_view(volume, plane, center_lps_mm, field_mm) for plane in PLANES]


def _view(
    volume: Volume,
    plane: Plane,
    center_lps_mm: np.ndarray,
    field_mm: float,
    mask: Mask | None = None,
    calipers: Calipers | None = None,
) -> View:
    axis, source = PLANES.index(plane), volume.grid
    index = source.to_index(center_lps_mm)
    index[axis] = np.rint(
        source.to_index(calipers.long_ends_lps_mm[0] if calipers else center_lps_mm)[axis]
    )
    shape, step_mm = np.insert([SIDE, SIDE], axis, 1), field_mm / SIDE
    origin = source.to_lps(index) - source.direction @ (step_mm * (shape - 1) / 2)
    grid = Grid(tuple(shape), np.full(3, step_mm), origin, source.direction)
    upright = slice(None, None, 1 if plane == "axial" else -1)

    def path(rows_and_columns: np.ndarray) -> str:
        rows, columns = rows_and_columns.T + 0.5
        rows = rows if plane == "axial" else SIDE - rows
        return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(columns, rows, strict=True))

    hu = resample(volume, grid, "linear", _WINDOW_HU[0]).voxels.squeeze(axis)
    picture = io.BytesIO()
    grey = np.interp(hu[upright], _WINDOW_HU, (0, 255)).round().astype(np.uint8)
    Image.fromarray(grey).save(picture, "JPEG", quality=92)
    ends = (calipers.long_ends_lps_mm, calipers.short_ends_lps_mm) if calipers else ()
    return View(
        plane,
        base64.b64encode(picture.getvalue()).decode(),
        "".join(map(path, _outlines(mask, grid, axis))) if mask else "",
        "".join(path(np.delete(grid.to_index(pair), axis, axis=1)) for pair in ends),
        *_EDGES[plane],
        ruler=round(10 / step_mm, 1),
    )


def _outlines(mask: Mask, grid: Grid, axis: int) -> list[np.ndarray]:
    around = tuple(slice(-1, size + 1) for size in mask.grid.shape)
    padded = Volume(np.pad(mask.voxels, 1), mask.grid.cropped(around))
    share = resample(padded, grid, "linear", 0.0).voxels.squeeze(axis)
    lines = contour_generator(z=share, line_type="Separate").lines(0.5)
    return [np.asarray(line)[:, ::-1] for line in lines]
