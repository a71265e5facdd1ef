"""A map of the lungs and their lobes, with the place of each nodule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.measures import Side
from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.reports.pictures import Picture, lettering, plane_grid

_COLORS = {"upper": (120, 165, 215), "middle": (140, 200, 130), "lower": (180, 150, 215)}
_WITHOUT_LOBES = (150, 170, 195)
_NODULE_COLOR, _DOUBT_COLOR, _INK = "#d8351a", "#8a6d00", "#1b222b"
_SIDE, _MARGIN_MM = 360, 18
# Lung that is this thick along the line of sight has nearly two thirds of its full colour.
_SHADING_MM = 45
_MOST_NAMED = 12


class _Part(NamedTuple):
    side: Side
    mask: Mask
    color: tuple[int, int, int]


class _View(NamedTuple):
    """Which lungs are seen along which array axis, and the letter for the picture's left edge."""

    sides: tuple[Side, ...]
    axis: int
    mirrored: bool
    left: str


_VIEWS = (
    _View(("right",), 2, True, "P"),
    _View(("right", "left"), 1, False, "R"),
    _View(("left",), 2, False, "A"),
)


def lungs_picture(analysis: Analysis, nodules: Sequence[Nodule]) -> Picture | None:
    """Three views of the lungs with these nodules, of which the first dozen are named.

    A doubtful mark is a ring. There is no picture of a scan in which no lungs were found.
    """
    parts = _parts(analysis)
    if not parts:
        return None
    source = parts[0].mask.grid
    corners = source.to_index(np.concatenate([part.mask.grid.corners_lps_mm() for part in parts]))
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    extent_mm = np.ptp(corners, axis=0) * source.spacing_mm + 2 * _MARGIN_MM
    field_mm = extent_mm.max()
    widths = [round(_SIDE * extent_mm[3 - view.axis] / field_mm) for view in _VIEWS]
    height = round(_SIDE * extent_mm[0] / field_mm)
    image = Image.new("RGB", (sum(widths), height), "white")
    views = []
    for at, view in enumerate(_VIEWS):
        grid = plane_grid(source, middle, view.axis, field_mm, _SIDE)
        left, cut = sum(widths[:at]), ((_SIDE - widths[at]) // 2, (_SIDE - height) // 2)
        shaded = _shaded([part for part in parts if part.side in view.sides], grid, view)
        image.paste(shaded.crop((*cut, cut[0] + widths[at], cut[1] + height)), (left, 0))
        letter = lettering(view.left, 15, "#55606d", "white")
        image.paste(letter, (left + 14, 14), letter)
        views.append((view, grid, np.subtract((left, 0), cut)))
    for view, grid, offset in views:
        _mark(image, nodules, grid, view, offset)
    return Picture(image, "lungs")


def _parts(analysis: Analysis) -> list[_Part]:
    """The lobes, or the whole of a lung whose lobes are not known."""
    parts = [_Part(side, mask, _COLORS[lobe]) for (side, lobe), mask in analysis.lobes.items()]
    divided = {part.side for part in parts}
    parts += [
        _Part(side, mask, _WITHOUT_LOBES)
        for side, mask in analysis.lungs.items()
        if side not in divided
    ]
    return [
        part._replace(mask=part.mask.reoriented().trimmed())
        for part in parts
        if not part.mask.is_empty
    ]


def _shaded(parts: Sequence[_Part], grid: Grid, view: _View) -> Image.Image:
    """The lobes as if of tinted glass: each colours a pixel by how thick it is there."""
    coarse = grid.with_spacing(2 * grid.spacing_mm)  # The masks are no finer.
    size = coarse.shape[0]
    total_mm, tint = np.zeros((size, size, 1), np.float32), np.zeros((size, size, 3), np.float32)
    for part in parts:
        thickness_mm = _thickness_mm(part.mask, coarse, view.axis)[..., None]
        total_mm += thickness_mm
        tint += thickness_mm * np.subtract(255, part.color, dtype=np.float32)
    rgb = 255 - tint / np.maximum(total_mm, 1e-3) * (1 - np.exp(-total_mm / _SHADING_MM))
    rows = rgb[::-1, :: -1 if view.mirrored else 1].astype(np.uint8)
    return Image.fromarray(rows).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)


def _thickness_mm(mask: Mask, grid: Grid, axis: int) -> np.ndarray:
    counts = mask.voxels.sum(axis=axis, keepdims=True, dtype=np.uint16)
    margins = [(0, 0) if other == axis else (1, 1) for other in range(3)]
    box = [
        slice(-low, size + high) for size, (low, high) in zip(counts.shape, margins, strict=True)
    ]
    # Resampling repeats the edge: the one layer at every depth, and the empty margin around it.
    flat = Volume(np.pad(counts, margins), mask.grid.cropped(tuple(box)))
    return resample(flat, grid, "linear").voxels.squeeze(axis) * mask.grid.spacing_mm[axis]


def _mark(
    image: Image.Image, nodules: Sequence[Nodule], grid: Grid, view: _View, offset: np.ndarray
) -> None:
    pen, names = ImageDraw.Draw(image), []
    for at, nodule in enumerate(nodules):
        if view.axis == 2 and nodule.side not in view.sides:
            continue
        row, column = np.delete(grid.to_index(nodule.center_lps_mm), view.axis) + 0.5
        x, y = offset + np.array((_SIDE - column if view.mirrored else column, _SIDE - row))
        radius = max(nodule.size.mean_mm / 2 / grid.spacing_mm[0], 3.5)
        box = (x - radius, y - radius, x + radius, y + radius)
        if nodule.doubtful:
            pen.ellipse(box, None, _DOUBT_COLOR, 2)
        else:
            pen.ellipse(box, _NODULE_COLOR, "white")
        if at < _MOST_NAMED:
            color = _DOUBT_COLOR if nodule.doubtful else _INK
            names.append((lettering(nodule.id, 15, color, "white"), x + radius + 2, y))
    taken: list[tuple[float, float]] = []
    for name, x, y in names:
        x = min(x, image.width - name.width)
        while any(abs(x - u) < name.width and abs(y - v) < name.height for u, v in taken):
            y += name.height / 2
        taken.append((x, y))
        image.paste(name, (round(x), round(y - name.height / 2)), name)
