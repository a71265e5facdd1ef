"""A nodule measured at two visits that differ in more than the nodule."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drawing import ball
from drawn_results import drawn_analysis
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.history import with_change
from LungCADLib.findings.nodule import Place
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.timeline import earlier_visits
from LungCADLib.followup.comparison import as_earlier
from LungCADLib.followup.like_for_like import ScanPair, Sight
from LungCADLib.followup.resolution import Resolution
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from scan_pairs import coarse

GRID = Grid((32, 64, 64), (1.25, 0.7, 0.7), (-22, -22, -19.4))
CENTER, OUTLINER = (4, 0, 0), Model("outliner")
HERE = Place(center_lps_mm=CENTER, covered=True, sure=True)


def ct(diameter_mm, seed=0, hu=30):
    """A ball in noisy lung, with a wall at its side."""
    voxels = np.where(ball(CENTER, diameter_mm / 2, GRID).voxels, hu, -850.0)
    voxels[:, :, :9] = 30
    noise = np.random.default_rng(seed).normal(0, 20, GRID.shape)
    return Volume((smooth(Volume(voxels, GRID), 0.4).voxels + noise).astype(np.int16), GRID)


def visit(volume, mask=None):
    scan = Scan(volume, "ct", float(volume.grid.spacing_mm[0]))
    return scan, drawn_analysis(scan, [mask or outline_nodule(volume, CENTER, OUTLINER, 8).mask])


def compared(first, second, outliner=OUTLINER.version, **decision):
    """The later nodule with its change, and the prior. `decision` is that of the prior's reader."""
    (old_scan, old), (scan, new) = first, second
    images = PriorImages(old_scan.volume, old.masks)
    prior = as_earlier(old.findings, images, new.findings.scan, interval_days=365).prior
    prior = prior.model_copy(update={"outliner": outliner})
    axes = {name: mm for name, mm in decision.items() if name.endswith("axis_mm")}
    before = prior.nodules[0].model_copy(update={"decision": Decision(**decision), **axes})
    nodule = new.findings.nodules[0]
    pair = ScanPair(scan, images.volume, new.updated(prior=prior).findings, OUTLINER)
    like = pair.like_for_like(Sight(before, old.masks["N1"]), Sight(nodule, new.masks["N1"]), HERE)
    prior = prior.model_copy(
        update={"nodules": (before.model_copy(update={"like_for_like": like}),)}
    )
    return with_change(nodule, prior, "N1"), prior


@pytest.mark.parametrize("is_prior_coarse", [True, False])
@pytest.mark.parametrize(("diameter_mm", "change"), [(7, "stable"), (8.8, "growing")])
def test_another_protocol_neither_makes_nor_hides_growth(is_prior_coarse, diameter_mm, change):
    first, second = ct(7), ct(diameter_mm, seed=1)
    volumes = (coarse(first), second) if is_prior_coarse else (first, coarse(second))
    nodule, _ = compared(*map(visit, volumes))
    assert nodule.change == change
    assert nodule.growth.volume_percent == pytest.approx(100 * (diameter_mm / 7) ** 3 - 100, abs=25)


def test_a_prior_that_another_model_outlined_is_outlined_again_but_a_readers_is_not():
    timid, today = visit(ct(10), ball(CENTER, 3.5, GRID).trimmed()), visit(ct(10, seed=1))
    nodule, prior = compared(timid, today, "an older one")
    assert nodule.change == "stable"
    assert earlier_visits(nodule, prior)[0].mean_diameter_mm == pytest.approx(10, abs=1.2)

    nodule, prior = compared(timid, today, "an older one", outline_edited=True)
    assert nodule.change == "growing"
    assert earlier_visits(nodule, prior)[0].volume_mm3 == prior.nodules[0].volume_mm3
    nodule, prior = compared(timid, today, "an older one", long_axis_mm=6, short_axis_mm=5)
    assert earlier_visits(nodule, prior)[0].mean_diameter_mm == 5.5


def test_an_outline_that_takes_in_more_lung_is_no_growth():
    tight, loose = (visit(ct(8, n), ball(CENTER, 4 + n, GRID).trimmed()) for n in (0, 1))
    assert (compared(tight, loose)[0].change, compared(loose, tight)[0].change) == ("stable",) * 2


@settings(max_examples=25)
@example(7, 1.35, -550, -1)
@given(st.floats(6, 12), st.floats(1.27, 2), st.sampled_from([30, -550]), st.floats(-2, 2))
def test_real_growth_is_never_put_down_to_the_outlines(diameter_mm, ratio, hu, wall_gap_mm):
    later_mm = diameter_mm * ratio ** (1 / 3)
    x_mm = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1))[..., 0]
    wall = x_mm > CENTER[0] + later_mm / 2 + wall_gap_mm
    sights = []
    for seed, mm in enumerate((diameter_mm, later_mm)):
        volume = ct(mm, seed, hu)
        volume.voxels[wall] = 30
        outline = Mask(ball(CENTER, mm / 2, GRID).voxels & ~wall, GRID)
        sights.append(visit(volume, outline.trimmed()))
    was, now = (analysis.findings.nodules[0].volume_mm3 for _, analysis in sights)
    assert compared(*sights)[0].growth.volume_percent == pytest.approx(100 * now / was - 100, abs=1)


def test_under_one_protocol_and_model_the_earlier_size_is_the_one_reported():
    first = visit(ct(7))
    (past,) = earlier_visits(*compared(first, visit(ct(10, seed=1))))
    was = first[1].findings.nodules[0]
    assert (past.mean_diameter_mm, past.volume_mm3) == (was.size.mean_mm, was.volume_mm3)


@pytest.mark.parametrize(
    ("before", "now", "is_new"),
    [(ct(0.1), ct(6), True), (ct(6), ct(6), False), (ct(0.1), ct(3, hu=-740), False)],
    ids=["empty before", "there before", "too faint for the prior"],
)
def test_a_nodule_is_new_only_if_the_prior_would_have_shown_it(before, now, is_new):
    mask = ball(CENTER, 3, GRID).trimmed()
    scan, analysis = visit(now, mask)
    findings = analysis.findings
    prior = as_earlier(findings, PriorImages(None, {}), findings.scan, interval_days=9).prior
    pair = ScanPair(scan, coarse(before), analysis.updated(prior=prior).findings, OUTLINER)
    assert pair.was_absent(Sight(findings.nodules[0], mask), HERE) == is_new


def test_a_softer_kernel_is_seen_in_the_image_and_noise_is_not():
    sharp, again = (Resolution.of(ct(7, seed), 0) for seed in (0, 1))
    soft = Resolution.of(smooth(ct(7), np.array([0, 0.8, 0.8])), 0)
    assert (sharp.is_finer_than(soft), soft.is_finer_than(sharp)) == (True, False)
    assert not sharp.is_finer_than(again)
    assert sharp.is_finer_than(replace(sharp, thickness_mm=2.5))
