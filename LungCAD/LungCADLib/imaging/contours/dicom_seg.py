"""DICOM Segmentation objects: binary, fractional and label map.

highdicom places each frame. Its `Segmentation.get_volume` is not used, since it refuses real
files: uneven slices, a source image that is listed twice, segments that are not a dimension.
"""

from pathlib import Path

import numpy as np
from highdicom.spatial import PixelToReferenceTransformer
from pydicom import Dataset

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.contours.contour import Contour, layered
from LungCADLib.imaging.contours.planes import stack_planes
from LungCADLib.imaging.dicom.pixels import decode_frames
from LungCADLib.imaging.limits import check_voxel_count


def dicom_seg_contours(dataset: Dataset, path: Path) -> list[Contour]:
    """Read each segment. The frames carry their own positions, so no CT is needed."""
    frame_uid = str(dataset.setdefault("FrameOfReferenceUID", "").value)
    frames = range(len(dataset.PerFrameFunctionalGroupsSequence))
    affines = np.array(
        [PixelToReferenceTransformer.for_image(dataset, n + 1).affine for n in frames]
    )
    grid = _frame_grid(dataset, affines)
    index = grid.to_index(affines[:, :3, 3])
    if np.abs(index[:, 1:]).max() > 0.5:
        raise InputError(
            f"The frames of {path} are not stacked squarely, as with a tilted gantry. "
            "Load it in Slicer, and save it as .seg.nrrd"
        )
    check_voxel_count((max(len(frames), grid.shape[0]), *grid.shape[1:]), path)
    pixels = decode_frames(dataset, path)
    contours = []
    for segment in dataset.SegmentSequence:
        number = int(segment.SegmentNumber)
        if number == 0:  # A label map's background.
            continue
        used, planes = _segment_planes(dataset, pixels, number)
        heights = index[used, 0]
        mask = stack_planes(heights, planes.__getitem__, _reach(heights), grid)
        name = str(segment.get("SegmentLabel") or f"Segment {number}")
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


def _frame_grid(dataset: Dataset, affines: np.ndarray) -> Grid:
    """The grid that holds all frames. Each affine takes (column, row, slice) to LPS mm."""
    steps_lps_mm, positions = affines[0, :3, 2::-1], affines[:, :3, 3]
    spacing_mm = np.linalg.norm(steps_lps_mm, axis=0)
    direction = steps_lps_mm / spacing_mm
    heights_mm = positions @ direction[:, 0]
    step_mm = _slice_step_mm(_group(dataset, 0, "PixelMeasuresSequence"), heights_mm)
    steps = round(np.ptp(heights_mm) / step_mm)
    spacing_mm[0] = np.ptp(heights_mm) / steps if steps else step_mm
    shape = (steps + 1, dataset.Rows, dataset.Columns)
    return Grid(shape, spacing_mm, positions[heights_mm.argmin()], direction)


def _slice_step_mm(measures: Dataset, heights_mm: np.ndarray) -> float:
    """The slices' spacing. Empty frames may be left out, so the gaps alone do not give it."""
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
    """How many slices a frame fills to each side: more where they are uneven, to leave no hole."""
    return 0.5 if np.allclose(heights, np.rint(heights), atol=0.1) else 0.75
