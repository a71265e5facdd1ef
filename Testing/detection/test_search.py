"""The shipped detector on kinds of lesion that are easy to miss, and with others' marks."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import ball
from LungCADLib.analysis.pipeline import OVERFLOW, analyze
from LungCADLib.analysis.settings import Settings
from LungCADLib.anatomy.chest import find_chest
from LungCADLib.detection import dense
from LungCADLib.detection.detectors import load_detector
from LungCADLib.detection.marks import Mark
from LungCADLib.detection.outlines import outline_marks
from LungCADLib.detection.proposals import Level, blocks_over
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model

# In the right lung of LIDC-IDRI-0003: a centre, a diameter, the wall's thickness, and the share
# of the air that the lesion takes.
LESIONS = {
    "small cavity": ((-60, 55, -150), 13, 3, 1),
    "thin-walled cavity": ((-85, 5, -215), 28, 2.5, 1),
    "large cavity": ((-65, 55, -215), 42, 6, 1),
    "faint ground glass": ((-70, 15, -130), 12, 5.99, 0.2),
}


@pytest.fixture(scope="module")
def sick_ct(shared_data):
    ct = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    ct = Volume(ct.voxels.astype(np.float32), ct.grid)
    for center, diameter_mm, wall_mm, share in LESIONS.values():
        site = ct.cropped(ct.grid.box_around(center, diameter_mm))
        outer, inner = (
            smooth(ball(center, radius_mm, site.grid), 0.6).voxels
            for radius_mm in (diameter_mm / 2, diameter_mm / 2 - wall_mm)
        )
        site.voxels[...] += share * outer * np.maximum(30 - site.voxels, 0)
        site.voxels[...] += inner * (-980 - site.voxels)
    return ct


@pytest.fixture(scope="module")
def sick(sick_ct):
    return analyze(Scan(sick_ct, "sick", 2.5)).findings


def mark_on(findings, kind):
    center, diameter_mm, *_ = LESIONS[kind]
    (nodule,) = [
        nodule
        for nodule in findings.nodules
        if np.linalg.norm(np.subtract(nodule.center_lps_mm, center)) < diameter_mm / 2 + 2
    ]
    return nodule


@pytest.mark.parametrize("kind", LESIONS)
def test_a_lesion_gets_one_mark_and_is_outlined_whole(sick, kind):
    assert mark_on(sick, kind).long_axis_mm > 0.8 * LESIONS[kind][1]
    assert mark_on(sick, kind).confidence >= 0.5


@pytest.mark.parametrize("kind", LESIONS)
def test_an_outline_keeps_to_its_lesion(sick, kind):
    assert mark_on(sick, kind).long_axis_mm < 1.2 * LESIONS[kind][1]


def test_a_cavity_is_not_widened_as_ground_glass_is(sick):
    assert mark_on(sick, "large cavity").equivalent_diameter_mm == pytest.approx(42, rel=0.08)


@pytest.mark.parametrize("confidence", [0.9, 0.45])
def test_a_doubtful_large_mark_does_not_swallow_a_surer_small_one(phantom, confidence):
    nodule = phantom.nodules[0]
    around = ball(nodule.center_lps_mm, 30, phantom.volume.grid).trimmed()
    marks = [
        Mark(nodule.center_lps_mm, nodule.diameter_mm, confidence),
        Mark(nodule.center_lps_mm + 12, 60, 0.2, outline=around),
    ]
    ((mask, mark),), _ = outline_marks(phantom.volume, marks, 0.1, Model("outliner"))
    assert mark.confidence == confidence
    assert mask.volume_mm3 == pytest.approx(nodule.mask.volume_mm3, rel=0.3)


@pytest.mark.parametrize(
    ("center", "diameter_mm", "confidence", "source", "is_kept"),
    [
        ((-85, 10, -170), 30, 0.4, None, False),
        ((-85, 10, -170), 30, 0.9, None, True),
        ((-85, 10, -170), 30, 0.4, "theirs.csv", True),
        (*LESIONS["thin-walled cavity"][:2], 0.4, None, True),
        (*LESIONS["large cavity"][:2], 0.4, None, True),
    ],
)
def test_only_a_doubtful_outline_of_plain_lung_is_left_out(
    sick_ct, center, diameter_mm, confidence, source, is_kept
):
    outline = ball(
        center, diameter_mm / 2, sick_ct.grid.cropped(sick_ct.grid.box_around(center, 30))
    )
    mark = Mark(np.array(center), diameter_mm, confidence, source, outline)
    outlined, _ = outline_marks(sick_ct, [mark], 0.1, Model("outliner"))
    assert len(outlined) == is_kept


@given(st.tuples(*[st.integers(1, 170)] * 3), st.sampled_from([1.0, 2.5]), st.randoms())
def test_some_block_answers_for_every_voxel_of_a_lung(shape, step_mm, random):
    grid = Grid(shape, (2, 2, 2), (-30, 10, 200))
    points = np.array([[random.randrange(size) for size in shape] for _ in range(12)])
    lung = Mask(np.zeros(shape, dtype=bool), grid)
    lung.voxels[tuple(points.T)] = True
    blocks = list(blocks_over(lung, Level(lung, step_mm, "linear")))
    for point in grid.to_lps(points):
        offsets = [(point - block.center_lps_mm)[::-1] / step_mm for block in blocks]
        assert any(
            np.all(np.abs(offset) < block.shape / 2 - 4)
            and block.band[0] < offset[0] < block.band[1]
            for offset, block in zip(offsets, blocks, strict=True)
        )


def test_countless_nodules_are_owned_up_to(phantom_scan, monkeypatch):
    monkeypatch.setattr(dense, "COUNTLESS", 5)
    assert OVERFLOW in analyze(phantom_scan).findings.warnings


def test_more_nodules_than_can_be_judged_are_owned_up_to(
    phantom_scan, phantom_analysis, monkeypatch
):
    assert OVERFLOW not in phantom_analysis.findings.warnings
    monkeypatch.setattr(dense, "FEWEST_JUDGED", 2)
    monkeypatch.setattr(dense, "MOST_JUDGED", 2)
    assert OVERFLOW in analyze(phantom_scan).findings.warnings


def test_a_scan_moved_by_half_a_voxel_keeps_its_confidences(phantom):
    hu = phantom.volume.voxels
    moved = Volume(
        (hu[1:] + hu[:-1]) / 2,
        phantom.volume.grid.cropped(np.s_[0.5 : len(hu) - 0.5, 0 : hu.shape[1], 0 : hu.shape[2]]),
    )
    marks = (
        load_detector(Model("detector"))
        .search(moved, find_chest(moved, Model("chest")), nullcontext)
        .marks
    )
    sure = np.array([mark.center_lps_mm for mark in marks if mark.confidence >= 0.5])
    for nodule in phantom.nodules:
        assert np.linalg.norm(sure - nodule.center_lps_mm, axis=1).min() < nodule.diameter_mm / 2


def test_another_detectors_marks_join_ours(phantom, phantom_scan, phantom_analysis, tmp_path):
    ours, elsewhere = phantom.nodules[0].center_lps_mm, (60, -30, -20)
    rows = [(*ours, 0.7), (*elsewhere, 0.6), (-60, 40, 30, 0.0001)]
    marks = tmp_path / "theirs.csv"
    lines = ["coordX,coordY,coordZ,probability", *(",".join(map(str, row)) for row in rows)]
    marks.write_text("\n".join(lines))
    findings = analyze(phantom_scan, Settings(marks=marks)).findings
    assert len(findings.nodules) == len(phantom_analysis.findings.nodules) + 1
    both, theirs = (nodule for nodule in findings.nodules if nodule.source == "theirs.csv")
    assert both.center_lps_mm == pytest.approx(ours, abs=1.5)
    assert both.confidence > 0.7
    assert theirs.confidence == 0.6
    assert [mark.confidence for mark in findings.weak_marks if mark.source] == [0.0001]
    with pytest.raises(InputError, match="`at`"):
        analyze(phantom_scan, Settings(marks=marks, points_lps_mm=[ours]))
