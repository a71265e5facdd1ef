"""DICOM Segmentation objects: binary, fractional and label map."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.contours.contour import Contour, layered
from LungCADLib.imaging.contours.planes import stack_planes
from LungCADLib.imaging.limits import check_voxel_count


def dicom_seg_contours(dataset: Dataset, path: Path) -> list[Contour]:
    """The frames carry their own positions, so no CT is needed."""
    frames = range(int(dataset.NumberOfFrames))
    positions = np.array(
        [_group(dataset, frame, "PlanePositionSequence").ImagePositionPatient for frame in frames],
        dtype=float,
    )
    grid = _frame_grid(dataset, positions)
    index = grid.to_index(positions)
    if np.abs(index[:, 1:]).max() > 0.5:
        raise InputError(
            f"The frames of {path} are not stacked squarely, as with a tilted gantry. "
            "Load it in Slicer, and save it as .seg.nrrd"
        )
    check_voxel_count((max(len(frames), grid.shape[0]), *grid.shape[1:]), path)
    pixels = dataset.pixel_array.reshape(len(frames), *grid.shape[1:])
    contours = []
    for segment in dataset.SegmentSequence:
        number = int(segment.SegmentNumber)
        if number == 0:  # A label map's background.
            continue
        used, planes = _segment_planes(dataset, pixels, number)
        heights = index[used, 0]
        mask = stack_planes(heights, planes.__getitem__, _reach(heights), grid)
        name = str(segment.get("SegmentLabel") or f"Segment {number}")
        frame_uid = str(dataset.get("FrameOfReferenceUID") or "")
        contours.append(Contour(name, mask, str(path), 0, str(number), grid, frame_uid))
    return layered(contours)


def _group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """A functional group, which is either the frame's own or shared by all."""
    own = dataset.PerFrameFunctionalGroupsSequence[frame]
    return getattr(own if keyword in own else dataset.SharedFunctionalGroupsSequence[0], keyword)[0]


def _segment_planes(
    dataset: Dataset, pixels: np.ndarray, number: int
) -> tuple[list[int], np.ndarray]:
    used = list(range(len(pixels)))
    if dataset.SegmentationType == "LABELMAP":
        return used, pixels == number
    if len(dataset.SegmentSequence) > 1:
        groups = [_group(dataset, frame, "SegmentIdentificationSequence") for frame in used]
        used = [frame for frame in used if groups[frame].ReferencedSegmentNumber == number]
    full = dataset.MaximumFractionalValue if dataset.SegmentationType == "FRACTIONAL" else 1
    return used, pixels[used] >= (int(full) + 1) // 2


def _frame_grid(dataset: Dataset, positions: np.ndarray) -> Grid:
    cosines = _group(dataset, 0, "PlaneOrientationSequence").ImageOrientationPatient
    along_row, along_column = np.array(cosines, dtype=float).reshape(2, 3)
    normal = np.cross(along_row, along_column)
    measures = _group(dataset, 0, "PixelMeasuresSequence")
    heights_mm = positions @ normal
    span_mm = np.ptp(heights_mm)
    step_mm = _slice_step_mm(measures, heights_mm)
    steps = round(span_mm / step_mm)
    return Grid(
        (steps + 1, dataset.Rows, dataset.Columns),
        np.array([span_mm / steps if steps else step_mm, *measures.PixelSpacing], dtype=float),
        positions[heights_mm.argmin()],
        np.column_stack([normal, along_column, along_row]),
    )


def _slice_step_mm(measures: Dataset, heights_mm: np.ndarray) -> float:
    """Empty frames may be left out, so the gaps alone do not give the slices' spacing."""
    spacing_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
    stated_mm = spacing_mm or float(measures.get("SliceThickness") or 0)
    gaps_mm = np.diff(np.sort(heights_mm))
    gaps_mm = gaps_mm[gaps_mm > 0.01]
    if not len(gaps_mm):
        if not stated_mm:
            raise ValueError("its one plane has no thickness")
        return stated_mm
    smallest_mm = float(gaps_mm.min())
    # Several frames in a row are neighbours, whatever the header says.
    in_a_row = np.count_nonzero(gaps_mm < 1.1 * smallest_mm) >= 3 and not spacing_mm
    return stated_mm if 0 < 1.9 * stated_mm < smallest_mm and not in_a_row else smallest_mm


def _reach(heights: np.ndarray) -> float:
    """Where slices are uneven, a frame also fills the lattice up to its neighbour."""
    return 0.5 if np.allclose(heights, np.rint(heights), atol=0.1) else 0.75
