import numpy as np
import pytest
import slicer
import vtk

from drawing import ball
from LungCADLib.errors import DoubtfulPriorError, InputError, UnknownIntervalError, explain
from LungCADLib.geometry.grid import Grid
from LungCADLib.scene import nodes
from LungCADLib.scene.detection import DetectionLogic
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.search import Search
from LungCADLib.scene.surfaces import surface_of
from LungCADLib.workflows.worker_process import Launch, ScanWorker


def review_of(volume, scene=None):
    scene = scene or slicer.vtkMRMLScene()
    return ReviewLogic(scene, nodes.node_from_volume(scene, volume, "CT"))


def test_a_worker_finds_what_this_process_finds(phantom, phantom_analysis, tmp_path):
    stages = []
    search = Search(
        review_of(phantom.volume),
        ScanWorker(Launch(scratch=tmp_path)),
        lambda *at: stages.append(at),
    )
    findings = search.finish().findings
    assert [one.volume_mm3 for one in findings.nodules] == [
        one.volume_mm3 for one in phantom_analysis.findings.nodules
    ]
    assert findings.scan.name == "CT"
    assert ("lungs", 0.15) in stages
    assert not list(tmp_path.iterdir())


def test_a_cancelled_search_leaves_no_file_and_no_node(phantom, tmp_path):
    review = review_of(phantom.volume)
    Search(review, ScanWorker(Launch(scratch=tmp_path))).cancel()
    assert review.results is None
    assert not list(tmp_path.iterdir())


def test_a_failed_search_names_its_cause(phantom, tmp_path):
    review = review_of(phantom.volume.cropped((slice(0, 8), slice(0, 200), slice(0, 200))))
    with pytest.raises(InputError, match="No lungs"):
        Search(review, ScanWorker(Launch(scratch=tmp_path))).finish()
    assert not list(tmp_path.iterdir())


def test_a_result_is_not_laid_on_a_ct_that_moved_meanwhile(phantom):
    review = review_of(phantom.volume)
    search = Search(review)
    review.volume.SetOrigin(0, 0, 0)
    with pytest.raises(InputError, match="moved during the search"):
        search.finish()
    assert review.results is None


def test_an_earlier_ct_in_the_scene_serves_as_the_prior(phantom, phantom_analysis):
    today = review_of(phantom.volume)
    earlier = review_of(phantom.volume, today.scene)
    for review in (today, earlier):
        review.show(phantom_analysis)
    earlier.decide("N1", state="rejected")
    with pytest.raises(UnknownIntervalError):
        today.compare(earlier)
    findings = today.compare(earlier, 365)
    assert today.results.prior_volume.GetName() == "Prior of 365 days earlier"
    assert {one.change for one in findings.nodules} == {"stable"}
    assert sum(one.marked for one in findings.prior.nodules) == len(findings.nodules) - 1


def test_a_window_can_leave_the_commands_option_out_of_a_message():
    error = DoubtfulPriorError("It is later")
    assert (error.cause, explain(error)[1].endswith("--trust-prior")) == ("It is later", True)


def test_resampling_keeps_places_and_refuses_a_size_that_would_fill_the_memory(phantom):
    review = review_of(phantom.volume)
    logic, nodule = DetectionLogic(review.scene), phantom.nodules[0]
    coarse = nodes.volume_from_node(logic.resample(review.volume, 2))
    assert coarse.grid.spacing_mm == pytest.approx([2, 2, 2])
    assert coarse.voxels[coarse.grid.nearest_voxel(nodule.center_lps_mm)] > -100
    with pytest.raises(InputError, match="voxels"):
        logic.resample(review.volume, 0.1)


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_surface_lies_where_its_mask_does(mirror):
    grid = Grid((30, 30, 30), (1, 1, 1), (0, 0, 0), np.eye(3)[::-1] * [1, 1, mirror])
    mask = ball((15 * mirror, 15, 15), 8, grid)
    surface, mass = surface_of([mask], 0.4), vtk.vtkMassProperties()
    mass.SetInputData(surface)
    assert surface.GetCenter() == pytest.approx(nodes.lps_to_ras(mask.center_lps_mm), abs=0.1)
    assert mass.GetVolume() == pytest.approx(mask.volume_mm3, rel=0.05)
