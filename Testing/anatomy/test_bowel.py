import numpy as np
import pytest

from drawing import ball
from LungCADLib.anatomy.bowel import without_bowel
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume

GRID = Grid((130, 70, 70), np.full(3, 2.0), (-70, -70, -150))
LUNG = ball(radius_mm=(60, 60, 100), grid=GRID).voxels


def kept(pocket_center, pocket_hu):
    """The shares kept of the lung, and of a pocket that a thin wall parts from it."""
    wall, pocket = (ball(pocket_center, radius_mm, GRID).voxels for radius_mm in (22, 19))
    hu = np.select([pocket, wall, LUNG], [pocket_hu, -550, -860], 30)
    air = without_bowel(Volume(hu, GRID), hu < -500)
    return air[LUNG & ~wall].mean(), air[pocket].mean()


def test_gas_under_a_thin_diaphragm_is_not_lung():
    assert kept((0, 0, -118), -990) == (1, 0)


@pytest.mark.parametrize(("center", "hu"), [((0, 0, -118), -860), ((40, 0, 0), -990)])
def test_walled_off_lung_and_bullae_stay(center, hu):
    assert kept(center, hu) == (1, 1)
