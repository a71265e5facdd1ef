"""The simulated batches: their labels must lie on what was painted."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from drawing import ball
from LungCADLib.anatomy.chest_labels import ORGANS
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.detector.judge_lessons import Lessons
from LungCADLib.training.detector.mistakes import scan_mistakes
from LungCADLib.training.packing import pack_body, pack_nodules, pack_scan
from LungCADLib.training.simulation import clicks, closeups, organs
from LungCADLib.training.simulation.chests import simulate_chests
from LungCADLib.training.simulation.crops import SIZE, CropSimulator, Painting
from LungCADLib.training.simulation.fields import blur
from LungCADLib.training.simulation.sources import (
    PackedNodules,
    PackedScan,
    PackedScans,
    random_poses,
)


@dataclass
class PhantomScan:
    volume: Volume
    nodules: list
    excluded: tuple = ()

    def read(self):
        return self.volume


@pytest.fixture(scope="module")
def packed(tmp_path_factory, phantom):
    folder = tmp_path_factory.mktemp("packed")
    known = [Annotation("", tuple(n.center_lps_mm), n.diameter_mm) for n in phantom.nodules]
    pack_scan(PhantomScan(phantom.volume, known), folder / "lungs.npz")
    heart = ball((10, -20, -20), 25, phantom.volume.grid)
    organs = Volume(heart.voxels.astype(np.uint8), heart.grid)
    pack_body(PhantomScan(phantom.volume, known), folder / "body.npz", lambda _: organs)
    crop = Grid((5, 90, 90), (2.5, 0.7, 0.7), (-31, -31, -5))
    mask = ball((0, 0, 0), 6, crop)
    image = Volume(np.where(mask.voxels, 20, -850).astype(np.int16), crop)
    pack_nodules([OutlinedNodule.from_masks("a", "p", image, [mask], 5)], folder / "nodules.npz")
    return folder


@pytest.fixture
def simulator(packed):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    return CropSimulator(
        PackedScans([packed / "lungs.npz"], rng), PackedNodules(packed / "nodules.npz"), rng
    )


def assert_outlines_lie_at_their_labels(crops):
    lesions = (crops.labels > 0).nonzero().tolist()
    assert lesions
    for crop, slot in lesions:
        center, diameter = crops.centers[crop, slot], crops.diameters[crop, slot].item()
        pieces, _ = ndimage.label(crops.votes[crop] > 0.05, np.ones((3, 3, 3)))
        voxels = np.argwhere(pieces)
        own = pieces[tuple(voxels[np.linalg.norm(voxels - center.numpy(), axis=1).argmin()])]
        votes = crops.votes[crop].numpy() * (pieces == own)
        assert ndimage.center_of_mass(votes) == pytest.approx(center.tolist(), abs=1)
        assert ball_diameter_mm(votes.sum()) == pytest.approx(diameter, rel=0.15)


@pytest.mark.parametrize("painting", [Painting(1.0, (5, 16)), Painting(1.0, (5, 9), 8, 4, 24)])
def test_painted_lesions_lie_at_their_labels_also_when_mirrored(simulator, painting):
    crops = replace(simulator, learns_scan_nodules=False).painted(2, painting)
    for shown in (crops, *(crops.mirrored(simulator.rng) for _ in range(4))):
        assert_outlines_lie_at_their_labels(shown)


def test_a_real_nodule_lies_at_its_label_and_is_not_repeated_beyond_its_slices(simulator):
    crops = simulator.in_place(3, 1.0)
    assert_outlines_lie_at_their_labels(crops)
    for hu, votes in zip(crops.hu, crops.votes, strict=True):
        assert hu[votes > 0.9].median() > -200
        assert (hu[votes.sum((1, 2)) == 0] > -300).sum() < 0.1 * votes.sum()


def test_a_scans_own_nodule_is_found_in_a_cube_at_any_pose(packed):
    scan, rng = PackedScan(packed / "lungs.npz"), np.random.default_rng(0)
    centers_mm = scan.findings[0, :3] + rng.uniform(-15, 15, (4, 3))
    cubes = scan.cubes(centers_mm, random_poses(4, 1.0, 2.0, 2.0, rng), SIZE)
    for hu, findings in zip(cubes.hu, cubes.findings, strict=True):
        nearest = findings[(findings[:, :3] - SIZE / 2).norm(dim=1).argmin()]
        assert hu[tuple(nearest[:3].round().int())] > -150


def test_opaque_lung_is_dense_and_the_right_lung_is_on_the_right(packed):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    chests = simulate_chests(PackedScans([packed / "body.npz"], rng), 4, rng)
    for shown in (chests, *(chests.mirrored(rng) for _ in range(4))):
        right, left, opaque, _ = shown.labels.transpose(0, 1) > 0.9
        assert shown.hu[opaque].median() > -500 > shown.hu[(right | left) & ~opaque].median()
        assert right.nonzero()[:, 3].float().mean() < left.nonzero()[:, 3].float().mean()


def test_an_organs_label_moves_with_it(packed):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    chests = simulate_chests(PackedScans([packed / "body.npz"], rng), 2, rng, healthy=True)
    is_heart = chests.organs == 1
    assert is_heart.sum() > 200
    assert (chests.hu[is_heart] > -300).float().mean() > 0.9
    assert not chests.labels[:, 2:].any()


def test_the_outliners_views_show_their_lesion_near_the_middle(simulator):
    views = clicks.painted_views(simulator.scans, simulator.nodules, 24, simulator.rng)
    shown = (views.votes * views.known).sum((1, 2, 3)) > 20
    near = views.votes[:, 12:20, 12:20, 12:20].amax((1, 2, 3)) > 0.5
    assert shown.sum() >= 12
    assert near[shown].float().mean() > 0.85


def middles_hu(shown):
    return shown.hu[:, 14:18, 14:18, 14:18].flatten(1).mean(1)


def test_a_painted_closeup_is_centred_on_its_lesion(simulator):
    scan = simulator.scans.draw()
    shown = closeups.painted([scan] * 4, simulator.nodules, 12, False, simulator.rng)
    lesions = shown.hu[shown.labels > 0]
    assert len(lesions) > 20
    # On average the walls cancel out, and the lesions remain.
    mean = blur(lesions.mean(0)[None], 2.0)[0]
    assert np.unravel_index(int(mean.argmax()), mean.shape) == pytest.approx([15.5] * 3, abs=2)


def test_a_place_beside_a_real_nodule_is_shown_in_its_stead(simulator):
    beside_mm = np.array([[0.0, 0, 0], [0, 0, 3], [0, 12, 0], [0, -9, 9]])
    rows, steps_mm = np.zeros(4, dtype=int), np.ones(4)
    shown = closeups.of_slabs(simulator.nodules, rows, beside_mm, steps_mm, rows, simulator.rng)
    assert (middles_hu(shown) > -400).tolist() == [True, True, False, False]


class Brightness(torch.nn.Module):
    """Proposes every cell that is denser than lung and than its neighbours."""

    def forward(self, block, log_step):
        cells = torch.nn.functional.avg_pool3d(block.float(), 4)
        return torch.cat([10 * cells, 0 * cells, 0 * cells, 0 * cells, 0 * cells + 2], 1)


def test_a_mistake_is_where_the_proposer_answered_and_never_on_a_nodule(simulator):
    scan = simulator.scans.draw()
    mistakes = scan_mistakes(Brightness(), scan, simulator.rng)
    for *center_mm, diameter_mm, _ in scan.findings:
        assert np.linalg.norm(mistakes.places_mm - center_mm, axis=1).min() > diameter_mm / 2
    believed = mistakes.places_mm[mistakes.beliefs > 0.9][::20]
    cubes = scan.cubes(believed, np.tile(np.eye(3), (len(believed), 1, 1)), 2)
    assert (cubes.hu.mean((1, 2, 3)) > -300).float().mean() > 0.9


def test_a_painted_nodule_that_the_judge_misses_comes_back_more_often(simulator):
    lessons, showings = Lessons(simulator, Brightness(), 1), {}
    for _ in range(40):
        shown = lessons.draw()
        is_missed = shown.step_mm > 1.2
        lessons.note(torch.where(is_missed, 1 - shown.labels, shown.labels).clamp(0, 1))
        for hu, missed in zip(shown.hu[:14], is_missed.tolist(), strict=False):
            key = missed, hu.amax().item(), hu.amin().item()  # The same when it is mirrored.
            showings[key] = showings.get(key, 0) + 1
    missed, found = ([n for key, n in showings.items() if key[0] == kind] for kind in (True, False))
    assert np.mean(missed) > 2 * np.mean(found)


@pytest.mark.parametrize("has_belly", [True, False])
def test_a_hernia_lies_on_the_diaphragm_and_so_never_in_a_scan_without_one(has_belly, monkeypatch):
    monkeypatch.setattr(organs, "HERNIA_SHARE", 1)
    torch.manual_seed(0)
    lungs, labels = torch.zeros(6, 2, 80, 80, 80), torch.zeros(6, 80, 80, 80)
    lungs[:, 0, 20:70, 20:60, 10:30] = lungs[:, 1, 20:70, 20:60, 50:70] = 1
    labels[:, :20, 20:60, 10:70] = has_belly * (1 + ORGANS.index("abdomen"))
    labels[:, 22:48, 22:42, 30:50] = 1 + ORGANS.index("heart")
    labels[:, :60, 52:58, 38:44] = 1 + ORGANS.index("aorta")
    *_, changed = organs.with_hernia(40 - 900 * lungs.sum(1), lungs, labels)
    levels = (changed != labels).nonzero()[:, 1]
    assert (len(levels) > 6 * 100) == has_belly
    assert (levels < 42).all()
