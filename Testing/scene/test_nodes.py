import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.scene import nodes

CENTER = np.array([6.0, -4.0, 3.0])


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def ct(scene):
    voxels = np.where(ball(CENTER).voxels, 40, -900).astype(np.int16)
    return nodes.node_from_volume(scene, Volume(voxels, GRID), "CT")


def put_under(scene, node, transform):
    parent = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())


def turn():
    transform = vtk.vtkTransform()
    transform.Translate(10, 20, 30)
    transform.RotateZ(30)
    return transform


def shear():
    transform = vtk.vtkTransform()
    transform.SetMatrix([1, 0, 0, 0, 0, 1, 0.3, 0, 0, 0, 1, 0, 0, 0, 0, 1])
    return transform


def warp():
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in nodes.lps_to_ras(GRID.corners_lps_mm()):
        source.InsertNextPoint(corner)
        target.InsertNextPoint(corner + np.array([8, 0, 6]))
    source.InsertNextPoint(0, 0, 0)
    target.InsertNextPoint(8, 1, 6)
    transform = vtk.vtkThinPlateSplineTransform()
    transform.SetBasisToR()
    transform.SetSourceLandmarks(source)
    transform.SetTargetLandmarks(target)
    return transform


def moved(transform):
    return nodes.ras_to_lps(transform.TransformPoint(nodes.lps_to_ras(CENTER)))


def load(scene, path):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    return node


def test_a_volume_node_lies_where_slicer_itself_would_load_it(scene, ct, tmp_path):
    volume = nodes.volume_from_node(ct).reoriented(np.eye(3) * [1, -1, 1])
    sitk.WriteImage(volume.to_sitk(), tmp_path / "ct.nrrd")
    loaded = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
    storage.SetFileName(str(tmp_path / "ct.nrrd"))
    assert storage.ReadData(loaded)
    read = nodes.volume_from_node(loaded).reoriented()
    assert read.grid.matches(GRID)
    assert np.array_equal(read.voxels > 0, ball(CENTER).voxels)


def test_a_volume_is_a_copy(ct):
    nodes.volume_from_node(ct).voxels[:] = 0
    assert nodes.volume_from_node(ct).voxels.min() == -900


def test_a_volume_node_without_an_image_is_refused(scene):
    with pytest.raises(InputError, match="holds an image"):
        nodes.volume_from_node(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))


@pytest.mark.parametrize("transform", [turn, shear, warp])
def test_a_volume_follows_its_transform_and_is_left_as_it_was(scene, ct, transform):
    put_under(scene, ct, transform())
    volume = nodes.volume_from_node(ct)
    found = Mask(volume.voxels > -430, volume.grid)
    assert found.center_lps_mm == pytest.approx(moved(transform()), abs=0.4)
    assert found.volume_mm3 == pytest.approx(ball(CENTER).volume_mm3, rel=0.1)
    assert nodes.grid_from_node(ct).matches(volume.grid)
    assert nodes.is_warped(ct) == (transform is warp)
    ct.SetAndObserveTransformNodeID(None)
    assert nodes.grid_from_node(ct).matches(GRID)


@pytest.mark.parametrize("transform", [turn, shear, warp])
def test_segments_are_read_and_written_in_world_coordinates(scene, transform):
    node = nodes.new_segmentation(scene, "Nodules", GRID)
    first = nodes.set_segment(node, ball(CENTER))
    put_under(scene, node, transform())
    world = nodes.mask_from_segment(node, first)
    assert world.center_lps_mm == pytest.approx(moved(transform()), abs=0.7)
    assert world.volume_mm3 == pytest.approx(ball(CENTER).volume_mm3, rel=0.1)
    second = nodes.set_segment(node, world)
    node.SetAndObserveTransformNodeID(None)
    assert nodes.mask_from_segment(node, second).center_lps_mm == pytest.approx(CENTER, abs=0.7)


@pytest.mark.parametrize("grid", [GRID, None])
def test_replacing_a_segment_leaves_those_it_overlaps(scene, grid):
    node = nodes.new_segmentation(scene, "Nodules", grid)
    nodes.set_segment(node, ball((-9, 0, 0)).trimmed(), "a", "A", (1, 0, 0))
    nodes.set_segment(node, ball((9, 0, 0)).trimmed(), "b")
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert node.GetSegmentation().GetNumberOfLayers() == 1
    assert nodes.set_segment(node, ball((-5, 0, 0)).trimmed(), "b") == "b"
    assert nodes.segment_ids(node) == ["a", "b"]
    assert same_voxels(nodes.mask_from_segment(node, "a"), ball((-9, 0, 0)))
    assert same_voxels(nodes.mask_from_segment(node, "b"), ball((-5, 0, 0)))


def test_an_empty_segment_is_an_empty_mask_and_a_missing_one_an_error(scene):
    node = nodes.new_segmentation(scene, "Nodules", GRID)
    assert nodes.mask_from_segment(node, node.GetSegmentation().AddEmptySegment()).is_empty
    nodes.set_segment(node, ball(), "a")
    nodes.set_segment(node, ball(radius_mm=0.01), "a")
    assert nodes.mask_from_segment(node, "a").is_empty
    with pytest.raises(InputError, match="no segment"):
        nodes.mask_from_segment(node, "missing")


def test_a_surface_is_read_without_converting_its_node(scene):
    sphere = vtk.vtkSphereSource(radius=8, theta_resolution=40, phi_resolution=40)
    sphere.SetCenter(nodes.lps_to_ras(CENTER))
    sphere.Update()
    node = nodes.new_segmentation(scene, "Surfaces", GRID)
    node.SetSourceRepresentationToClosedSurface()
    segment_id = node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Ball")
    mask = nodes.mask_from_segment(node, segment_id)
    assert mask.center_lps_mm == pytest.approx(CENTER, abs=0.3)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_slicer_loads_our_seg_nrrd_and_we_read_what_it_saves(scene, tmp_path):
    masks = {"a": ball((-9, 0, 0)), "b": ball((-6, 2, 0)), "c": ball((12, 5, 4), 3)}
    segments = [
        Segment(key, f"Félix 肺 {key}", mask.trimmed(), (1, 0.5, 0), "Lung~SCT^1^x")
        for key, mask in masks.items()
    ]
    write_seg_nrrd(tmp_path / "ours.seg.nrrd", segments, GRID)
    node = load(scene, tmp_path / "ours.seg.nrrd")
    assert nodes.segmentation_grid(node).matches(GRID)
    for key, mask in masks.items():
        segment = node.GetSegmentation().GetSegment(key)
        assert (segment.GetName(), segment.GetColor()) == (f"Félix 肺 {key}", (1, 0.5, 0))
        assert segment.GetTerminology() == "Lung~SCT^1^x"
        assert same_voxels(nodes.mask_from_segment(node, key), mask)

    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node)
    saved = read_contours(tmp_path / "saved.seg.nrrd")
    assert [contour.key for contour in saved] == list(masks)
    assert all(same_voxels(contour.mask, masks[contour.key]) for contour in saved)


def test_slicer_loads_a_seg_nrrd_without_segments(scene, tmp_path):
    write_seg_nrrd(tmp_path / "none.seg.nrrd", [], GRID)
    assert nodes.segment_ids(load(scene, tmp_path / "none.seg.nrrd")) == []


def test_points_are_read_in_world_lps(scene):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    assert nodes.points_from_node(node).shape == (0, 3)
    node.AddControlPoint(-6, 4, 3)
    put_under(scene, node, turn())
    assert nodes.points_from_node(node)[0] == pytest.approx(moved(turn()), abs=1e-4)


def test_a_table_is_replaced_and_keeps_numbers_as_numbers(scene):
    table = scene.AddNewNodeByClass("vtkMRMLTableNode")
    nodes.fill_table(table, [{"old": 1}] * 5)
    rows = [{"id": "a", "n": np.int64(2), "mm": 1.5, "dice": None}, {"id": "b", "n": 3, "mm": 2}]
    nodes.fill_table(table, rows)
    assert [table.GetColumnName(n) for n in range(4)] == ["id", "n", "mm", "dice"]
    assert table.GetNumberOfRows() == 2
    assert [table.GetCellText(0, n) for n in range(4)] == ["a", "2", "1.5", ""]
    assert table.GetTable().GetColumnByName("mm").IsNumeric()


def test_a_node_is_filed_under_its_volume(scene, ct):
    table = scene.AddNewNodeByClass("vtkMRMLTableNode")
    nodes.file_under(scene, table, ct)
    hierarchy = scene.GetSubjectHierarchyNode()
    parent = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(table))
    assert hierarchy.GetItemDataNode(parent) is ct
