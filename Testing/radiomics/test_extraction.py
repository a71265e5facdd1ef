import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from drawing import GRID, ball
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics import engine
from LungCADLib.radiomics.derivatives import gradient_magnitude, laplacian_of_gaussian
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.preprocessing import preprocess
from LungCADLib.radiomics.region import Region
from LungCADLib.radiomics.settings import RadiomicsSettings

NATIVE = RadiomicsSettings(spacing_mm=0)
MASK = ball((1, 2, 0), np.array([6, 4, 5]))
NOISE = np.random.default_rng(0).normal(0, 50, GRID.shape)
CT = Volume((np.where(MASK.voxels, 30, -850) + NOISE).astype(np.int16), GRID)


def voxels_at(*indices):
    voxels = np.zeros(GRID.shape, dtype=bool)
    voxels[tuple(np.transpose(indices))] = True
    return Mask(voxels, GRID)


def test_the_default_is_1874_finite_features():
    features = extract_features(CT, MASK)
    assert len(features.values) == 1874
    assert np.isfinite(list(features.values.values())).all()
    assert not features.notes
    assert features.values["original_shape_VoxelVolume"] == pytest.approx(MASK.volume_mm3, 0.01)


def test_a_row_of_four_voxels_gives_the_values_worked_out_on_paper():
    mask = voxels_at(*((12, 30, column) for column in range(30, 34)))
    voxels = CT.voxels.copy()
    voxels[mask.voxels] = [-10, -1, 0, 60]  # Grey levels 1, 1, 2 and 4.
    values = extract_features(Volume(voxels, GRID), mask, NATIVE).values
    expected = {
        "shape_Maximum3DDiameter": 4 * 0.8,
        "firstorder_Entropy": 1.5,
        "firstorder_Median": -0.5,
        "glcm_Contrast": (0 + 1 + 4) / 3,
        "glcm_MaximumProbability": 2 / 6,
        "glrlm_LongRunEmphasis": (4 + 1 + 1) / 3,
        "glszm_ZonePercentage": 3 / 4,
        "gldm_LargeDependenceEmphasis": (4 + 4 + 1 + 1) / 4,
        "ngtdm_Coarseness": 1 / (0.5 * 0.5 + 0.25 * 0.5 + 0.25 * 2),
    }
    assert {name: values[f"original_{name}"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("settings", [RadiomicsSettings(), NATIVE])
def test_a_generous_crop_gives_the_whole_scans_features(settings):
    scan = Volume(CT.voxels.copy(), GRID)
    scan.voxels[0, 0, 0] = 3000  # Would rescale four filters if it were seen.
    z, y, x = bounding_box(MASK.voxels)
    box = (
        slice(z.start - 5, z.stop + 6),
        slice(y.start - 18, y.stop + 15),
        slice(x.start - 13, 70),
    )
    whole = extract_features(scan, MASK, settings).values
    assert extract_features(scan.cropped(box), MASK.trimmed(), settings).values == whole


def test_how_the_files_are_stored_changes_nothing():
    flipped = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]]).T
    scan = CT.reoriented(flipped)
    scan = Volume(scan.voxels.astype(np.float32), scan.grid)
    mask = MASK.reoriented(np.eye(3))
    assert extract_features(scan, mask).values == extract_features(CT, MASK).values


def test_resampling_is_itks_cubic_spline_centred_on_the_nodule():
    box = bounding_box(MASK.voxels, margin=3)
    source = Volume(CT.voxels[box] + 0.25, GRID.cropped(box))
    crop = preprocess(source, MASK, RadiomicsSettings())
    nodule = MASK.trimmed().grid.with_spacing(1.5)
    first = np.ceil(nodule.to_index(source.grid.corners_lps_mm()).min(axis=0) - 1e-3)
    grid = Grid(crop.voxels.shape, crop.spacing_mm, nodule.to_lps(first))
    like = Volume(crop.voxels, grid).to_sitk()
    expected = sitk.Resample(source.to_sitk(), like, sitk.Transform(), sitk.sitkBSpline)
    inner = (slice(1, -1),) * 3
    assert np.allclose(crop.voxels[inner], sitk.GetArrayFromImage(expected)[inner], atol=1e-4)
    assert grid.to_lps(crop.positions.mean(axis=1)) == pytest.approx(MASK.center_lps_mm, abs=0.1)


def test_derivatives_are_itks():
    crop = CT.cropped(bounding_box(MASK.voxels, margin=1))
    region = Region.of(crop.voxels, GRID.spacing_mm, np.ones(crop.grid.shape, dtype=bool))
    laplacian = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(crop.to_sitk(), 2.0, True))
    gradient = sitk.GetArrayFromImage(sitk.GradientMagnitude(crop.to_sitk()))
    assert np.allclose(laplacian_of_gaussian(region, 2.0), laplacian.ravel(), atol=1e-4)
    assert np.allclose(gradient_magnitude(region), gradient.ravel())


def test_taking_fewer_images_at_a_time_changes_nothing(monkeypatch):
    together = extract_features(CT, MASK).values
    monkeypatch.setattr(engine, "_BATCH_VOXELS", 1)
    assert extract_features(CT, MASK).values == pytest.approx(together, rel=1e-9)


def test_a_single_voxel_keeps_what_is_defined_and_says_why_not_the_rest():
    features = extract_features(CT, voxels_at((12, 30, 30)), NATIVE)
    assert features.values["original_firstorder_Mean"] == CT.voxels[12, 30, 30]
    assert "too small, with 1 voxel" in features.reasons["original_glcm_Contrast"]
    assert set(features.reasons) == {name for name, v in features.values.items() if np.isnan(v)}


@given(st.floats(0.3, 6), st.floats(-1, 1), st.sampled_from([0.5, 1, 1.5, 3]))
def test_resampling_keeps_the_masks_volume_and_never_empties_it(radius_mm, shift_mm, spacing_mm):
    mask = ball(GRID.to_lps((12, 30, 30)) + shift_mm * radius_mm / 2, radius_mm)
    resampled = preprocess(CT, mask, RadiomicsSettings(spacing_mm))
    voxel_mm3 = spacing_mm**3
    assert resampled.inside.sum() * voxel_mm3 == pytest.approx(
        max(mask.volume_mm3, voxel_mm3), abs=voxel_mm3 / 1.99
    )


def test_a_mask_past_the_size_limit_is_refused():
    grid = Grid((150, 150, 150), np.ones(3))
    everything = np.ones(grid.shape, dtype=np.int16)
    with pytest.raises(InputError, match="3,375,000 voxels, over the limit"):
        extract_features(Volume(everything, grid), Mask(everything, grid), NATIVE)


def test_a_thin_crop_loses_only_the_laplacians():
    box = (slice(11, 13), slice(0, 60), slice(0, 70))
    features = extract_features(CT.cropped(box), MASK.cropped(box))
    assert {name[:9] for name in features.reasons} == {"log-sigma"}
    assert "too small for the LoG filter" in features.notes[0]


def test_a_uniform_image_has_no_kurtosis_image():
    features = extract_features(Volume(np.full(GRID.shape, 40), GRID), MASK)
    assert features.notes == [
        "93 empty: the lbp-3D-k filter is undefined where the image is uniform"
    ]
    assert features.values["original_glcm_Correlation"] == 1


@pytest.mark.parametrize(
    ("volume", "mask", "message"),
    [
        (CT, Mask(np.zeros(GRID.shape), GRID), "mask is empty"),
        (CT, Mask(MASK.voxels, Grid(GRID.shape, GRID.spacing_mm, (500, 0, 0))), "outside"),
        (Volume(np.where(ndimage.binary_erosion(MASK.voxels), np.nan, 0), GRID), MASK, "numbers"),
        (Volume(CT.voxels * 1e4, GRID), MASK, "grey levels, over the limit"),
    ],
)
def test_bad_input_names_its_cause(volume, mask, message):
    with pytest.raises(InputError, match=message):
        extract_features(volume, mask)


@pytest.mark.parametrize(
    "options",
    [{"spacing_mm": -1}, {"spacing_mm": np.nan}, {"bin_width": 0}, {"log_sigmas_mm": (0,)}],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError, match="must be"):
        RadiomicsSettings(**options)
