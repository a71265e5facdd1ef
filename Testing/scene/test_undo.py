"""Random steps of every kind that can be undone: undone and redone, and saved and opened again."""

import random
from contextlib import suppress

import numpy as np
import pytest
import slicer

from drawing import ball
from drawn_results import BALLS, GRID, drawn_analysis, drawn_scan
from LungCADLib.errors import InputError
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.results.marks import detector_marks
from LungCADLib.scene import nodes, segments
from LungCADLib.scene.review import ReviewLogic
from scene_files import open_bundle

PLACES = [*BALLS, ((18, -6, -12), 4.0), ((-15, 10, 14), 3.5)]
SCAN, MASKS = drawn_scan(PLACES)


@pytest.fixture(scope="module")
def analysis():
    weak = WeakMark(center_lps_mm=PLACES[2][0], diameter_mm=8, confidence=0.2)
    drawn = drawn_analysis(SCAN, MASKS[:2], weak_marks=(weak,))
    return drawn.updated(detector_marks=tuple(detector_marks(drawn.findings)))


def review_of(analysis, scene=None, **options):
    scene = scene or slicer.vtkMRMLScene()
    logic = ReviewLogic(scene, nodes.node_from_volume(scene, SCAN.volume, "CT"), **options)
    logic.show(analysis)
    return logic


def seen(logic):
    """The findings, and each segment as the scene holds it."""
    node = logic.results.segmentation
    drawn = [segments.read_segment(node, id) for id in nodes.segment_ids(node)]
    return logic.update(), {part.id: (part.name, segments.fingerprint(part.mask)) for part in drawn}


def random_step(logic, analysis, rng):
    node, nodule = logic.results.segmentation, rng.choice(logic.update().every_nodule)
    id, (center, radius_mm) = nodule.id, rng.choice(PLACES)
    painted = ball(nodule.center_lps_mm, rng.uniform(2, 7), GRID)

    steps = [
        lambda: [logic.decide(id, state=rng.choice(["accepted", "rejected"]))],
        lambda: [logic.decide(id, long_axis_mm=rng.choice([None, 1, 9, 12]))],
        lambda: [logic.decide(id, density=rng.choice([None, "non-solid"]))],
        lambda: [logic.add_at(nodes.lps_to_ras(center))],
        lambda: [logic.resize(id, rng.choice([-1, 1]))],
        lambda: [logic.set_facts(purpose=rng.choice(["screening", "incidental"]))],
        lambda: [logic.set_threshold(rng.choice([0.1, 0.5, 0.85]))],
        lambda: [logic.show(analysis)],
        lambda: [nodes.set_segment(node, painted, id), logic.update()],
        lambda: [node.RemoveSegment(id), logic.update()] if id in logic.analysis.masks else [],
        lambda: [nodes.set_segment(node, ball(center, radius_mm, GRID), "mine"), logic.update()],
        lambda: [logic.add_segment("mine")],
        lambda: [logic.set_comment(rng.choice(["", "Mine."]))],
    ]
    with suppress(InputError):
        yield from rng.choice(steps)()


@pytest.mark.parametrize("seed", range(4))
def test_any_steps_can_be_undone_redone_saved_and_opened(analysis, seed, tmp_path):
    rng = random.Random(seed)
    logic = review_of(analysis, ask=lambda _: rng.random() < 0.7)
    states = [seen(logic)]
    while len(states) < 16:
        for _ in random_step(logic, analysis, rng):
            states += [now] if (now := seen(logic)) != states[-1] else []
        assert seen(logic) == states[-1], "a step that failed changed something"
    for state in states[-2::-1]:
        logic.undo()
        assert seen(logic) == state
    assert not logic.to_undo
    for state in states[1:]:
        logic.redo()
        assert seen(logic) == state

    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    scene = open_bundle(tmp_path / "scene.mrb", tmp_path / "scene")
    assert seen(ReviewLogic(scene, scene.GetFirstNodeByName("CT"))) == states[-1]
    logic.export(tmp_path / "out")
    ct = nodes.node_from_volume(scene, SCAN.volume, "again")
    findings, drawn = seen(ReviewLogic.open_folder(scene, tmp_path / "out", ct))
    last, outlines = states[-1]
    assert findings.model_copy(update={"warnings": last.warnings}) == last
    assert drawn == {id: outline for id, outline in outlines.items() if id != "mine"}


def test_undo_after_painting_and_two_clicks_takes_back_only_the_last_click(analysis):
    logic = review_of(analysis)
    nodes.set_segment(logic.results.segmentation, ball(BALLS[0][0], 6, GRID), "N1")
    first, second = (logic.add_at(nodes.lps_to_ras(center)) for center, _ in PLACES[2:])
    assert logic.undo().title == f"adding {second}"
    findings = logic.update()
    assert (findings.nodule(first).decision.state, findings.rejected) == ("accepted", ())
    assert findings.nodule("N1").long_axis_mm == pytest.approx(12, abs=0.5)


def test_a_stray_dab_that_is_declined_leaves_the_segment_too(analysis):
    logic = review_of(analysis, ask=lambda _: False)
    before, voxels = seen(logic), np.logical_or(*(ball(*at, GRID).voxels for at in BALLS))
    nodes.set_segment(logic.results.segmentation, type(MASKS[0])(voxels, GRID), "N1")
    with pytest.raises(InputError, match="separate piece"):
        logic.update()
    assert seen(logic) == before


def test_a_review_counts_as_saved_only_while_its_folder_holds_it(analysis, tmp_path):
    logic, folder = review_of(analysis), tmp_path / "out"
    logic.decide("N1", state="rejected")
    assert not logic.is_saved_in(folder)
    logic.export(folder)
    assert logic.is_saved_in(folder)
    logic.decide("N2", state="accepted")
    assert not logic.is_saved_in(folder)
    logic.undo()
    assert logic.is_saved_in(folder)
