"""Forms that could change the findings, each against the plain phantom's."""

from dataclasses import replace

import numpy as np
import pytest

from body_forms import tilted, whole_body, without_left_lung
from dicom_files import ct_slices, save
from LungCADLib.analysis.pipeline import analyze
from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lungs import segment_lungs
from LungCADLib.anatomy.quality import lung_warnings
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.geometry.morphology import dilate
from LungCADLib.geometry.resampling import resample_isotropic
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.other_findings.dense_lung import dense_regions


def left_lung(lungs):
    return Mask(dilate(lungs.left.voxels, 3) & ~lungs.right.voxels, lungs.grid)


@pytest.fixture
def assert_finds(phantom, phantom_analysis):
    """The phantom's nodules, as in the plain scan, and no more than one mark besides."""

    def nearest(findings, point):
        return min(findings.nodules, key=lambda one: np.linalg.norm(one.center_lps_mm - point))

    def check(scan, side=None):
        findings, plain = analyze(scan).findings, phantom_analysis.findings
        for nodule in phantom.nodules:
            twin = nearest(plain, nodule.center_lps_mm)
            if side in (None, twin.side):
                found = nearest(findings, nodule.center_lps_mm)
                assert found.center_lps_mm == pytest.approx(twin.center_lps_mm, abs=1.5)
                assert found.long_axis_mm == pytest.approx(twin.long_axis_mm, abs=1.5)
                assert (found.side, found.density) == (twin.side, twin.density)
        assert len(findings.nodules) <= sum(side in (None, one.side) for one in plain.nodules) + 1
        return [warning for warning in findings.warnings if warning not in plain.warnings]

    return check


def test_a_patient_lying_prone_and_feet_first(tmp_path, phantom, assert_finds):
    turned = phantom.volume.reoriented(AXIAL * [-1, -1, 1])
    assert assert_finds(read_scan(save(ct_slices(turned, PatientPosition="FFP"), tmp_path))) == []


def test_a_tilted_gantry(tmp_path, phantom, assert_finds):
    warnings = assert_finds(read_scan(save(ct_slices(tilted(phantom.volume, 12)), tmp_path)))
    assert "gantry tilt" in warnings[0]


def test_a_whole_body(phantom, assert_finds):
    warnings = assert_finds(Scan(whole_body(phantom.volume, below_mm=400), "body", 1.5))
    assert all(warning.startswith("Dense lung") for warning in warnings)


def test_a_drawn_belly_is_no_dense_lung(phantom):
    chest = find_chest(whole_body(phantom.volume, below_mm=400), Model("chest"))
    assert dense_regions(chest.opaque, chest.lungs.by_side, []) == []


def test_one_lung_removed(phantom, phantom_chain, assert_finds):
    volume = without_left_lung(phantom.volume, left_lung(phantom_chain.repaired))
    warnings = assert_finds(Scan(volume, "one lung", 1.5), side="right")
    assert "no aerated left lung" in warnings[0]
    # On a CT, the space that a removed lung leaves can't be told from a collapsed lung.
    assert all("left" in warning for warning in warnings)


def test_over_2000_slices(phantom, assert_finds):
    voxels, grid = np.repeat(phantom.volume.voxels, 10, axis=0), phantom.volume.grid
    thin = replace(
        grid,
        shape=voxels.shape,
        spacing_mm=grid.spacing_mm / [10, 1, 1],
        origin_lps_mm=grid.to_lps([-0.45, 0, 0]),
    )
    assert len(voxels) > 2000
    assert assert_finds(Scan(Volume(voxels, thin), "thin", 0.15)) == []


def test_real_lungs_are_the_same_within_a_whole_body_and_alone(shared_data):
    real = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    coarse = resample_isotropic(real, 2.0, "area")
    chest = Volume(coarse.voxels.astype(np.int16), coarse.grid)
    plain = segment_lungs(chest)

    lungs = segment_lungs(whole_body(chest, below_mm=400, noise_hu=12))
    assert lungs.both.volume_mm3 == pytest.approx(plain.both.volume_mm3, rel=0.02)
    assert lungs.grid.shape[0] < 1.1 * plain.grid.shape[0]
    assert lung_warnings(lungs) == []

    lungs = segment_lungs(without_left_lung(chest, left_lung(plain)))
    assert lungs.left.volume_mm3 < 0.01 * lungs.right.volume_mm3
    assert lungs.airways.volume_mm3 > 0.5 * plain.airways.volume_mm3
