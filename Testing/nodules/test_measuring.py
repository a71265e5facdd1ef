import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import ball
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.nodules.measuring import measure_nodule

THIN = Grid((60, 64, 64), (0.8, 0.7, 0.7), (-22, -22, -24))


def scan(*parts):
    hu = np.full(THIN.shape, -850.0)
    for mask, value in parts:
        hu[mask.voxels] = value
    return smooth(Volume(hu, THIN), 0.5)


@given(st.tuples(*[st.floats(3, 14)] * 3))
def test_an_ellipsoid_has_its_axes_and_volume(radii_mm):
    mask = ball(radius_mm=radii_mm, grid=THIN)
    measured = measure_nodule(scan((mask, 20)), mask)
    assert measured.long_axis_mm == pytest.approx(2 * max(radii_mm[:2]), abs=1)
    assert measured.short_axis_mm == pytest.approx(2 * min(radii_mm[:2]), abs=0.7, rel=0.06)
    assert measured.largest.long_mm == pytest.approx(2 * max(radii_mm), abs=0.8, rel=0.06)
    assert measured.volume_mm3 == pytest.approx(4 / 3 * np.pi * np.prod(radii_mm), rel=0.1)
    assert measured.density == "solid"


def test_storage_order_changes_nothing():
    mask = ball(radius_mm=(4, 7, 10), grid=THIN)
    volume, turned = scan((mask, 20)), np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]])
    assert measure_nodule(volume.reoriented(turned), mask.reoriented(turned)) == measure_nodule(
        volume, mask
    )


def test_a_small_solid_nodule_stays_solid_on_thick_slices_where_only_axial_counts():
    mask, thick = ball(radius_mm=2.5, grid=THIN), THIN.with_spacing((3, 0.7, 0.7))
    drawn = Mask(resample(mask, thick, "area").voxels > 0.35, thick)
    measured = measure_nodule(resample(scan((mask, 20)), thick, "area"), drawn)
    assert resample(scan((mask, 20)), thick, "area").voxels[drawn.voxels].mean() < -300
    assert (measured.density, measured.largest) == ("solid", None)
