import numpy as np
import pytest

from LungCADLib.findings.nodule import Place
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.measuring import measure_nodule
from LungCADLib.nodules.presence import is_vessel, look_for

GRID = Grid((40, 56, 56), (1.0, 0.7, 0.7), (-19.3, -19.3, -19.5))
POINTS = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1))


def ball(radius_mm):
    return Mask(np.linalg.norm(POINTS, axis=-1) <= radius_mm, GRID)


def lung(arms, vessel_mm, nodule_mm=0):
    """Vessels that leave the centre in these directions, and perhaps a nodule there."""
    dense = ball(nodule_mm / 2).voxels
    for arm in arms:
        way = np.array(arm) / np.linalg.norm(arm)
        along = (POINTS @ way).clip(0)[..., None]
        dense |= np.linalg.norm(POINTS - along * way, axis=-1) <= vessel_mm / 2
    return smooth(Volume(np.where(dense, 30.0, -850), GRID), 0.5)


BEND, FORK = [(1, 0, 0), (0, 1, 0.5)], [(0, 0, 1), (1, 0, -1), (-1, 0.5, -1)]


@pytest.mark.parametrize("arms", [BEND, FORK], ids=["bend", "fork"])
def test_a_vessel_is_told_from_a_nodule_on_it(arms):
    assert is_vessel(lung(arms, 4), ball(2.6))
    assert not is_vessel(lung(arms, 2.5, 6), ball(3))


def test_a_new_nodule_is_not_matched_to_the_bend_that_it_grew_on():
    now, outliner = lung(BEND, 4, 7.5), Model("outliner")
    nodule = measure_nodule(now, ball(3.75))
    place = Place(center_lps_mm=(0, 0, 0), covered=True, sure=True)
    assert look_for(nodule, lung(BEND, 4), place, outliner) is None
    assert look_for(nodule, now, place, outliner) is not None
