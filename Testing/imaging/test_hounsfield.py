import numpy as np
import pytest

from dicom_files import small_ct
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.image_files import read_volume

CHEST = small_ct(spacing_mm=(10, 12, 12))


def padded(voxels, value):
    voxels = voxels.astype(np.result_type(voxels, np.min_scalar_type(value)))
    voxels[:, [0, -1]] = value
    return voxels


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: (hu // 8 + 128).astype(np.uint8), "8-bit"),
        (lambda hu: (hu // 8 + 128).astype(np.float32), "8-bit"),
        (lambda hu: (hu + 1000) / 1400, "normalised"),
        (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
        (lambda hu: np.where(hu == hu.max(), np.nan, hu), "NaN"),
        (lambda hu: hu * 0 - 1000, "blank"),
        (lambda hu: hu + 1024, "offset by 1024"),
        (lambda hu: padded(hu + 1024, -2000), "offset by 1024"),
        (lambda hu: padded(hu + 1024, -1024), "offset by 1024"),
        (lambda hu: np.abs(hu + 850) // 2, "MR"),
        (lambda hu: hu.clip(-160, 240), "windowed"),
        (lambda hu: hu - 1024, "twice"),
    ],
)
def test_other_values_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=f"not in Hounsfield units.*{cause}"):
        as_hounsfield(Volume(change(CHEST.voxels), CHEST.grid))


@pytest.mark.parametrize("padding", [-1025, -2000, -3024, -32768, -100000, 32767, 62512])
def test_padding_becomes_air_and_the_input_is_untouched(padding):
    voxels = padded(CHEST.voxels, padding)
    result = as_hounsfield(Volume(voxels, CHEST.grid))
    assert result.voxels.dtype == np.int16
    np.testing.assert_array_equal(result.voxels, padded(CHEST.voxels, -1024))
    assert voxels[0, 0, 0] == padding


def test_fractions_are_rounded_and_metal_does_not_wrap_around():
    voxels = CHEST.voxels.astype(np.float32)
    voxels[5, 5, 5:9] = -850.7, 30.6, 4000, 70000
    result = as_hounsfield(Volume(voxels, CHEST.grid))
    assert result.voxels[5, 5, 5:9].tolist() == [-851, 31, 4000, 32767]


def test_a_crop_with_no_lung_or_nothing_else_is_accepted():
    crop = small_ct()
    for rows in (slice(0, 8), slice(8, 24)):
        part = crop.cropped((slice(0, 14), rows, slice(0, 32)))
        np.testing.assert_array_equal(as_hounsfield(part).voxels, part.voxels)


def test_real_crops_are_accepted(shared_data):
    crops = sorted(set((shared_data / "nodules").glob("*.nrrd")))
    crops = [path for path in crops if not path.name.endswith(".seg.nrrd")][::20]
    assert crops
    for crop in map(read_volume, crops):
        np.testing.assert_array_equal(as_hounsfield(crop).voxels, crop.voxels.clip(-1024))
