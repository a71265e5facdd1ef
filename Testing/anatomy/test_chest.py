"""The chest network on sick lungs and partial scans, made from one real scan."""

import numpy as np
import pytest

from drawing import ball
from LungCADLib.analysis.pipeline import analyze
from LungCADLib.analysis.settings import Settings
from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lungs import NoLungsError, segment_lungs
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample_isotropic, resample_mask
from LungCADLib.geometry.volume import Volume, dice
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.other_findings.dense_lung import dense_regions

MODEL = Model("chest")
# In LIDC-IDRI-0003.
DESCENDING_AORTA = (22, 45, -190)


@pytest.fixture(scope="module")
def ct(shared_data):
    volume = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    return resample_isotropic(volume, 2.0, "area")


@pytest.fixture(scope="module")
def lungs(ct):
    return {
        side: erode(dilate(resample_mask(lung, ct.grid).voxels, 3), 3)
        for side, lung in segment_lungs(ct).by_side.items()
    }


def positions(ct):
    """x, y and z of every voxel."""
    return np.moveaxis(ct.grid.to_lps(np.moveaxis(np.indices(ct.grid.shape), 0, -1)), -1, 0)


def opacities(chest, nodules=()):
    return dense_regions(chest.opaque, chest.lungs.by_side, nodules)


def filled(ct, region, share=1.0):
    return Volume(ct.voxels + dilate(region) * share * np.maximum(25 - ct.voxels, 0), ct.grid)


def test_clear_lungs_are_found_without_the_aorta_or_an_opacity(ct, lungs):
    chest = find_chest(ct, MODEL)
    for side, lung in chest.lungs.by_side.items():
        assert dice(resample_mask(lung, ct.grid).voxels, lungs[side]) > 0.95
    assert not chest.lungs.both.covers(np.array(DESCENDING_AORTA))
    assert chest.lungs.cut_at == ()
    assert opacities(chest) == []


@pytest.mark.parametrize("kind", ["fluid", "ground glass", "whole lung"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_dense_lung_is_lung_and_is_reported(ct, lungs, side, kind):
    _, y, z = positions(ct)
    extent = {"fluid": y > 60, "ground glass": np.hypot(y - 20, z + 190) < 45}.get(kind, True)
    region = lungs[side] & extent
    sick = filled(ct, region, 0.45 if kind == "ground glass" else 1)
    found = analyze(Scan(sick, "dense", 2), Settings(points_lps_mm=[(-30, 130, -190)]))
    opacity = found.findings.opacities[0]
    mask = found.other_masks[opacity.id]
    assert opacity.side == side
    assert region[ct.grid.nearest_voxel(opacity.center_lps_mm)]
    assert dice(resample_mask(mask, ct.grid).voxels, region) > 0.6


def test_a_layer_of_dense_lung_along_the_spine_is_not_taken_for_the_wall(ct, lungs):
    x, y, _ = positions(ct)
    depth = (y + 0.8 * x)[lungs["right"]]
    region = lungs["right"] & (y + 0.8 * x > np.sort(depth)[-7000])
    (_, mask), *_ = opacities(find_chest(filled(ct, region), MODEL))
    assert dice(resample_mask(mask, ct.grid).voxels, region) > 0.6


def test_a_tumour_under_fluid_gets_no_routine_advice(ct, lungs):
    sick = filled(ct, lungs["left"] & (positions(ct)[1] > 50))
    findings = analyze(Scan(sick, "fluid", 2), Settings(threshold=1)).findings
    assert [opacity.side for opacity in findings.opacities] == ["left"]
    assert "O1" in findings.conclusion.look_at
    assert "12 months" not in findings.conclusion.advice


def test_a_marked_mass_is_no_opacity(ct, lungs):
    mass = ball((-70, 20, -190), 26, ct.grid)
    chest = find_chest(filled(ct, mass.voxels & lungs["right"]), MODEL)
    assert len(opacities(chest)) == 1
    assert opacities(chest, [mass.trimmed()]) == []


@pytest.mark.parametrize("field_mm", [190, 250])
def test_a_round_field_of_view_is_searched_and_said_to_cut_the_lungs(ct, lungs, field_mm):
    x, y, _ = positions(ct)
    in_field = np.hypot(x - 10, y + 10) < field_mm / 2
    chest = find_chest(Volume(np.where(in_field, ct.voxels, -1024), ct.grid), MODEL)
    found = resample_mask(chest.lungs.both, ct.grid).voxels
    assert dice(found, (lungs["right"] | lungs["left"]) & in_field) > 0.9
    assert chest.lungs.cut_at == ("side",)


def test_a_childs_lungs_are_found(ct, lungs):
    small = Volume(ct.voxels, Grid(ct.grid.shape, ct.grid.spacing_mm * 0.45))
    for side, lung in find_chest(small, MODEL).lungs.by_side.items():
        assert dice(resample_mask(lung, small.grid).voxels, lungs[side]) > 0.85


def test_a_body_without_air_has_no_lungs(ct, lungs):
    solid = filled(ct, dilate(lungs["right"] | lungs["left"], 2))
    with pytest.raises(NoLungsError):
        find_chest(solid, MODEL)
