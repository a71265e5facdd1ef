"""Between MRML nodes, which are in RAS, and the core's types, which are in LPS.

Values that are read are in world coordinates, so a node's parent transforms count. No node is
changed by being read.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util.numpy_support import vtk_to_numpy

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours.contour import compact, empty_mask
from LungCADLib.scene import images

# The wrapped MRML and VTK classes have no type information.
Scene = Any
Node = Any

_LABELMAP = "Binary labelmap"


def ras_to_lps(ras_mm: ArrayLike) -> np.ndarray:
    """One position, or one per row."""
    return np.asarray(ras_mm, dtype=float) * images.FLIP


def lps_to_ras(lps_mm: ArrayLike) -> np.ndarray:
    return np.asarray(lps_mm, dtype=float) * images.FLIP


def points_from_node(markups: Node) -> np.ndarray:
    """The control points of a markups node in LPS mm, one per row."""
    points = vtk.vtkPoints()
    points.SetDataTypeToDouble()
    markups.GetControlPointPositionsWorld(points)
    return ras_to_lps(vtk_to_numpy(points.GetData()).reshape(-1, 3))


def is_warped(node: Node) -> bool:
    """Whether it is under a non-linear transform, as a CT with missing or uneven slices is."""
    parent = node.GetParentTransformNode()
    return parent is not None and not parent.IsTransformToWorldLinear()


def volume_from_node(node: Node) -> Volume:
    """A copy of a volume node's voxels. A warped volume is resampled."""
    image = images.volume_image(node)
    if image.GetNumberOfScalarComponents() != 1:
        raise InputError(f"'{node.GetName()}' has several values per voxel, so it is not a CT")
    image = images.in_world(
        image, node, linear_interpolation=not node.IsA("vtkMRMLLabelMapVolumeNode")
    )
    return Volume(images.voxels_of(image).copy(), images.grid_of(image))


def grid_from_node(node: Node) -> Grid:
    """The grid of `volume_from_node`. It costs nothing unless the volume is warped."""
    return images.grid_of(images.in_world(images.volume_image(node), node))


def volume_state(node: Node) -> object:
    """A value that changes with the volume's voxels or place, and that no other volume has."""
    corners, parent = own_grid(node).corners_lps_mm().tolist(), node.GetParentTransformNode()
    moved = parent and (parent.GetID(), parent.GetTransformToWorldMTime())
    return node.GetImageData().GetMTime(), corners, moved


def own_grid(node: Node) -> Grid:
    """Where a volume lies without its parent transforms."""
    return images.grid_of(images.volume_image(node))


def node_from_volume(scene: Scene, volume: Volume, name: str, node: Node | None = None) -> Node:
    """A new scalar volume node, or `node` filled anew and taken out of any transform."""
    if node is None:
        node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    image = vtk.vtkImageData()
    images.set_voxels(image, volume.voxels)
    with modifying(node):
        node.SetAndObserveTransformNodeID(None)
        node.SetIJKToRASMatrix(images.ijk_to_ras(volume.grid))
        node.SetAndObserveImageData(image)
    node.CreateDefaultDisplayNodes()
    return node


def new_segmentation(scene: Scene, name: str, grid: Grid | None = None) -> Node:
    """An empty segmentation node, whose segments will lie and be edited on `grid`."""
    _register_converters()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.SetAttribute("LungCAD.Made", "1")
    node.CreateDefaultDisplayNodes()
    if grid is not None:
        image = slicer.vtkOrientedImageData()
        image.SetDimensions(grid.shape[::-1])
        image.SetImageToWorldMatrix(images.ijk_to_ras(grid))
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(image)
        node.GetSegmentation().SetConversionParameter(images.REFERENCE_GEOMETRY, geometry)
    return node


def segment_ids(node: Node) -> list[str]:
    segmentation = node.GetSegmentation()
    return [segmentation.GetNthSegmentID(n) for n in range(segmentation.GetNumberOfSegments())]


def segment_tag(node: Node, segment_id: str, tag: str) -> str:
    """The value of a segment's tag, which is empty if it has none."""
    value = vtk.reference("")
    node.GetSegmentation().GetSegment(segment_id).GetTag(tag, value)
    return value.get()


def segmentation_grid(node: Node) -> Grid | None:
    """The grid on which a segmentation is edited, if it has one and is under no transform."""
    image = images.reference_image(node)
    return None if image is None or node.GetParentTransformNode() else images.grid_of(image)


def mask_from_segment(node: Node, segment_id: str) -> Mask:
    """A trimmed copy of a segment, on its own voxels. An empty segment gives an empty mask."""
    segmentation = node.GetSegmentation()
    segment = segmentation.GetSegment(segment_id)
    if segment is None:
        raise InputError(f"'{node.GetName()}' has no segment with the id '{segment_id}'")
    if segment.GetRepresentation(_LABELMAP) is None:  # Such as a surface; convert a copy.
        _register_converters()
        copy = slicer.vtkSegmentation()
        copy.SetSourceRepresentationName(segmentation.GetSourceRepresentationName())
        copy.CopyConversionParameters(segmentation)
        copy.CopySegmentFromSegmentation(segmentation, segment_id)
        if not copy.CreateRepresentation(_LABELMAP):
            raise InputError(f"The segment '{segment.GetName()}' cannot be turned into voxels")
        segment = copy.GetNthSegment(0)
    labels = segment.GetRepresentation(_LABELMAP)
    if labels.IsEmpty() or labels.GetPointData().GetScalars() is None:
        return empty_mask(Grid((1, 1, 1), np.ones(3)))
    mask = compact(images.voxels_of(labels) == segment.GetLabelValue(), images.grid_of(labels))
    if node.GetParentTransformNode() is None:
        return mask
    image = images.in_world(
        images.labelmap(place(mask, covering(mask.grid, [mask.grid], margin=1))), node
    )
    return compact(images.voxels_of(image), images.grid_of(image))


def set_segment(
    node: Node,
    mask: Mask,
    segment_id: str = "",
    name: str | None = None,
    color: Sequence[float] | None = None,
    terminology: str | None = None,
) -> str:
    """Add a segment, or replace the voxels of the one with this id, and return its id.

    Other segments keep their voxels, also where this one overlaps them.
    """
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != _LABELMAP:
        raise InputError(f"'{node.GetName()}' holds surfaces or outlines; choose another output")
    _register_converters()
    labels = images.labelmap_in_node(mask, node)
    with modifying(node):
        if segmentation.GetSegment(segment_id) is None:
            segment_id = segmentation.AddEmptySegment(segment_id, name or "")
        segmentation.SeparateSegmentLabelmap(segment_id)
        slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(
            labels, node, segment_id
        )
        segment = segmentation.GetSegment(segment_id)
        if name is not None:
            segment.SetName(name)
        if color is not None:
            segment.SetColor(*color)
        if terminology is not None:
            segment.SetTag("TerminologyEntry", terminology)
    return segment_id


def fill_table(
    table: Node, rows: Sequence[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Replace a table node's content. A column that is all numbers sorts as numbers.

    Any other column is text, in which None and NaN are empty cells.
    """
    if columns is None:
        columns = list(dict.fromkeys(column for row in rows for column in row))
    with modifying(table):
        table.RemoveAllColumns()
        for column in columns:
            array = _column([row.get(column) for row in rows])
            array.SetName(column)
            table.AddColumn(array)
        table.SetUseColumnTitleAsColumnHeader(True)


def draw_thinly(points: Node, glyph: str, diameter_mm: float) -> None:
    """Draw points as thin glyphs of a fixed size, since the usual ball would hide a nodule."""
    display = points.GetDisplayNode()
    display.SetGlyphTypeFromString(glyph)
    display.SetUseGlyphScale(False)
    display.SetGlyphSize(diameter_mm)
    display.SetVisibility3D(False)


def file_under(scene: Scene, node: Node, parent: Node) -> None:
    """Put `node` under `parent`, normally its CT, in the subject hierarchy."""
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
    # Outside the application nothing gives new nodes their items.
    item, parent_item = (
        hierarchy.GetItemByDataNode(each) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), each)
        for each in (node, parent)
    )
    hierarchy.SetItemParent(item, parent_item)


def remove(node: Node) -> None:
    """Remove a node with its display and storage nodes, which only the application would do."""
    scene, roles = node.GetScene(), ("display", "storage")
    helpers = [node.GetNodeReference(role) for role in roles]
    for leaving in (node, *helpers):
        if leaving and leaving.GetScene():
            scene.RemoveNode(leaving)


@contextmanager
def modifying(node: Node) -> Iterator[None]:
    """Hold back a node's events until the block ends."""
    was_modifying = node.StartModify()
    try:
        yield
    finally:
        node.EndModify(was_modifying)


def enable_saving(scene: Scene) -> None:
    """Register what a scene needs to save points and segments outside the application."""
    if not scene.IsNodeClassRegistered("vtkMRMLMarkupsJsonStorageNode"):
        scene.RegisterNodeClass(slicer.vtkMRMLMarkupsJsonStorageNode())
    _register_converters()


def _register_converters() -> None:
    """Register the labelmap converters, without which no segment can be added."""
    factory = slicer.vtkSegmentationConverterFactory.GetInstance()
    if factory.ConstructRepresentationObjectByRepresentation(_LABELMAP) is None:
        factory.RegisterConverterRule(slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule())
        factory.RegisterConverterRule(slicer.vtkClosedSurfaceToBinaryLabelmapConversionRule())


def _column(values: list[Any]) -> Any:
    if values and all(isinstance(v, Real) and not isinstance(v, bool) and v == v for v in values):
        whole = all(isinstance(value, Integral) for value in values)
        array = vtk.vtkIntArray() if whole else vtk.vtkDoubleArray()
    else:
        array = vtk.vtkStringArray()
        values = ["" if value is None or value != value else str(value) for value in values]
    for value in values:
        array.InsertNextValue(value)
    return array
