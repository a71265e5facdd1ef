"""The report's pictures: slices through a finding, and a view of the chest that locates them."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from contourpy import contour_generator
from PIL import Image, ImageDraw, ImageFont

from LungCADLib.findings.measures import Calipers, Plane
from LungCADLib.findings.types import Analysis, Nodule, Opacity, Outlined
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.nodules.measuring import PLANES

SIDE = 224
OUTLINE_COLOR, AXES_COLOR, OPACITY_COLOR, DOUBT_COLOR = "#ff5a1f", "#2b95ff", "#e64de6", "#ffd21f"
_LUNG_WINDOW_HU, _TISSUE_WINDOW_HU = (-1350.0, 150.0), (-160.0, 240.0)
_LEAST_FIELD_MM = 48.0
_LOCATOR_SIDE = 400
# What is at the picture's left and top, as radiologists hang each plane.
_EDGES = {"axial": ("R", "A"), "coronal": ("R", "S"), "sagittal": ("A", "S")}


@dataclass(frozen=True)
class Picture:
    """A JPEG as a data URI, and what it shows."""

    uri: str
    label: str


class _Canvas:
    """A square slice of the CT, hung as radiologists expect, to draw on in patient coordinates."""

    def __init__(self, hu: Volume, plane: Plane, window_hu: tuple[float, float]) -> None:
        self._grid, self._axis = hu.grid, PLANES.index(plane)
        rows = hu.voxels.squeeze(self._axis)[:: 1 if plane == "axial" else -1]
        grey = (rows - window_hu[0]) * (255 / (window_hu[1] - window_hu[0]))
        self._image = Image.fromarray(grey.clip(0, 255).astype(np.uint8)).convert("RGB")
        self.pen, self.side = ImageDraw.Draw(self._image), len(rows)
        self._font = _font(self.side // 13)
        left, top = _EDGES[plane]
        self.write((3, self.side / 2), left, "lm")
        self.write((self.side / 2, 2), top, "ma")

    def pixels(self, lps_mm: np.ndarray) -> np.ndarray:
        """The column and the row of each position."""
        return self._hung(np.delete(self._grid.to_index(lps_mm), self._axis, axis=-1))

    def write(self, at: tuple[float, float], text: str, anchor: str, color: str = "white") -> None:
        self.pen.text(at, text, color, self._font, anchor, stroke_width=1, stroke_fill="black")

    def outline(self, mask: Mask, color: str) -> None:
        around = tuple(slice(-1, size + 1) for size in mask.grid.shape)
        padded = Volume(np.pad(mask.voxels, 1), mask.grid.cropped(around))
        share = resample(padded, self._grid, "linear", 0.0).voxels.squeeze(self._axis)
        for line in contour_generator(z=share, line_type="Separate").lines(0.5):
            self.pen.line(self._hung(np.asarray(line)[:, ::-1]).ravel().tolist(), color)

    def finish(self, label: str) -> Picture:
        """The picture, with its label and a bar of 10 mm."""
        self.write((3, self.side - 2), label, "ld")
        end = self.side - 6
        self.pen.rectangle(
            (end - 10 / self._grid.spacing_mm[0], end - 3, end, end), "white", "black"
        )
        jpeg = io.BytesIO()
        self._image.save(jpeg, "JPEG", quality=85, subsampling=0)
        return Picture(
            "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode(), label
        )

    def _hung(self, rows_and_columns: np.ndarray) -> np.ndarray:
        pixels = rows_and_columns[..., ::-1].copy()
        if self._axis:
            pixels[..., 1] = self.side - 1 - pixels[..., 1]
        return pixels + 0.5


def field_mm(*nodules: Outlined) -> float:
    """One field of view for a nodule and its prior, so that their sizes can be compared."""
    longest_mm = max((nodule.largest or nodule.axial).long_mm for nodule in nodules)
    return max(_LEAST_FIELD_MM, 1.6 * longest_mm)


def nodule_pictures(
    volume: Volume, nodule: Outlined, mask: Mask | None, field_mm: float
) -> list[Picture]:
    """Three planes in the lung window, and the axial one in the soft-tissue window.

    The plane that the nodule was measured in is shown at the slice of its axes.
    """
    center = np.array(nodule.center_lps_mm)
    axes = None if nodule.decision.corrects_axes else nodule.calipers
    return _slices(volume, center, field_mm, mask, OUTLINE_COLOR, axes)


def place_pictures(volume: Volume, center_lps_mm: np.ndarray, field_mm: float) -> list[Picture]:
    return _slices(volume, center_lps_mm, field_mm)


def opacity_pictures(volume: Volume, opacity: Opacity, mask: Mask | None) -> list[Picture]:
    """Slices through dense lung. Its centre may lie outside it, so they go through its bulk."""
    if mask is None:
        return _slices(volume, np.array(opacity.center_lps_mm), 250)
    mask = mask.trimmed()
    index = [mask.voxels.sum(axis=others).argmax() for others in ((1, 2), (0, 2), (0, 1))]
    field = max(150, 1.3 * np.max(mask.grid.spacing_mm * mask.grid.shape))
    return _slices(volume, mask.grid.to_lps(index), field, mask, OPACITY_COLOR)


def locator(volume: Volume, analysis: Analysis, nodules: Iterable[Nodule]) -> Picture:
    """The chest from the front, like a radiograph, with these nodules and the dense lung marked."""
    volume = volume.reoriented()
    if lungs := [lung.trimmed().grid.corners_lps_mm() for lung in analysis.lungs.values()]:
        chest = volume.cropped(volume.grid.box_around(np.concatenate(lungs), 12))
        volume = chest if chest.voxels.size else volume
    source = volume.grid
    extent_mm, middle = source.spacing_mm * source.shape, (np.array(source.shape) - 1) / 2
    projected = volume.voxels[:, :: max(source.shape[1] // 60, 1)].clip(-1000, 300).mean(axis=1)
    flat = Volume(
        projected[:, None], source.cropped(np.s_[0 : len(projected), 0:1, 0 : source.shape[2]])
    )
    middle[1] = 0
    grid = _plane_grid(source, middle, 1, extent_mm[::2].max(), _LOCATOR_SIDE)
    canvas = _Canvas(resample(flat, grid, "linear", -1000), "coronal", (-900, 150))
    findings = analysis.findings
    marks = [
        (opacity.id, opacity.center_lps_mm, 6.2 * np.cbrt(opacity.volume_ml), OPACITY_COLOR)
        for opacity in findings.opacities
    ]
    for nodule in nodules:
        color = DOUBT_COLOR if nodule.doubtful else OUTLINE_COLOR
        marks.append((nodule.id, nodule.center_lps_mm, nodule.size.mean_mm / 2 + 3, color))
    for id, center, radius_mm, color in marks:
        (x, y), radius = canvas.pixels(np.array(center)), radius_mm / grid.spacing_mm[0]
        canvas.pen.ellipse((x - radius, y - radius, x + radius, y + radius), None, color, 2)
        side = -1 if x > 0.8 * canvas.side else 1
        canvas.write((x + side * (radius + 3), y), id, "lm" if side > 0 else "rm", color)
    return canvas.finish("from the front")


def _slices(
    volume: Volume,
    center_lps_mm: np.ndarray,
    field_mm: float,
    mask: Mask | None = None,
    color: str = "",
    axes: Calipers | None = None,
) -> list[Picture]:
    volume, pictures, slices = volume.reoriented(), [], []
    for axis, plane in enumerate(PLANES):
        own = axes if axes and axes.plane == plane else None
        index = volume.grid.to_index(center_lps_mm)
        level = volume.grid.to_index(own.long_ends_lps_mm[0] if own else center_lps_mm)[axis]
        index[axis] = np.rint(level)
        grid = _plane_grid(volume.grid, index, axis, field_mm, SIDE)
        slices.append(resample(volume, grid, "linear", _LUNG_WINDOW_HU[0]))
        canvas = _Canvas(slices[-1], plane, _LUNG_WINDOW_HU)
        if mask:
            canvas.outline(mask, color)
        for ends in (own.long_ends_lps_mm, own.short_ends_lps_mm) if own else ():
            canvas.pen.line(canvas.pixels(np.array(ends)).ravel().tolist(), AXES_COLOR)
        pictures.append(canvas.finish(plane))
    return [*pictures, _Canvas(slices[0], "axial", _TISSUE_WINDOW_HU).finish("soft tissue")]


def _plane_grid(source: Grid, index: np.ndarray, axis: int, field_mm: float, side: int) -> Grid:
    """One square slice across `axis`, centred on an index of `source`."""
    shape, step_mm = np.insert([side, side], axis, 1), field_mm / side
    origin = source.to_lps(index) - source.direction @ (step_mm * (shape - 1) / 2)
    return Grid(tuple(shape), np.full(3, step_mm), origin, source.direction)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
