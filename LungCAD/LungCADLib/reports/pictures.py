"""Slices of the CT through a finding, with its outline and its axes."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from contourpy import contour_generator
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from LungCADLib.findings.measures import Plane
from LungCADLib.findings.nodule import Outlined
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.nodules.measuring import PLANES
from LungCADLib.other_findings.shape import OtherFinding

SIDE = 224
OUTLINE_COLOR, AXES_COLOR = "#ff5a1f", "#2b95ff"
# Each window is a width and a level.
_LUNG_WINDOW_HU, _TISSUE_WINDOW_HU = (1500.0, -600.0), (400.0, 40.0)
_OUTSIDE_HU = -1350.0
_LEAST_NODULE_FIELD_MM, _LEAST_OTHER_FIELD_MM = 48.0, 150.0
# What is at the picture's left and top, as radiologists hang each plane.
_EDGES = {"axial": ("R", "A"), "coronal": ("R", "S"), "sagittal": ("A", "S")}


@dataclass(frozen=True)
class Picture:
    """An RGB image, and a label that says what it shows."""

    image: Image.Image
    label: str

    def jpeg(self) -> bytes:
        file = io.BytesIO()
        self.image.save(file, "JPEG", quality=85, subsampling=0)
        return file.getvalue()


class _Canvas:
    """A square slice of the CT, hung as radiologists expect, to draw on in patient coordinates."""

    def __init__(self, hu: Volume, plane: Plane, window_hu: tuple[float, float]) -> None:
        self._grid, self._axis, self._plane = hu.grid, PLANES.index(plane), plane
        rows = hu.voxels.squeeze(self._axis)[:: 1 if plane == "axial" else -1]
        width, level = window_hu
        grey = (rows - (level - width / 2)) * (255 / width)
        self._image = Image.fromarray(grey.clip(0, 255).astype(np.uint8)).convert("RGB")
        self._pen, self._side = ImageDraw.Draw(self._image), len(rows)

    def line(self, ends_lps_mm: np.ndarray, color: str) -> None:
        self._draw(np.delete(self._grid.to_index(ends_lps_mm), self._axis, axis=-1), color)

    def outline(self, mask: Mask, color: str) -> None:
        around = tuple(slice(-1, size + 1) for size in mask.grid.shape)
        padded = Volume(np.pad(mask.voxels, 1), mask.grid.cropped(around))
        near = self._grid.cropped(self._grid.box_around(padded.grid.corners_lps_mm()))
        if min(np.delete(near.shape, self._axis)) < 2 or not near.shape[self._axis]:
            return
        share = resample(padded, near, "linear", 0.0).voxels.squeeze(self._axis)
        start = np.delete(self._grid.to_index(near.origin_lps_mm), self._axis)
        for line in contour_generator(z=share, line_type="Separate").lines(0.5):
            self._draw(np.asarray(line)[:, ::-1] + start, color)

    def finish(self, label: str = "") -> Picture:
        """The picture, with letters for its sides and a bar of 10 mm."""
        side, end = self._side, self._side - 6
        left, top = (lettering(letter, side // 13) for letter in _EDGES[self._plane])
        self._image.paste(left, (3, (side - left.height) // 2), left)
        self._image.paste(top, ((side - top.width) // 2, 3), top)
        bar = (end - 10 / self._grid.spacing_mm[0], end - 3, end, end)
        self._pen.rectangle(bar, "white", "black")
        return Picture(self._image, label or self._plane)

    def _draw(self, rows_and_columns: np.ndarray, color: str) -> None:
        pixels = rows_and_columns[..., ::-1].copy()
        if self._axis:
            pixels[..., 1] = self._side - 1 - pixels[..., 1]
        self._pen.line((pixels + 0.5).ravel().tolist(), color, max(self._side // SIDE, 1))


def field_mm(*nodules: Outlined) -> float:
    """One field of view for a nodule and its prior, so that their sizes can be compared."""
    longest_mm = max((nodule.largest or nodule.axial).long_mm for nodule in nodules)
    return max(_LEAST_NODULE_FIELD_MM, 1.6 * longest_mm)


def nodule_pictures(
    volume: Volume, nodule: Outlined, mask: Mask | None, field_mm: float, side: int = SIDE
) -> list[Picture]:
    """Three planes in the lung window, and the axial one in the soft-tissue window.

    The plane that the nodule was measured in is shown at the slice of its axes.
    """
    pictures, slices = [], {}
    for plane in PLANES:
        slices[plane], picture = _outlined(volume, nodule, mask, plane, field_mm, side)
        pictures.append(picture)
    return [*pictures, _Canvas(slices["axial"], "axial", _TISSUE_WINDOW_HU).finish("soft tissue")]


def axial_picture(volume: Volume, nodule: Outlined, mask: Mask | None) -> Picture:
    """The first of `nodule_pictures` alone."""
    return _outlined(volume, nodule, mask, "axial", field_mm(nodule), SIDE)[1]


def place_pictures(
    volume: Volume, center_lps_mm: np.ndarray, field_mm: float, side: int = SIDE
) -> list[Picture]:
    """The same four pictures of a place where nothing is outlined."""
    slices = {
        plane: _slice(volume, plane, center_lps_mm, center_lps_mm, field_mm, side)
        for plane in PLANES
    }
    pictures = [_Canvas(hu, plane, _LUNG_WINDOW_HU).finish() for plane, hu in slices.items()]
    return [*pictures, _Canvas(slices["axial"], "axial", _TISSUE_WINDOW_HU).finish("soft tissue")]


def other_pictures(volume: Volume, other: OtherFinding, mask: Mask | None) -> list[Picture]:
    """Three planes through a finding that is no nodule. One that has no place has no pictures."""
    if other.center_lps_mm is None:
        return []
    # The pictures frame all of the mask, which may be as large as both lungs.
    corners = mask.grid.corners_lps_mm() if mask else np.array([other.center_lps_mm])
    field = max(_LEAST_OTHER_FIELD_MM, 1.15 * np.ptp(corners, axis=0).max())
    pictures = []
    for plane in PLANES:
        hu = _slice(volume, plane, corners.mean(axis=0), other.center_lps_mm, field, SIDE)
        canvas = _Canvas(hu, plane, other.window_hu)
        if mask:
            canvas.outline(mask, hex_color(other.color))
        pictures.append(canvas.finish())
    return pictures


def hex_color(color: tuple[float, float, float]) -> str:
    return "#" + bytes(round(255 * part) for part in color).hex()


def plane_grid(source: Grid, index: np.ndarray, axis: int, field_mm: float, side: int) -> Grid:
    """One square slice across `axis`, centred on an index of `source`."""
    shape, step_mm = np.insert([side, side], axis, 1), field_mm / side
    origin = source.to_lps(index) - source.direction @ (step_mm * (shape - 1) / 2)
    return Grid(tuple(shape), np.full(3, step_mm), origin, source.direction)


@cache
def lettering(text: str, size: int, color: str = "white", edge: str = "black") -> Image.Image:
    """Latin text with an edge, on a clear ground. Pasting it is quicker than writing it again."""
    font = ImageFont.load_default(size)
    left, top, right, bottom = font.getbbox(text, stroke_width=1)
    image = Image.new("RGBA", (round(right - left), round(bottom - top)))
    ImageDraw.Draw(image).text((-left, -top), text, color, font, stroke_width=1, stroke_fill=edge)
    return image


def _outlined(
    volume: Volume, nodule: Outlined, mask: Mask | None, plane: Plane, field_mm: float, side: int
) -> tuple[Volume, Picture]:
    """A slice through a nodule, and its picture."""
    axes = nodule.calipers
    has_axes = axes.plane == plane and not nodule.decision.corrects_axes
    through = axes.long_ends_lps_mm[0] if has_axes else nodule.center_lps_mm
    hu = _slice(volume, plane, nodule.center_lps_mm, through, field_mm, side)
    canvas = _Canvas(hu, plane, _LUNG_WINDOW_HU)
    if mask:
        canvas.outline(mask, OUTLINE_COLOR)
    if has_axes:
        canvas.line(np.array(axes.long_ends_lps_mm), AXES_COLOR)
        canvas.line(np.array(axes.short_ends_lps_mm), AXES_COLOR)
    return hu, canvas.finish()


def _slice(
    volume: Volume,
    plane: Plane,
    center_lps_mm: ArrayLike,
    through_lps_mm: ArrayLike,
    field_mm: float,
    side: int,
) -> Volume:
    """The CT's slice that is nearest to one point, framed around another."""
    volume, axis = volume.reoriented(), PLANES.index(plane)
    index = volume.grid.to_index(center_lps_mm)
    index[axis] = np.rint(volume.grid.to_index(through_lps_mm)[axis])
    grid = plane_grid(volume.grid, index, axis, field_mm, side)
    return resample(volume, grid, "linear", _OUTSIDE_HU)
