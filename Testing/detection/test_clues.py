"""The clutter of a scan, which is one of the confidence's clues."""

import numpy as np
import pytest

from LungCADLib.anatomy.chest_labels import ChestLabels
from LungCADLib.detection.confidence import USUAL_CLUTTER_PER_LITRE, place_clues
from LungCADLib.detection.proposals import Proposal
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume

GRID = Grid((50, 50, 50), (4, 4, 4))
LITRES = 4


def clutter(*places):
    """Of a chest whose lower half is lung. Each place is a centre, a diameter and a logit."""
    nothing, lung = (Volume(np.zeros(GRID.shape), GRID) for _ in range(2))
    lung.voxels[:25] = 1
    labels = ChestLabels(nothing, lung, nothing, nothing, nothing, {})
    proposals = [Proposal(np.array(center, float), *rest, None) for center, *rest in places]
    (value,) = set(place_clues(proposals, labels, 1.0)["clutter_per_litre"])
    return value


def spots(logit, z_mm=50):
    return [((x, y, z_mm), 5, logit) for x in range(70, 131, 15) for y in range(70, 131, 15)]


def test_faint_spots_in_the_lung_are_clutter():
    assert clutter(*spots(1)) == pytest.approx((25 + USUAL_CLUTTER_PER_LITRE) / (LITRES + 1))


@pytest.mark.parametrize(
    "places",
    [spots(8), spots(1, z_mm=150), [*spots(1), ((100, 100, 50), 70, 9)]],
    ids=["plain nodules", "outside the lung", "parts of a mass"],
)
def test_what_is_no_clutter_leaves_a_lung_clear(places):
    assert clutter(*places) == pytest.approx(USUAL_CLUTTER_PER_LITRE / (LITRES + 1))
