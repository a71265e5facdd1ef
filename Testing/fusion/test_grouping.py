import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.fusion import group_contours
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import unite
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.contours.contour import layered

WEST, EAST, BOTH = ball((-7, 0, 0)), ball((7, 0, 0)), ball(radius_mm=(13, 6, 6))


def drawn(**masks_by_reader):
    return [
        Contour(f"{reader}{n}", mask.trimmed(), reader)
        for reader, masks in masks_by_reader.items()
        for n, mask in enumerate(masks)
    ]


def names(contours):
    return [[reader.name for reader in nodule.readers] for nodule in group_contours(contours)]


def test_contours_are_grouped_by_position_not_by_order():
    assert names(drawn(a=[WEST, EAST], b=[EAST, WEST])) == [["a0", "b1"], ["a1", "b0"]]


def test_a_nodule_drawn_by_one_reader_is_kept_and_marked():
    shared, lone = group_contours(drawn(a=[WEST, EAST], b=[WEST]))
    assert (shared.notes, lone.notes) == ((), ("drawn by one reader only",))


def test_one_label_in_two_places_is_two_nodules():
    assert sorted(names(drawn(a=[unite([WEST, EAST])], b=[EAST]))) == [["a0"], ["a0", "b0"]]


def test_a_skipped_slice_or_a_speck_does_not_make_another_nodule():
    voxels = ball(radius_mm=7).voxels
    voxels[12] = False
    voxels[GRID.nearest_voxel((13, 0, 3))] = True
    (nodule,) = group_contours(drawn(a=[Mask(voxels, GRID)]))
    assert same_voxels(nodule.masks[0], Mask(voxels, GRID))


def test_nodules_that_only_touch_stay_apart():
    lower = np.arange(GRID.shape[0])[:, None, None] < 12
    below, above = (Mask(BOTH.voxels & side, GRID) for side in (lower, ~lower))
    assert names(drawn(a=[below], b=[above])) == [["a0"], ["b0"]]


def test_a_nodule_in_anothers_cavity_does_not_overlap_it():
    shell = Mask(ball(radius_mm=12).voxels & ~ball(radius_mm=9).voxels, GRID)
    assert names(drawn(a=[ball(radius_mm=3)], b=[shell])) == [["a0"], ["b0"]]


def test_grazing_a_neighbour_does_not_merge_two_nodules():
    wide = ball((-4, 0, 0), (8.5, 5, 5))
    assert names(drawn(a=[WEST, EAST], b=[wide])) == [["a0", "b0"], ["a1"]]
    assert names(drawn(a=[EAST], b=[wide])) == [["a0", "b0"]]


def test_two_against_one_is_one_nodule_with_two_readers():
    (nodule,) = group_contours(drawn(a=[WEST, EAST], b=[BOTH]))
    assert [reader.name for reader in nodule.readers] == ["a0 + a1", "b0"]
    assert same_voxels(nodule.masks[0], unite([WEST, EAST]))
    assert "2 pieces" in nodule.notes[0]


def test_a_contour_is_cut_where_most_readers_drew_two():
    west, east = group_contours(drawn(a=[WEST, EAST], b=[BOTH], c=[WEST, EAST]))
    assert len(west.readers) == len(east.readers) == 3
    assert west.masks[-1].volume_mm3 == pytest.approx(BOTH.volume_mm3 / 2, rel=0.1)
    assert "was cut" in east.notes[0]


@pytest.mark.parametrize("side", [12, 20])
def test_a_mask_of_noise_is_refused(side):
    voxels = np.zeros((2 * side,) * 3, dtype=bool)
    voxels[::2, ::2, ::2] = True
    with pytest.raises(InputError, match="over the limit"):
        group_contours(drawn(a=[Mask(voxels, Grid(voxels.shape, (5, 5, 5)))]))


def test_segments_of_one_source_that_overlap_are_readers():
    contours = layered(drawn(a=[WEST, EAST, ball((-6, 0, 0)), ball((-8, 0, 0))]))
    assert names(contours) == [["a0", "a2", "a3"], ["a1"]]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(-15, 15), st.integers(2, 7)), max_size=7)
)
def test_every_drawn_voxel_ends_in_exactly_one_nodule(drawings):
    masks = {
        reader: [ball((x, 0, 0), r) for who, x, r in drawings if who == reader] for reader in "abc"
    }
    contours = [c for reader in "abc" for c in layered(drawn(**{reader: masks[reader]}))]
    nodules = group_contours(contours)
    assert sum(mask.volume_mm3 for nodule in nodules for mask in nodule.masks) == pytest.approx(
        sum(contour.mask.volume_mm3 for contour in contours)
    )
    assert all(len({c.reader for c in n.readers}) == len(n.readers) for n in nodules)
