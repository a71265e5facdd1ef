import numpy as np
import pytest

from drawing import ball
from label_files import write_labels
from LungCADLib.anatomy.lobe_files import check_sides, identify_lobes, read_lobe_file
from LungCADLib.anatomy.lobes import locate_lobe
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import unite
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.scan import Scan

GRID = Grid((60, 50, 70), (4, 4, 4), (-140, -100, -120))
# In the order in which TotalSegmentator and lungmask number them.
MIDDLES = {
    ("left", "upper"): (70, -40, 40),
    ("left", "lower"): (70, 60, -40),
    ("right", "upper"): (-70, -10, 70),
    ("right", "middle"): (-70, -60, -30),
    ("right", "lower"): (-70, 60, -40),
}
LOBES = [ball(at, 25, GRID) for at in MIDDLES.values()]
NAMES = [f"lung_{lobe}_lobe_{side}" for side, lobe in MIDDLES]
SCAN = Scan(Volume(-850 * sum(lobe.voxels for lobe in LOBES), GRID), "ct", 4)


def label_map(values, organs=()):
    """A value of 0 leaves a lobe out. Organs are cubes in a row under the lungs."""
    labels = sum(value * lobe.voxels for value, lobe in zip(values, LOBES, strict=True))
    for number, value in enumerate(value for value in organs if value not in values):
        row, column = divmod(number, 14)
        labels[:5, 5 * row : 5 * row + 4, 5 * column : 5 * column + 4] = value
    return labels.astype(np.uint8)


def located(lobes):
    return [locate_lobe(lobes, at) for at in MIDDLES.values()]


def read(tmp_path, labels, names=None):
    return read_lobe_file(write_labels(tmp_path / "lobes.nii.gz", labels, GRID, names), SCAN)


def test_lobes_are_told_by_their_names():
    names = ["Left Upper Lobe", "lll", NAMES[2], "RML", "inferior lobe of right lung"]
    contours = [*map(Contour, names, LOBES), Contour("RML bronchus", ball((0, 0, 0), 5, GRID))]
    assert located(identify_lobes(contours, SCAN.volume)) == list(MIDDLES)


@pytest.mark.parametrize(
    ("values", "organs"),
    [
        pytest.param((1, 2, 3, 4, 5), (), id="lungmask"),
        pytest.param((4, 5, 1, 2, 3), (), id="right lung first"),
        pytest.param((1, 2, 3, 5, 4), (), id="middle lobe last"),
        pytest.param(range(10, 15), range(1, 118), id="TotalSegmentator"),
        pytest.param(range(13, 18), range(1, 105), id="TotalSegmentator 1"),
    ],
)
def test_lobes_without_names_are_read_despite_stray_voxels(tmp_path, values, organs):
    labels = label_map(values, organs)
    labels[30, 25, 33:36] = 200
    labels[58, 48, 1] = values[0]
    lobes = read(tmp_path, labels)
    assert located(lobes) == list(MIDDLES)
    assert locate_lobe(lobes, GRID.to_lps((58, 48, 1))) is None


@pytest.mark.parametrize(
    "values", [(1, 2, 0, 4, 5), (1, 2, 0, 0, 0), (0, 0, 3, 4, 5), (10, 0, 12, 0, 0)]
)
def test_a_known_numbering_may_lack_lobes(tmp_path, values):
    expected = [key if value else None for key, value in zip(MIDDLES, values, strict=True)]
    assert located(read(tmp_path, label_map(values))) == expected


def test_a_label_table_names_the_lobes_whatever_their_numbers(tmp_path):
    values = (40, 7, 21, 3, 90)
    names = {1: "spleen", 2: "liver"} | dict(zip(values, NAMES, strict=True))
    assert located(read(tmp_path, label_map(values, range(1, 30)), names)) == list(MIDDLES)


def test_a_folder_has_a_file_for_each_structure_and_some_are_empty(tmp_path):
    for name, lobe in zip(NAMES, LOBES, strict=True):
        write_labels(tmp_path / f"{name}.nii.gz", lobe.voxels & ("middle" not in name), GRID)
    for unread in ("liver.nii.gz", f"._{NAMES[0]}.nii.gz", "statistics.json"):
        (tmp_path / unread).write_text("not read")
    expected = [None if "middle" in key else key for key in MIDDLES]
    assert located(read_lobe_file(tmp_path, SCAN)) == expected


def test_lungmasks_dicom_file_is_read(tmp_path):
    path = write_labels(tmp_path / "lobes.dcm", label_map((1, 2, 3, 4, 5)), GRID)
    assert located(read_lobe_file(path, SCAN)) == list(MIDDLES)


def test_an_image_in_memory_is_read():
    image = Volume(label_map((1, 2, 3, 4, 5)), GRID).to_sitk()
    assert located(read_lobe_file(image, SCAN)) == list(MIDDLES)


@pytest.mark.parametrize(
    ("values", "organs", "message"),
    [
        pytest.param((2, 2, 1, 1, 1), (), "five labels", id="lungmask's two lungs"),
        pytest.param((0, 0, 1, 2, 0), (), "five labels", id="two on the right"),
        pytest.param((1, 1, 1, 1, 1), (), "five labels", id="one mask"),
        pytest.param((0,) * 5, (5, *range(20, 31), 1), "five labels", id="spleen and liver"),
        pytest.param((0,) * 5, (), "empty", id="empty"),
    ],
)
def test_other_labels_are_not_taken_for_lobes(tmp_path, values, organs, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, label_map(values, organs))


def test_a_folder_without_lobes_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no mask of a lobe"):
        read_lobe_file(tmp_path, SCAN)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        pytest.param((2, 4, 0, 3, 1), "left upper lobe .* lies in the right lung", id="sides"),
        pytest.param((1, 0, 2, 3, 4), "left upper lobe .* below the lower", id="heights"),
    ],
)
def test_lobes_are_checked_against_the_lungs(order, message):
    lungs = {"left": unite(LOBES[:2]), "right": unite(LOBES[2:])}
    check_sides(dict(zip(MIDDLES, LOBES, strict=True)), lungs)
    with pytest.raises(InputError, match=message):
        check_sides({key: LOBES[at] for key, at in zip(MIDDLES, order, strict=True)}, lungs)
