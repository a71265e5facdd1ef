import numpy as np
import pytest

from dicom_files import ct_slices, save
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.pacs.choosing import choose


def torso(top_mm, bottom_mm, thickness_mm):
    """Part of a square body, whose lungs reach from 0 down to -40 mm."""
    heights_mm = np.arange(bottom_mm, top_mm, thickness_mm)
    hu = np.full((len(heights_mm), 16, 16), -1000, np.int16)
    hu[:, 2:14, 2:14] = 30
    hu[(heights_mm > -40) & (heights_mm < 0), 4:12, 4:12] = -850
    return Volume(hu, Grid(hu.shape, (thickness_mm, 5, 5), (0, 0, bottom_mm)))


CHEST, ABDOMEN = (5, -45), (-30, -70)


@pytest.mark.parametrize(
    ("best", "other"),
    [
        ((CHEST, 3, "B70f"), (ABDOMEN, 1, "B30f")),
        ((CHEST, 1.25, "LUNG"), (CHEST, 2.5, "STANDARD")),
        ((CHEST, 1.25, "STANDARD"), (CHEST, 0.625, "LUNG")),
        ((CHEST, 1, "Br40d"), (CHEST, 1, "Bl57d")),
        ((CHEST, 1, "FC01"), (CHEST, 1, "FC51")),
    ],
)
def test_anatomy_counts_first_then_thickness_then_kernel(tmp_path, best, other):
    for number, (extent_mm, thickness_mm, kernel) in enumerate((best, other), 1):
        header = {"SeriesNumber": number, "ConvolutionKernel": kernel, "BodyPartExamined": "CHEST"}
        save(ct_slices(torso(*extent_mm, thickness_mm), **header), tmp_path / str(number))
    series, account = choose(tmp_path)
    assert series.header.number == 1
    assert account.startswith("chose series 1 (")
    assert f"of {best[1]:g} mm, kernel '{best[2]}')" in account


def test_a_damaged_series_is_not_taken_for_no_chest_ct(tmp_path):
    for path in save(ct_slices(torso(*CHEST, 3)), tmp_path).iterdir():
        path.write_bytes(
            path.read_bytes().replace(b"\x28\0\x10\0US\2\0\x10", b"\x28\0\x10\0US\2\0\x20")
        )
    assert choose(tmp_path).series.problems
