"""Images whose values are labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.imaging.contours.contour import Contour

MOST_LABELS = 200
# Programs that scale labels into a byte, or pass them through a filter, leave them this far off.
_ROUNDING = 0.1


def layers_of(image: sitk.Image, source: str) -> Iterator[Volume]:
    """The 3D images in a file: itself, its components, or its steps along a fourth axis.

    They are views, which last only as long as `image`.
    """
    components = image.GetNumberOfComponentsPerPixel()
    if image.GetDimension() == 4 and components == 1:
        yield from (Volume.from_sitk(image[:, :, :, step]) for step in range(image.GetSize()[3]))
    elif image.GetDimension() != 3:
        raise InputError(f"{source} has {image.GetDimension()} dimensions; a mask needs three")
    else:
        voxels, grid = sitk.GetArrayViewFromImage(image), Grid.from_sitk(image)
        layers = voxels.reshape(*grid.shape, components)
        yield from (Volume(layers[..., component], grid) for component in range(components))


def label_map_contours(
    image: sitk.Image, source: str, warn: Callable[[str], None]
) -> list[Contour]:
    """A contour for each value other than zero."""
    contours = []
    for layer, volume in enumerate(layers_of(image, source)):
        if volume.voxels.dtype.kind == "f":
            volume = Volume(np.nan_to_num(volume.voxels), volume.grid)
        if not volume.voxels.any():
            continue
        used = volume.cropped(bounding_box(volume.voxels))
        labels = _as_labels(used.voxels, source, warn)
        if len(np.unique(labels[labels != 0])) > MOST_LABELS:
            raise _not_a_mask(labels, source)
        for value, mask in label_masks(Volume(labels, used.grid)).items():
            key = f"{value:.10g}"
            contours.append(Contour(f"Label {key}", mask, source, layer, key, volume.grid))
    return contours


def label_masks(labels: Volume) -> dict[float, Mask]:
    """A trimmed mask for each value other than zero, found in one pass however many they are."""
    if not labels.voxels.any():
        return {}
    used = labels.cropped(bounding_box(labels.voxels))
    drawn = used.voxels != 0
    values = np.unique(used.voxels[drawn])
    ranks = np.zeros(drawn.shape, np.min_scalar_type(len(values)))
    ranks[drawn] = np.searchsorted(values, used.voxels[drawn], side="right")
    return {
        values[rank - 1].item(): Mask(ranks[box] == rank, used.grid.cropped(box))
        for rank, box in enumerate(ndimage.find_objects(ranks), 1)
    }


def _as_labels(voxels: np.ndarray, source: str, warn: Callable[[str], None]) -> np.ndarray:
    if voxels.dtype.kind == "c" or voxels.min() < -0.5:
        raise _not_a_mask(voxels, source)
    if voxels.dtype.kind != "f":
        return voxels
    whole = np.rint(voxels)
    if whole.any() and np.abs(voxels - whole).max() < _ROUNDING:
        return whole
    peaks = ndimage.maximum_filter(voxels, size=3)
    if np.all((voxels == 0) | (voxels == peaks)):  # Each blob has one value, such as 0.5.
        return voxels
    if voxels.max() < 1.5:
        warn(f"The mask {source} holds probabilities or was interpolated, and is cut at 0.5")
        return (voxels >= 0.5).astype(np.uint8)
    raise _not_a_mask(voxels, source)


def _not_a_mask(voxels: np.ndarray, source: str) -> InputError:
    return InputError(
        f"{source} is not a mask: its values run from {voxels.min():g} to {voxels.max():g}, as "
        f"in a CT or an interpolated image. A mask has 0 outside and up to {MOST_LABELS} labels"
    )
