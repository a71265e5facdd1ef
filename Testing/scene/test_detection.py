import sys

import numpy as np
import pytest
import slicer
import vtk

from drawing import ball, same_voxels
from LungCADLib.cli import slicer_script
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from LungCADLib.scene.detection import DetectionLogic
from scene_files import open_bundle


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def ct(scene, phantom):
    return nodes.node_from_volume(scene, phantom.volume, "CT")


def assert_shows(result, findings):
    ids = [nodule.id for nodule in findings.nodules]
    centers = np.array([nodule.center_lps_mm for nodule in findings.nodules])
    assert nodes.segment_ids(result.segmentation) == ids
    assert nodes.segment_ids(result.anatomy)[:2] == ["right-lung", "left-lung"]
    assert nodes.points_from_node(result.points) == pytest.approx(centers, abs=0.01)
    assert [
        result.table.GetCellText(row, 0) for row in range(result.table.GetNumberOfRows())
    ] == ids
    for nodule in findings.nodules:
        mask = nodes.mask_from_segment(result.segmentation, nodule.id)
        assert mask.volume_mm3 == pytest.approx(nodule.volume_mm3, abs=0.1)
        assert mask.center_lps_mm == pytest.approx(nodule.center_lps_mm, abs=0.02)
        assert "27925004^Nodule" in nodes.segment_tag(
            result.segmentation, nodule.id, "TerminologyEntry"
        )


def test_results_are_filed_under_the_volume_and_do_not_pile_up(scene, ct, phantom_analysis):
    logic = DetectionLogic(scene)
    logic.show(ct, phantom_analysis)
    count = scene.GetNumberOfNodes()
    result = logic.run(ct)
    assert scene.GetNumberOfNodes() == count
    assert_shows(result, phantom_analysis.findings)
    hierarchy = scene.GetSubjectHierarchyNode()
    for node in (result.segmentation, result.points, result.table):
        assert hierarchy.GetItemParent(
            hierarchy.GetItemByDataNode(node)
        ) == hierarchy.GetItemByDataNode(ct)


def test_a_users_segments_and_edits_outlive_another_run(scene, ct, phantom, phantom_analysis):
    logic = DetectionLogic(scene)
    segmentation = logic.show(ct, phantom_analysis).segmentation
    painted = ball(phantom_analysis.findings.nodule("N1").center_lps_mm, 11, phantom.volume.grid)
    nodes.set_segment(segmentation, painted, "N1")
    mine = nodes.set_segment(segmentation, painted, name="Mine")
    result = logic.show(ct, phantom_analysis)
    assert len(result.findings.nodules) == len(phantom_analysis.findings.nodules)
    for id in ("N1", mine):
        assert same_voxels(nodes.mask_from_segment(segmentation, id), painted)


def test_a_parent_transform_is_honoured(scene, ct, phantom):
    transform = vtk.vtkTransform()
    transform.Translate(15, -30, 40)
    transform.RotateZ(10)
    parent = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    ct.SetAndObserveTransformNodeID(parent.GetID())
    result = DetectionLogic(scene).run(ct)
    assert_shows(result, result.findings)
    marked = nodes.points_from_node(result.points)
    for nodule in phantom.nodules:
        world = nodes.ras_to_lps(transform.TransformPoint(nodes.lps_to_ras(nodule.center_lps_mm)))
        assert np.linalg.norm(marked - world, axis=1).min() < 2


def test_a_failed_run_leaves_the_scene_alone(scene, phantom):
    air = Volume(np.full(phantom.volume.grid.shape, -1000, np.int16), phantom.volume.grid)
    node = nodes.node_from_volume(scene, air, "air")
    count = scene.GetNumberOfNodes()
    with pytest.raises(InputError):
        DetectionLogic(scene).run(node)
    assert scene.GetNumberOfNodes() == count


def test_each_stage_can_be_viewed(scene, ct, phantom):
    stages = DetectionLogic(scene).show_stages(ct)
    wall = phantom.nodules[3].center_lps_mm
    assert nodes.mask_from_segment(stages.lungs, "repaired").covers(wall)
    response = nodes.volume_from_node(stages.blob_response)
    assert response.voxels[response.grid.nearest_voxel(phantom.nodules[0].center_lps_mm)] > 0.5
    assert np.linalg.norm(nodes.points_from_node(stages.candidates) - wall, axis=1).min() < 5


def test_the_script_saves_a_scene_that_opens_whole(
    tmp_path, scene, phantom, phantom_analysis, capsys
):
    write_volume(phantom.volume, tmp_path / "in" / "ct.nii")
    (tmp_path / "in" / "damaged.nii").touch()
    command = [str(tmp_path / "in"), "--out", str(tmp_path / "out")]
    assert slicer_script.main(command, scene, sys.executable) == 1
    assert "1 failed" in capsys.readouterr().err

    (bundle,) = (tmp_path / "out").glob("*/scene.mrb")
    opened = open_bundle(bundle, tmp_path / "cache")
    logic, ct = DetectionLogic(opened), opened.GetFirstNodeByName("CT")
    result = logic.results(ct)
    assert result.findings.nodules == read_findings(bundle.parent).nodules
    assert_shows(result, result.findings)

    def kinds():
        """The lungs' node is made anew, and gets a storage node only when it is saved."""
        names = (node.GetClassName() for node in opened.GetNodes())
        return sorted(name for name in names if "Storage" not in name)

    before = kinds()
    assert_shows(logic.show(ct, phantom_analysis), phantom_analysis.findings)
    assert kinds() == before
