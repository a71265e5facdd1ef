"""DICOM RT Structure Sets: closed polygons in patient coordinates."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydicom import Dataset

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours.contour import Contour, empty_mask, layered
from LungCADLib.imaging.contours.planes import fill_polygon, stack_planes

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
# Planes further apart than the thickest CT slices are separate pieces, not neighbours.
_THICKEST_SLICE_MM = 5.5


def rtstruct_contours(
    dataset: Dataset, path: Path, ct: Volume, warn: Callable[[str], None]
) -> list[Contour]:
    """Each structure, filled on the CT's voxels. A polygon within another is a hole."""
    drawn = {
        int(item.ReferencedROINumber): item.get("ContourSequence") or []
        for item in dataset.get("ROIContourSequence") or []
    }
    grid = ct.reoriented().grid
    not_lesions = _not_lesions(dataset)
    contours = []
    for structure in dataset.StructureSetROISequence:
        number = int(structure.ROINumber)
        name = str(structure.get("ROIName") or f"Structure {number}")
        if number in not_lesions:
            warn(f"'{name}' of {path} is marked as {not_lesions[number]}, and is left out")
            continue
        polygons = [
            grid.to_index(np.array(item.ContourData, dtype=float).reshape(-1, 3))
            for item in drawn.get(number, [])
            if item.ContourGeometricType in _CLOSED
        ]
        if not polygons:
            mask = empty_mask(grid)
        elif max(np.ptp(polygon[:, 0]) for polygon in polygons) > 0.5:
            raise InputError(f"'{name}' of {path} was not drawn on the axial slices of this CT")
        else:
            mask = _fill(polygons, grid)
        frame_uid = str(structure.get("ReferencedFrameOfReferenceUID") or "")
        contours.append(Contour(name, mask, str(path), 0, str(number), ct.grid, frame_uid))
    return layered(contours)


def _not_lesions(dataset: Dataset) -> dict[int, str]:
    """The types of a treatment plan's other structures, which would pass for readers.

    Some programs call everything an organ, so most types count only where a tumour is marked.
    """
    types = {
        int(item.ReferencedROINumber): str(item.RTROIInterpretedType)
        for item in dataset.get("RTROIObservationsSequence") or []
        if item.get("RTROIInterpretedType")
    }
    has_tumour = "GTV" in types.values()
    return {
        number: kind
        for number, kind in types.items()
        if kind in ("EXTERNAL", "SUPPORT") or (has_tumour and kind != "GTV")
    }


def _fill(polygons: list[np.ndarray], grid: Grid) -> Mask:
    """The mask runs past the CT's edge where the polygons do, so that this can be reported."""
    levels = np.array([polygon[:, 0].mean() for polygon in polygons])
    ordered = np.sort(levels)
    heights = ordered[np.r_[True, np.diff(ordered) > 0.05]]
    plane_of = np.abs(levels[:, None] - heights).argmin(axis=1)
    # Planes that are sparser than the slices also stand for the slices between them.
    step = float(np.median(np.diff(heights))) if len(heights) > 2 else 1.0
    reach = max(step, 1.0) / 2 if step * grid.spacing_mm[0] < _THICKEST_SLICE_MM else 0.5

    points = np.concatenate(polygons)
    start = np.floor(points.min(axis=0) - [reach, 0, 0]).astype(int)
    stop = np.ceil(points.max(axis=0) + np.array([reach, 0, 0])).astype(int) + 1
    if np.any(stop - start > 2 * np.array(grid.shape) + 1024):
        raise ValueError("a structure is many times the size of the CT")
    part = grid.cropped(tuple(slice(a, b) for a, b in zip(start, stop, strict=True)))

    def draw(plane: int) -> np.ndarray:
        members = np.flatnonzero(plane_of == plane)
        filled = [fill_polygon((polygons[n] - start)[:, 1:], part.shape[1:]) for n in members]
        return np.logical_xor.reduce(filled)

    return stack_planes(heights - start[0], draw, reach, part)
