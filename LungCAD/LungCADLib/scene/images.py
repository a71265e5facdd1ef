"""Converts between VTK's oriented images, which are in RAS, and the core's grids and masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.volume import Mask

# The wrapped MRML and VTK classes have no type information.
Node = Any

REFERENCE_GEOMETRY = "Reference image geometry"
FLIP = np.array([-1.0, -1.0, 1.0])


def volume_image(node: Node) -> Any:
    """The node's voxels, not copied, with its geometry."""
    if node is None or node.GetImageData() is None or not node.GetImageData().GetNumberOfPoints():
        raise InputError("Choose a volume that holds an image")
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    image.ShallowCopy(node.GetImageData())
    node.GetIJKToRASMatrix(matrix)
    image.SetImageToWorldMatrix(matrix)
    return image


def reference_image(node: Node) -> Any | None:
    geometry = node.GetSegmentation().GetConversionParameter(REFERENCE_GEOMETRY)
    image = slicer.vtkOrientedImageData()
    if geometry and slicer.vtkSegmentationConverter.DeserializeImageGeometry(
        geometry, image, False
    ):
        return image
    return None


def labelmap_in_node(mask: Mask, node: Node) -> Any:
    """`mask` in a segmentation's own coordinates, and on its lattice if it has one."""
    image = labelmap(mask)
    if node.GetParentTransformNode() is not None:
        padded = labelmap(place(mask, covering(mask.grid, [mask.grid], margin=1)))
        image = _transformed(padded, None, node.GetParentTransformNode(), False)
    reference = reference_image(node)
    if reference is None:
        return image
    local, lattice = Mask(voxels_of(image), grid_of(image)), grid_of(reference)
    part = covering(lattice, [local.grid])
    start = np.rint(lattice.to_index(part.origin_lps_mm))[::-1] + reference.GetExtent()[::2]
    set_voxels(reference, place(local, part).voxels, start.astype(int).tolist())
    return reference


def in_world(image: Any, node: Node, linear_interpolation: bool = False) -> Any:
    parent = node.GetParentTransformNode()
    return image if parent is None else _transformed(image, parent, None, linear_interpolation)


def _transformed(image: Any, source: Node, target: Node, linear_interpolation: bool) -> Any:
    """`image`, a copy, from one transform node's coordinates to another's; None is the world."""
    general, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, general)
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(general, linear):
        matrix = vtk.vtkMatrix4x4()
        image.GetImageToWorldMatrix(matrix)
        vtk.vtkMatrix4x4.Multiply4x4(linear.GetMatrix(), matrix, matrix)
        image.SetImageToWorldMatrix(matrix)
        return _squared(image, linear_interpolation)
    hardened = slicer.vtkOrientedImageData()
    hardened.DeepCopy(image)
    # What the warp leaves uncovered is air in a CT, and background in a mask.
    outside = [image.GetScalarRange()[0]] * 4
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(
        hardened, general, False, True, linear_interpolation, outside
    )
    return hardened


def _squared(image: Any, linear_interpolation: bool) -> Any:
    """A sheared image, as from a tilted gantry, on a grid with right angles; others as they are."""
    grid = grid_of(image)
    if np.allclose(grid.direction.T @ grid.direction, np.eye(3), atol=1e-3):
        return image
    axes, lengths = np.linalg.qr(grid.steps_lps_mm[:, ::-1])  # This keeps the slices' planes.
    steps = (axes * np.diag(lengths))[:, ::-1]
    spacing_mm = np.linalg.norm(steps, axis=0)
    square = covering(Grid((1, 1, 1), spacing_mm, grid.origin_lps_mm, steps / spacing_mm), [grid])
    reference, result = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageData()
    reference.SetDimensions(square.shape[::-1])
    reference.SetImageToWorldMatrix(ijk_to_ras(square))
    slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        image, reference, result, linear_interpolation, False, None, image.GetScalarRange()[0]
    )
    return result


def labelmap(mask: Mask) -> Any:
    image = slicer.vtkOrientedImageData()
    set_voxels(image, mask.voxels)
    image.SetImageToWorldMatrix(ijk_to_ras(mask.grid))
    return image


def set_voxels(image: Any, voxels: np.ndarray, start_ijk: Sequence[int] = (0, 0, 0)) -> None:
    sizes = zip(start_ijk, voxels.shape[::-1], strict=True)
    image.SetExtent([end for start, size in sizes for end in (start, start + size - 1)])
    flat = (voxels.astype(np.uint8) if voxels.dtype == bool else voxels).ravel()
    image.GetPointData().SetScalars(numpy_to_vtk(flat, deep=True))


def voxels_of(image: Any) -> np.ndarray:
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def grid_of(image: Any) -> Grid:
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    to_lps = FLIP[:, None] * np.reshape(matrix.GetData(), (4, 4))[:3]
    steps = to_lps[:, 2::-1]
    spacing_mm = np.linalg.norm(steps, axis=0)
    origin = to_lps @ [*image.GetExtent()[::2], 1]
    return Grid(image.GetDimensions()[::-1], spacing_mm, origin, steps / spacing_mm)


def ijk_to_ras(grid: Grid) -> Any:
    to_ras = FLIP[:, None] * np.c_[grid.steps_lps_mm[:, ::-1], grid.origin_lps_mm]
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy([*to_ras.ravel(), 0, 0, 0, 1])
    return matrix
