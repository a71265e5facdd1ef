"""The preprocessing that a parameter file asks for, with the results that pyradiomics gets.

Unlike LungCAD's own, it follows the image as it is stored: its axis order, its type of number,
and a lattice that starts at its corner.
"""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics import splines
from LungCADLib.radiomics.preprocessing import check_mask_size, check_numbers, check_size, locate
from LungCADLib.radiomics.region import Region, moved, widened
from LungCADLib.radiomics.settings import Parameters

# A value so near a whole number may be cut either way.
_TIE = 1e-8


def preprocess_as_pyradiomics(volume: Volume, mask: Mask, parameters: Parameters) -> Region:
    """Normalise, resample or crop, and resegment."""
    box, inside = locate(mask, volume.grid)
    if parameters.normalize_scale:
        volume = _normalized(volume, parameters.normalize_scale, parameters.outlier_sds)
    own_mm = spacing_mm = volume.grid.spacing_mm
    if parameters.spacing_xyz_mm:
        # An axis keeps its voxels if it is given as 0, or the nodule has only one along it.
        asked_mm = np.array(parameters.spacing_xyz_mm[::-1], dtype=float)
        spacing_mm = np.where((asked_mm == 0) | (np.array(inside.shape) == 1), own_mm, asked_mm)

    region = Region(volume.voxels, own_mm, box, inside, inside)
    if not np.allclose(own_mm, spacing_mm):
        region = _resampled(volume, box, inside, spacing_mm, parameters)
    elif parameters.spacing_xyz_mm or parameters.pre_crop:
        voxels, box = region.around([parameters.pad_voxels] * 3)
        region = replace(region, voxels=voxels, box=box)
    check_numbers(region.voxels)
    _check_extent(region.inside, parameters)
    return _resegmented(region, parameters) if parameters.resegment_range else region


def _normalized(volume: Volume, scale: float, outlier_sds: float | None) -> Volume:
    """The image in standard deviations from its own mean, times `scale`."""
    check_numbers(volume.voxels)
    if volume.voxels.min() == volume.voxels.max():
        raise InputError("The image has one value throughout, so it can't be normalised")
    voxels = sitk.GetArrayFromImage(sitk.Normalize(volume.to_sitk()))
    if outlier_sds:
        voxels.clip(-outlier_sds, outlier_sds, out=voxels)
    voxels *= scale
    return Volume(voxels, volume.grid)


def _resampled(
    volume: Volume, box: Box, inside: np.ndarray, spacing_mm: np.ndarray, parameters: Parameters
) -> Region:
    grid, own_mm, pad = volume.grid, volume.grid.spacing_mm, parameters.pad_voxels
    ratio = own_mm / spacing_mm
    starts, stops = np.array([(edge.start, edge.stop) for edge in box]).T - 0.5
    first = np.maximum(np.floor(starts * ratio - pad), 0)
    last = np.minimum(np.ceil(stops * ratio + pad), np.ceil(grid.shape * ratio) - 1)
    shape = tuple((last - first + 1).astype(int).tolist())
    check_size(shape)
    corner = 0.5 * (spacing_mm - own_mm) / own_mm + first / ratio

    # Many new voxels lie exactly between two old ones, or on the image's edge, where ITK's own
    # arithmetic must decide. So it resamples labels: 2 for the mask, 1 beside it, 0 beyond.
    marked = np.ones(grid.shape, np.uint8)
    marked[box] += inside
    labels = Volume(marked, grid).to_sitk()
    origin = labels.TransformContinuousIndexToPhysicalPoint(corner[::-1].tolist())
    like = Volume(np.zeros(shape, np.uint8), Grid(shape, spacing_mm, origin, grid.direction))

    def by_itk(image: sitk.Image, interpolator: str) -> np.ndarray:
        result = sitk.Resample(image, like.to_sitk(), sitk.Transform(), getattr(sitk, interpolator))
        return sitk.GetArrayFromImage(result)

    marked = by_itk(labels, "sitkNearestNeighbor")
    if marked.max() < 2:
        raise InputError("No voxel of the mask is left after resampling")
    voxels = None
    if parameters.interpolator == "sitkBSpline":
        lattice = [at + np.arange(n) / by for at, n, by in zip(corner, shape, ratio, strict=True)]
        voxels = _cubic(volume.voxels, lattice, marked > 0)
    if voxels is None:
        voxels = by_itk(volume.to_sitk(), parameters.interpolator)
    return Region.of(voxels, spacing_mm, marked == 2)


def _cubic(source: np.ndarray, lattice: list[np.ndarray], covered: np.ndarray) -> np.ndarray | None:
    """ITK's cubic spline, many times faster. None where its rounding errors would decide."""
    box = tuple(slice(int(positions[0]), int(positions[-1]) + 1) for positions in lattice)
    box = widened(box, [splines.REACH] * 3, source.shape)
    weights = [
        splines.spline_weights(edge.stop - edge.start, positions - edge.start)
        for positions, edge in zip(lattice, box, strict=True)
    ]
    # With two slices, ITK reads one coefficient from memory that is not the image's. That
    # usually holds 0, which is taken here; ITK itself must not be asked.
    if is_thin := len(source) == 2:
        weights[0] -= np.outer(
            splines.coefficient_weights(2)[:, -1], splines.cubic_b_spline(3 - lattice[0])
        )
    voxels = splines.along_each_axis(source[box], weights) * covered
    if source.dtype.kind != "f":  # ITK cuts the decimals off.
        is_tied = np.abs(voxels - np.rint(voxels)) < _TIE
        if not is_thin and (is_tied & (voxels != 0)).any():
            return None
        voxels = np.where(is_tied, np.rint(voxels), voxels)
        voxels = voxels.clip(np.iinfo(source.dtype).min, np.iinfo(source.dtype).max)
    return voxels.astype(source.dtype)


def _resegmented(region: Region, parameters: Parameters) -> Region:
    """The region without the voxels whose values lie outside the range."""
    values, limits = region.values, np.array(parameters.resegment_range)
    if parameters.resegment_mode == "relative":
        limits = values.max() * limits
    elif parameters.resegment_mode == "sigma":
        limits = values.mean() + values.std() * limits
    kept = region.inside.copy()
    kept[region.inside] = (values >= limits[0]) & (len(limits) == 1 or values <= limits[-1])
    if not kept.any():
        raise InputError("No voxel of the mask is within resegmentRange")
    inner = bounding_box(kept)
    _check_extent(kept[inner], parameters)
    # pyradiomics measures shape within the box of the voxels that are left, of either mask.
    outline = kept if parameters.resegment_shape else region.inside
    box = moved(inner, [edge.start for edge in region.box])
    return replace(region, box=box, inside=kept[inner], outline=outline[inner])


def _check_extent(inside: np.ndarray, parameters: Parameters) -> None:
    check_mask_size(inside)
    dimensions, count = sum(size > 1 for size in inside.shape), np.count_nonzero(inside)
    if dimensions < parameters.fewest_dimensions:
        raise InputError(
            f"The mask spans {dimensions} dimensions, and minimumROIDimensions is "
            f"{parameters.fewest_dimensions}"
        )
    if count <= parameters.too_few_voxels:
        raise InputError(
            f"The mask has {count} voxels, and minimumROISize is {parameters.too_few_voxels}"
        )
