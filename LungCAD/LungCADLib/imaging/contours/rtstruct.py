"""DICOM RT Structure Sets: closed polygons in patient coordinates."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours.contour import Contour, empty_mask, layered, names_match
from LungCADLib.imaging.contours.planes import stack_planes
from LungCADLib.imaging.contours.polygons import fill_plane, runs_through_centres, traced_pixels
from LungCADLib.imaging.dicom.attributes import decimals, text

_EXCLUSIVE = "CLOSEDPLANAR_XOR"
_CLOSED = ("CLOSED_PLANAR", "INTERPOLATED_PLANAR", _EXCLUSIVE)
# It traces the centres of a mask's outermost pixels, where others trace their outer edges.
_TRACES_CENTRES = "rt-utils"
# Planes further apart than the thickest CT slices are separate pieces, not neighbours.
_THICKEST_SLICE_MM = 5.5


def rtstruct_contours(
    dataset: Dataset, path: Path, ct: Volume, warn: Callable[[str], None], wanted: Sequence[str]
) -> list[Contour]:
    """Fill each structure on the CT's voxels. Those typed as no lesion must be `wanted`."""
    drawn: dict[int, list[Dataset]] = defaultdict(list)
    for item in dataset.get("ROIContourSequence") or []:
        drawn[int(item.ReferencedROINumber)] += item.get("ContourSequence") or []
    grid = ct.reoriented().grid
    not_lesions = _not_lesions(dataset)
    contours = []
    for structure in dataset.StructureSetROISequence:
        number = int(structure.ROINumber)
        name = str(structure.get("ROIName") or f"Structure {number}")
        title = f"'{name}' of {path}"
        if number in not_lesions and not any(names_match(w, name, str(number)) for w in wanted):
            warn(f"{title} is marked as {not_lesions[number]}, and is left out")
            continue
        polygons = [grid.to_index(points) for points in _polygons(drawn[number], title, warn)]
        if any(np.ptp(polygon[:, 0]) > 0.5 for polygon in polygons):
            raise InputError(f"{title} was not drawn on the axial slices of this CT")
        mask = empty_mask(grid)
        if polygons:
            exclusive = all(item.ContourGeometricType == _EXCLUSIVE for item in drawn[number])
            mask = _fill(polygons, grid, exclusive, _is_traced(polygons, dataset, title, warn))
        frame_uid = str(structure.get("ReferencedFrameOfReferenceUID") or "")
        contours.append(
            Contour(name, mask, str(path), 0, str(number), ct.grid, frame_uid, in_plan=True)
        )
    return layered(contours)


def _polygons(
    outlines: list[Dataset], title: str, warn: Callable[[str], None]
) -> Iterator[np.ndarray]:
    """The points of each closed outline, in LPS mm."""
    lines = 0
    for outline in outlines:
        points = np.reshape(decimals(outline, "ContourData"), (-1, 3))
        # Some programs do not count the point that closes a polygon.
        if abs(len(points) - int(outline.get("NumberOfContourPoints") or len(points))) > 1:
            raise ValueError("A polygon lacks points")
        is_loop = len(points) > 3 and np.array_equal(points[0], points[-1])
        if is_loop or (len(points) and outline.ContourGeometricType in _CLOSED):
            yield points
        else:
            lines += len(points) > 2
    if lines:
        warn(f"{title} has {lines} open line(s), which enclose nothing and are left out")


def _is_traced(
    polygons: list[np.ndarray], dataset: Dataset, title: str, warn: Callable[[str], None]
) -> bool:
    """Whether the pixels that the polygons pass belong to the structure."""
    on_centres = all(runs_through_centres(polygon[:, 1:]) for polygon in polygons)
    by_tracer = _TRACES_CENTRES in text(dataset, "ManufacturerModelName").lower()
    if on_centres != by_tracer:
        warn(
            f"{title} may run through the centres of a mask's outermost voxels. If so, it is "
            "half a voxel inside that mask, and its volume is too small"
        )
    return on_centres and by_tracer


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


def _fill(polygons: list[np.ndarray], grid: Grid, exclusive: bool, traced: bool) -> Mask:
    """Fill a structure, past the CT's edge too, so that this can be reported."""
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
        members = [(polygons[n] - start)[:, 1:] for n in np.flatnonzero(plane_of == plane)]
        filled = fill_plane(members, part.shape[1:], exclusive=exclusive)
        for polygon in members if traced else ():
            filled[traced_pixels(polygon)] = True
        return filled

    return stack_planes(heights - start[0], draw, reach, part)
