import pytest

from drawing import ball
from LungCADLib.anatomy.lobes import Anatomy, identify_lobes
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.contours import Contour

GRID = Grid((60, 50, 70), (4, 4, 4), (-140, -100, -120))
MIDDLES = {
    ("right", "upper"): (-70, -10, 70),
    ("right", "middle"): (-70, -60, -30),
    ("right", "lower"): (-70, 60, -40),
    ("left", "upper"): (70, -40, 40),
    ("left", "lower"): (70, 60, -40),
}
LUNGS = {side: ball((x, 0, 0), (55, 90, 115), GRID) for side, x in (("right", -70), ("left", 70))}


def contours(names):
    return [
        Contour(name, ball(at, 25, GRID)) for name, at in zip(names, MIDDLES.values(), strict=False)
    ]


@pytest.mark.parametrize("place", MIDDLES)
def test_the_middle_of_each_lobe_is_estimated_from_position(place):
    assert Anatomy(LUNGS, whole=True).locate(MIDDLES[place]) == (*place, "position")


def test_lungs_that_are_cut_off_give_only_the_side():
    assert Anatomy(LUNGS, whole=False).locate((70, 0, 0)) == ("left", None, None)


@pytest.mark.parametrize(
    "names",
    [
        "35142",
        ["lung_upper_lobe_right", "RML", "inferior lobe of right lung", "Left Upper Lobe", "lll"],
    ],
)
def test_a_lobe_segmentation_is_read_by_name_or_by_position(names):
    anatomy = Anatomy({}, lobes=identify_lobes(contours(names)))
    assert [anatomy.locate(at) for at in MIDDLES.values()] == [
        (*key, "segmentation") for key in MIDDLES
    ]


def test_two_nameless_labels_are_not_lobes():
    with pytest.raises(InputError, match="five labels"):
        identify_lobes(contours("12"))
