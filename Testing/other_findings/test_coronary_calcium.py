from dataclasses import replace

import numpy as np
import pytest

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_isotropic
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.scan import DicomSeries, Scan, Technique
from LungCADLib.other_findings.coronary_calcium import CoronaryCalcium
from LungCADLib.other_findings.shape import ChestImages, OtherDecision

LEFT_ARTERY, RIGHT_ARTERY = (51.5, -23.5, 3.0), (-51.5, -23.5, 3.0)
NOT_CORONARY = {
    "valve": (5.5, 0.5, 1.5),
    "ascending aorta": (-15.5, -23.5, 46.5),
    "descending aorta": (20.5, 58.5, 1.5),
    "rib cartilage": (20.5, -57.5, 1.5),
    "rim against the lung": (62.5, 0.5, 1.5),
}


def axes(grid):
    z, y, x = (
        start + step * index
        for start, step, index in zip(
            grid.origin_lps_mm[::-1],
            grid.spacing_mm,
            np.indices(grid.shape, sparse=True),
            strict=True,
        )
    )
    return x, y, z


def shapes(grid):
    x, y, z = axes(grid)
    return {
        "fat": (x / 64) ** 2 + (y / 60) ** 2 + (z / 75) ** 2 < 1,
        "heart": (x / 52) ** 2 + (y / 48) ** 2 + (z / 52) ** 2 < 1,
        "aorta": ((np.hypot(x + 15, y + 8) < 16) & (z > 20)) | (np.hypot(x - 20, y - 70) < 12),
    }


def chest(plaques=(), slice_mm=3.0, blood_hu=40, noise_hu=0, lowest_mm=-66):
    """A heart in its fat, between lungs. A plaque is a cube of 6 mm, given as (centre, HU)."""
    shape = (round((66 - lowest_mm) / slice_mm), 160, 160)
    grid = Grid(shape, (slice_mm, 1, 1), (-79.5, -69.5, lowest_mm + slice_mm / 2))
    drawn, (x, y, z) = shapes(grid), axes(grid)
    hu = np.where(drawn["fat"], -90.0, -850.0)
    hu[drawn["heart"] | drawn["aorta"]] = blood_hu
    for center, value_hu in plaques:
        offsets = (axis - middle + 0.25 for axis, middle in zip((x, y, z), center, strict=True))
        along_x, along_y, along_z = (np.abs(offset) < 3 for offset in offsets)
        hu[along_x & along_y & along_z] = value_hu
    if noise_hu:
        hu += np.random.default_rng(0).normal(0, noise_hu, shape)
    volume, coarse = Volume(hu.astype(np.int16), grid), grid.with_spacing(4)
    organs = {name: Mask(shapes(coarse)[name], coarse).trimmed() for name in ("heart", "aorta")}
    coarse_hu = resample_isotropic(volume, 2, "area")
    return ChestImages(Scan(volume, "heart", slice_mm), coarse_hu, {}, {}, organs, None, [])


def score(images):
    [(found, mask)] = CoronaryCalcium.find(images)
    return found, mask


@pytest.mark.parametrize(("value_hu", "weight"), [(199, 1), (200, 2), (399, 3), (400, 4)])
def test_the_score_is_the_area_times_the_weight_of_the_peak(value_hu, weight):
    found, mask = score(chest([(LEFT_ARTERY, value_hu)]))
    assert found.agatston == 2 * 36 * weight
    assert mask.volume_mm3 == 216
    assert mask.covers(np.array(found.center_lps_mm))


@pytest.mark.parametrize("slice_mm", [0.75, 1.5, 2.0, 6.0])
def test_the_score_does_not_depend_on_the_slices(slice_mm):
    found, _ = score(chest([(LEFT_ARTERY, 450)], slice_mm))
    assert found.agatston == 288


def test_the_order_of_the_axes_changes_nothing():
    images = chest([(LEFT_ARTERY, 450), (RIGHT_ARTERY, 250)], 1.5)
    turned = images.scan.volume.reoriented(np.diag([1.0, -1, -1]))
    found, mask = score(replace(images, scan=replace(images.scan, volume=turned)))
    assert found == score(images)[0]
    assert turned.grid.offset_of(mask.grid) is not None


@pytest.mark.parametrize("place", NOT_CORONARY)
def test_other_calcium_does_not_count(place):
    found, mask = score(chest([(NOT_CORONARY[place], 500)]))
    assert (found.agatston, found.grade, mask) == (0, "none", None)


def test_the_noise_of_a_low_dose_is_no_calcium_and_hides_none():
    assert score(chest(noise_hu=70))[0].agatston == 0
    found, _ = score(chest([(LEFT_ARTERY, 500)], noise_hu=70))
    assert found.agatston == pytest.approx(288, rel=0.25)


def test_there_is_no_score_with_contrast_in_the_blood_or_the_header():
    assert CoronaryCalcium.find(chest(blood_hu=95)) == []
    images = chest()
    series = DicomSeries("1.2", 1, "", None, (), (), technique=Technique(contrast=True))
    assert CoronaryCalcium.find(replace(images, scan=replace(images.scan, series=series))) == []


def test_there_is_no_score_with_metal_or_without_a_whole_heart():
    assert CoronaryCalcium.find(chest([(NOT_CORONARY["valve"], 3000)])) == []
    assert CoronaryCalcium.find(chest(lowest_mm=-18)) == []
    assert CoronaryCalcium.find(replace(chest(), organs={})) == []


def test_a_click_drops_a_plaque_and_another_brings_it_back():
    images = chest([(LEFT_ARTERY, 450), (RIGHT_ARTERY, 280)], 1.5, noise_hu=50)
    volume, (found, mask) = images.scan.volume, score(images)
    assert found.grade == "severe"
    fewer, smaller = found.clicked(volume, mask, LEFT_ARTERY)
    assert fewer.plaques == found.plaques[1:]
    assert fewer.grade == "moderate"
    assert not smaller.covers(np.array(LEFT_ARTERY))
    none, nothing = fewer.clicked(volume, smaller, RIGHT_ARTERY)
    assert (none.agatston, nothing) == (0, None)
    again, whole = fewer.clicked(volume, smaller, LEFT_ARTERY)
    assert again == found
    assert whole.volume_mm3 == mask.volume_mm3


def test_a_click_adds_what_the_search_left_out():
    images = chest([(NOT_CORONARY["valve"], 450)])
    found, mask = score(images)
    assert found.clicked(images.scan.volume, mask, NOT_CORONARY["valve"])[0].agatston == 288


def test_a_click_on_bone_is_refused():
    volume = chest().scan.volume
    volume.voxels[:, -30:, :30] = 300
    with pytest.raises(InputError, match="too large for a plaque"):
        CoronaryCalcium(agatston=0).clicked(volume, None, (-65, 75, 0))


@pytest.mark.parametrize("point", [RIGHT_ARTERY, (0, 0, 500)])
def test_a_click_on_no_calcium_is_refused(point):
    images = chest([(LEFT_ARTERY, 450)])
    found, mask = score(images)
    with pytest.raises(InputError, match="no calcium at this point"):
        found.clicked(images.scan.volume, mask, point)
    with pytest.raises(InputError, match="Choose a grade"):
        CoronaryCalcium().clicked(images.scan.volume, None, LEFT_ARTERY)


@pytest.mark.parametrize(
    ("agatston", "grade"),
    [(0, "none"), (1, "mild"), (99, "mild"), (100, "moderate"), (299, "moderate"), (300, "severe")],
)
def test_the_grade_is_that_of_cac_drs(agatston, grade):
    assert CoronaryCalcium(agatston=agatston).grade == grade


def test_a_readers_grade_is_not_shown_beside_a_score_that_contradicts_it():
    decision = OtherDecision(state="accepted", grade="severe")
    for found in (
        CoronaryCalcium(decision=decision),
        CoronaryCalcium(agatston=12, decision=decision),
    ):
        assert found.sentence == "Severe coronary calcium, by eye."
