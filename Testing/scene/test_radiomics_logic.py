import numpy as np
import pytest
import slicer

from drawing import GRID, ball
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.scene import nodes
from LungCADLib.scene.radiomics import RadiomicsLogic

MASKS = [ball((-10, 0, 0), 5), ball((12, 4, 3), 4)]
CT = Volume(np.random.default_rng(0).normal(-300, 90, GRID.shape).astype(np.int16), GRID)


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def inputs(scene):
    segmentation = nodes.new_segmentation(scene, "Nodules", GRID)
    for number, mask in enumerate(MASKS):
        nodes.set_segment(segmentation, mask, f"S{number}", "Nodule")
    return nodes.node_from_volume(scene, CT, "CT"), segmentation


def column(table, name):
    array = table.GetTable().GetColumnByName(name)
    return [array.GetValue(row) for row in range(table.GetNumberOfRows())]


def test_each_segment_gets_a_column_of_the_cores_values(scene, inputs):
    table = RadiomicsLogic(scene).compute(*inputs)
    for title, mask in zip(["Nodule", "Nodule (S1)"], MASKS, strict=True):
        found = dict(zip(column(table, "Feature"), column(table, title), strict=True))
        assert found == extract_features(CT, mask).values
    assert not any(column(table, "Notes"))


def test_an_empty_segment_gets_a_reason_and_the_table_is_reused(scene, inputs):
    logic = RadiomicsLogic(scene)
    table = logic.compute(*inputs)
    inputs[1].GetSegmentation().AddEmptySegment("S2", "Blank")
    assert logic.compute(*inputs, segment_ids=["S0", "S2"], table_node=table) is table
    assert table.GetNumberOfColumns() == 4
    assert set(column(table, "Blank")) == {""}
    assert set(column(table, "Notes")) == {"Blank: The mask is empty"}


def test_no_segments_is_an_error_that_leaves_no_table(scene, inputs):
    with pytest.raises(InputError, match="at least one segment"):
        RadiomicsLogic(scene).compute(inputs[0], nodes.new_segmentation(scene, "None"))
    assert scene.GetNumberOfNodesByClass("vtkMRMLTableNode") == 0
