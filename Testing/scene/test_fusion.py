import numpy as np
import pytest
import slicer

from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.fusion import fuse_masks
from LungCADLib.geometry.volume import Volume
from LungCADLib.scene import nodes
from LungCADLib.scene.fusion import FusionLogic

MASKS = {"a": ball((-12, 0, 0), 5), "b": ball((-11, 0, 0), 6), "c": ball((14, 0, 0), 3)}


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def readers(scene):
    node = nodes.new_segmentation(scene, "Readers", GRID)
    for key, mask in MASKS.items():
        nodes.set_segment(node, mask, key, f"Reader {key}")
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    return node


def ct_node(scene, grid=GRID):
    return nodes.node_from_volume(scene, Volume(np.zeros(grid.shape, np.int16), grid), "CT")


def unchanged(node):
    return all(same_voxels(nodes.mask_from_segment(node, key), m) for key, m in MASKS.items())


def test_fusing_makes_a_segmentation_and_a_table_under_the_ct(scene, readers):
    ct = ct_node(scene)
    result = FusionLogic(scene).fuse(readers, volume=ct)
    fused = nodes.mask_from_segment(result.segmentation, result.segment_ids[1])
    assert same_voxels(fused, fuse_masks([MASKS["a"], MASKS["b"]]))
    assert result.warnings == ("Nodule 2: drawn by one reader only",)
    outlines = [result.table.GetCellText(row, 2) for row in range(result.table.GetNumberOfRows())]
    assert outlines == ["Fused (mean)", "Reader a", "Reader b", "Fused (mean)", "Reader c"]
    assert nodes.segment_ids(readers) == list(MASKS)
    assert unchanged(readers)
    hierarchy = scene.GetSubjectHierarchyNode()
    assert hierarchy.GetNumberOfItemChildren(hierarchy.GetItemByDataNode(ct)) == 2


def test_fusing_into_the_readers_node_replaces_only_its_own_earlier_result(scene, readers):
    logic = FusionLogic(scene)
    first = logic.fuse(readers, output=readers)
    second = logic.fuse(readers, ["a", "b"], method="spectrum", output=readers, table=first.table)
    assert nodes.segment_ids(readers) == [*MASKS, first.segment_ids[2], second.segment_ids[1]]
    assert same_voxels(nodes.mask_from_segment(readers, second.segment_ids[1]), MASKS["a"])
    assert logic.reader_ids(readers) == list(MASKS)
    assert unchanged(readers)
    assert first.table.GetNumberOfRows() == 3


def test_a_saved_result_is_still_known_as_one(scene, readers, tmp_path):
    FusionLogic(scene).fuse(readers, output=readers)
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
    assert storage.WriteData(readers)
    assert storage.ReadData(readers)
    FusionLogic(scene).fuse(readers, output=readers)
    assert len(nodes.segment_ids(readers)) == len(MASKS) + 2


def test_readers_may_each_have_a_node_even_of_the_same_name(scene, readers):
    other = nodes.new_segmentation(scene, "Readers", GRID.with_spacing(1))
    nodes.set_segment(other, ball((14, 0, 0), 4), "c")
    result = FusionLogic(scene).fuse(readers, further=[other])
    assert [len(nodule.readers) for nodule in result.nodules] == [2, 2]


def test_an_empty_segment_is_reported(scene, readers):
    readers.GetSegmentation().AddEmptySegment("d", "Blank")
    assert "'Blank' of Readers is empty" in FusionLogic(scene).fuse(readers).warnings[0]


def test_bad_input_leaves_the_scene_as_it_was(scene, readers):
    corner = ct_node(scene, GRID.cropped((slice(0, 3),) * 3))
    count = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match="outside the CT"):
        FusionLogic(scene).fuse(readers, volume=corner)
    with pytest.raises(InputError, match="nothing to fuse"):
        FusionLogic(scene).fuse(readers, [])
    assert scene.GetNumberOfNodes() == count
