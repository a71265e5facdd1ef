"""LungCAD's engine against the real pyradiomics."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from benchmarks import radiomics_figures
from drawing import GRID, ball
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.image_files import read_volume
from LungCADLib.radiomics import pyradiomics_engine
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.plan import FILTERS
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.radiomics.shape import shape_features
from LungCADLib.workflows.cohort import load_nodule, read_cohort

radiomics = pytest.importorskip("radiomics")
needs_lbp_3d = pytest.mark.skipif(
    "sph_harm" not in dir(scipy.special), reason="pyradiomics' LBP-3D needs a SciPy below 1.17"
)

# pyradiomics' own rounding decides this one; see docs/figures.md.
TIED = "lbp-3D-m2_firstorder_RobustMeanAbsoluteDeviation"
PYRADIOMICS = RadiomicsSettings(engine="pyradiomics")


def differing(volume, mask, **options):
    chosen = RadiomicsSettings(**options)
    (comparison,) = radiomics_figures.compare([(volume, mask)], chosen)
    assert comparison.is_close.sum() > 1600
    return set(np.array(feature_names(chosen))[comparison.differs]) - {TIED}


def nodule(radius_mm=(6, 4, 5), dtype=np.int16):
    mask = ball((1, 2, 0), np.array(radius_mm))
    noise = np.random.default_rng(1).normal(0, 60, GRID.shape)
    voxels = ndimage.gaussian_filter(np.where(mask.voxels, 30.0, -850), 0.8) + noise
    return Volume(voxels.astype(dtype), GRID), mask


@needs_lbp_3d
@pytest.mark.parametrize("spacing_mm", [1.5, 0])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_generated_nodule_agrees(spacing_mm, dtype):
    assert not differing(*nodule(dtype=dtype), spacing_mm=spacing_mm)


@needs_lbp_3d
def test_other_settings_agree():
    assert not differing(*nodule(), spacing_mm=1, bin_width=40, log_sigmas_mm=(0.5, 1, 5))


@needs_lbp_3d
@pytest.mark.parametrize("slices", [1, 2, 3, 4])
def test_a_crop_that_ends_with_the_nodule_agrees(slices):
    volume, mask = nodule()
    box = (slice(10, 10 + slices), slice(26, 40), slice(28, 43))
    assert not differing(volume.cropped(box), mask.cropped(box), spacing_mm=0)


@needs_lbp_3d
def test_a_mask_with_holes_and_islands_agrees():
    volume, mask = nodule()
    speckled = mask.voxels & (np.random.default_rng(2).random(GRID.shape) < 0.3)
    assert not differing(volume, Mask(speckled, GRID), spacing_mm=0)


@settings(max_examples=60)
@given(arrays(bool, (3, 4, 4), fill=st.nothing()).filter(lambda voxels: voxels.sum() > 1))
def test_any_shape_agrees(voxels):
    from radiomics.shape import RadiomicsShape

    mask = Mask(voxels, Grid(voxels.shape, (2.1, 0.7, 1.3))).trimmed()
    expected = RadiomicsShape(mask.to_sitk(), mask.to_sitk()).execute()
    found = shape_features(mask.voxels, mask.grid.spacing_mm)
    assert {name: found[name] for name in expected} == pytest.approx(
        {name: float(v) for name, v in expected.items()}, 1e-9, 1e-6
    )


@needs_lbp_3d
def test_real_nodules_agree(shared_data):
    for row in read_cohort(shared_data / "nodules.csv")[100::500]:
        real = load_nodule(row)
        assert not differing(real.volume, real.mask)


@needs_lbp_3d
def test_the_ibsi_digital_phantom_agrees(assembled_data):
    folder = assembled_data / "ibsi" / "ibsi_1_digital_phantom" / "nifti"
    labels = read_volume(folder / "mask" / "mask.nii.gz")
    image = read_volume(folder / "image" / "phantom.nii.gz")
    assert not differing(image, Mask(labels.voxels, labels.grid), spacing_mm=0, bin_width=1)


@needs_lbp_3d
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_columns_are_pyradiomics_own_in_its_order():
    volume, mask = nodule()
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    extractor = RadiomicsFeatureExtractor(additionalInfo=False, sigma=[2.0, 3.0])
    extractor.enableImageTypes(**{name: {} for name in FILTERS})
    result = extractor.execute(volume.to_sitk(), mask.to_sitk())
    assert feature_names(PYRADIOMICS) == list(result)


@needs_lbp_3d
def test_pyradiomics_may_not_drop_features_silently(monkeypatch):
    monkeypatch.setattr(radiomics.imageoperations, "getLBP3DImage", lambda *_, **__: iter(()))
    with pytest.raises(InputError, match="pyradiomics dropped 279 features"):
        extract_features(*nodule(), PYRADIOMICS)


def test_a_scipy_that_would_lose_lbp_3d_is_refused(monkeypatch):
    monkeypatch.delattr(scipy.special, "sph_harm", raising=False)
    with pytest.raises(InputError, match="279 LBP-3D features"):
        pyradiomics_engine.check_installed()


def test_the_figures_list_what_differs():
    ours, theirs = np.array([1, 0, np.nan, 1, np.nan]), np.array([1, 1e-15, np.nan, 1.0001, 1])
    comparison = radiomics_figures.Comparison(ours, theirs, 0.01, 0.2)
    summary, *listed = radiomics_figures.agreement({"n1": comparison}, "abcde")
    assert summary.endswith("1 within 1e-05, 1 zero in both, 1 empty in both, 2 differ")
    assert [line.split(":")[0].strip() for line in listed] == ["n1 d", "n1 e"]
    assert "20.0 times as fast" in radiomics_figures.speed([comparison])
