"""A network's patch must not tell a nodule's size by where its image ends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from drawing import ball
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume, bounding_box
from LungCADLib.malignancy.inputs import Fusion, PatchInput
from LungCADLib.studies.classification.views import SharedRoom, Survey
from LungCADLib.workflows.cohort import CohortNodule, load_nodule, read_cohort

GRID = Grid((19, 99, 99), (2.0, 1.0, 1.0), (-49, -49, -18))


def nodule(radius_mm, margin=None):
    """In a whole scan, or cut as public crops are: `margin` pixels beside it, no more slices."""
    mask = ball(radius_mm=radius_mm, grid=GRID)
    volume = Volume(np.where(mask.voxels, 30, -850), GRID)
    if margin is not None:
        box = bounding_box(mask.voxels)[0], *bounding_box(mask.voxels, margin)[1:]
        volume = volume.cropped(box)
    return CohortNodule(None, volume, mask, (mask,))


def patches(nodules, spacing_mm):
    room = SharedRoom.of([Survey(Fusion())(each, {}) for each in nodules], None)
    view = room.view(PatchInput(spacing_mm=spacing_mm), Fusion())
    return view.input, np.stack([view(each, {})["values"] for each in nodules])


@settings(max_examples=10)
@given(st.floats(2, 5), st.floats(8, 16), st.integers(2, 30), st.sampled_from([0, 0.625, 1.5]))
def test_small_and_large_nodules_have_the_same_padding(small_mm, large_mm, margin, spacing_mm):
    _, (small, large) = patches([nodule(mm, margin) for mm in (small_mm, large_mm)], spacing_mm)
    assert np.array_equal(small == 0, large == 0)
    assert large[:, 31:33, 31:33].max(axis=(1, 2)).min() > 128  # It shows in all nine tiles.


def test_whole_scans_get_the_papers_nine_slices():
    source, (patch,) = patches([nodule(3)], 1.5)
    assert not source.spread
    assert patch.min() > 0
    assert (patch[:, 32, 32] > 128).tolist() == [False] * 2 + [True] * 5 + [False] * 2


@pytest.mark.parametrize("spacing_mm", [0.75, 1.5])
def test_the_black_share_of_real_patches_says_nothing(assembled_data, spacing_mm):
    rows = [row for row in read_cohort(assembled_data / "wide.csv") if row.get("label")][::20]
    _, found = patches(list(map(load_nodule, rows)), spacing_mm)
    is_malignant = [row.get("label") == "malignant" for row in rows]
    assert roc_auc_score(is_malignant, (found == 0).mean(axis=(1, 2, 3))) == pytest.approx(
        0.5, abs=0.05
    )
