"""Stage 2: repair of the lung border, so that what is attached to the wall lies inside.

The border is walked voxel by voxel in the three families of planes, and each move gets its F26
code word. Where the word changes, the border turns; two outward turns with a deep enough gap
between them are bridged. A nodule leaves a pit, which is a gap in every plane, while a rib or
the aorta leaves a groove. So a voxel is filled when two of the three planes bridge it.
"""

from dataclasses import replace

import contourpy
import numpy as np
from PIL import Image, ImageDraw

from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.geometry.volume import Mask, bounding_box

# The least area of a gap over its chord squared (a half disc has 0.39), by chord. The chest wall
# is convex, so any gap in it is suspect; the heart and the diaphragm leave wide gaps of their own.
_CHORDS_MM = (25, 50, 100, 150)
_WALL_DEPTHS = (0.06, 0.08, 0.12, 0.3)
_INNER_DEPTHS = (0.06, 0.3, 0.7, 1.5)
_INTO_SPACE = np.eye(2, 3, dtype=int)


def repair_border(lungs: Lungs) -> Lungs:
    right, left = lungs.right.voxels, lungs.left.voxels
    repaired_right = _repair(lungs.right, medial=1) & ~left & ~lungs.airways.voxels
    repaired_left = (
        _repair(lungs.left, medial=-1) & ~right & ~repaired_right & ~lungs.airways.voxels
    )
    return replace(
        lungs, right=Mask(repaired_right, lungs.grid), left=Mask(repaired_left, lungs.grid)
    )


def chain_code(path: np.ndarray) -> np.ndarray:
    """The F26 code word, 0 to 25, of each move around a closed path of neighbouring voxels."""
    cell = (_next(path) - path + 1) @ (9, 3, 1)
    return cell - (cell > 13)  # Cell 13 is the voxel itself.


def inflection_points(path: np.ndarray) -> np.ndarray:
    """Where along a closed path the code word changes."""
    code = chain_code(path)
    return np.flatnonzero(code != _next(code, -1))


def _repair(lung: Mask, medial: int) -> np.ndarray:
    """`medial` is the way along the rows, +1 or -1, that leads to the mediastinum."""
    repaired = lung.voxels.copy()
    if lung.is_empty:
        return repaired
    box = bounding_box(repaired)
    voxels = np.pad(repaired[box], 1)
    votes = np.zeros(voxels.shape, dtype=np.uint8)
    spacing_mm = float(lung.grid.spacing_mm[0])
    # Per family of planes, the directions (column, row) of the mediastinum and the diaphragm.
    inner_sides = ([(medial, 0)], [(medial, 0), (0, -1)], [(-1, 0)])
    for axis, inner in enumerate(inner_sides):
        mesh = np.indices(voxels.swapaxes(0, axis).shape[1:], dtype=float)[::-1].copy()
        for plane, tally in zip(voxels.swapaxes(0, axis), votes.swapaxes(0, axis), strict=True):
            tally += _bridged(plane, mesh, spacing_mm, np.array(inner))
    repaired[box] |= votes[1:-1, 1:-1, 1:-1] >= 2
    return repaired


def _bridged(
    plane: np.ndarray, mesh: np.ndarray, spacing_mm: float, inner: np.ndarray
) -> np.ndarray:
    """One plane of a lung, with its holes filled and its gaps bridged."""
    canvas = Image.new("1", plane.shape[::-1])
    draw = ImageDraw.Draw(canvas)
    # A level just under 1 puts the line on the lung's outermost voxels.
    for line in contourpy.contour_generator(mesh[0], mesh[1], plane, line_type="Separate").lines(
        0.99
    ):
        if len(line) < 20:
            continue
        path = np.rint(np.asarray(line)).astype(int)
        path = path[np.any(path != _next(path, -1), axis=1)]
        if len(path) < 4:
            continue
        turns = path[inflection_points(path @ _INTO_SPACE)]
        draw.polygon(turns.ravel().tolist(), fill=1)
        if _cross(turns, _next(turns)).sum() > 0:  # Holes run the other way.
            for gap in _gaps(turns, spacing_mm, inner):
                draw.polygon(gap.ravel().tolist(), fill=1)
    return np.asarray(canvas)


def _gaps(turns: np.ndarray, spacing_mm: float, inner: np.ndarray) -> list[np.ndarray]:
    """The stretches of an anticlockwise outline that a chord should close."""
    count = len(turns)
    moves = _next(turns) - turns
    outward = np.flatnonzero(_cross(_next(moves, -1), moves) > 0)
    twice = np.concatenate([turns, turns])
    swept = np.concatenate([[0], np.cumsum(_cross(twice[:-1], twice[1:]))])
    # Between each two outward turns, the area that lies outside the lung. Few pairs have any.
    corners, sums = turns[outward], swept[outward]
    around = np.tri(len(outward), dtype=int) * swept[count]
    area = (sums[:, None] - sums - around + _cross(corners[:, None], corners)) / 2
    rows, columns = np.nonzero(area > 2)
    area, chord = area[rows, columns], corners[columns] - corners[rows]
    length = np.hypot(*chord.T)
    # How squarely the gap opens toward the heart or the diaphragm, from 0 to 1.
    facing = _cross(inner[:, None], chord).max(axis=0) / np.maximum(length, 1)
    at_wall, at_inner = (
        np.interp(length * spacing_mm, _CHORDS_MM, depths, right=1e6)
        for depths in (_WALL_DEPTHS, _INNER_DEPTHS)
    )
    least = at_wall + (at_inner - at_wall) * (2 * facing - 0.4).clip(0, 1)
    deep = np.flatnonzero(area > least * length**2)
    deep = deep[np.argsort(-area[deep], kind="stable")]
    largest = deep[np.sort(np.unique(rows[deep], return_index=True)[1])]

    gaps, closed = [], np.zeros(2 * count, dtype=bool)
    for first, last in zip(outward[rows[largest]], outward[columns[largest]], strict=True):
        last += count * (last <= first)
        if not closed[first:last].all():
            closed[first:last] = True
            gaps.append(twice[first : last + 1])
    return gaps


def _next(path: np.ndarray, step: int = 1) -> np.ndarray:
    """Each point's neighbour along a closed path. `np.roll` takes ten times as long."""
    return np.concatenate([path[step:], path[:step]])


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
