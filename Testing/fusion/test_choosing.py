"""Which outlines are readers of one nodule, and which nodule a row means."""

from dataclasses import replace

import pytest

from drawing import ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.fusion import group_contours
from LungCADLib.fusion.choosing import choose_nodule
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import unite
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.contours.contour import layered

FINE = Grid((64, 64, 64), (1, 1, 1), (-32, -32, -32))


def sphere(radius_mm, x_mm=0):
    return ball((x_mm, 0, 0), radius_mm, FINE).trimmed()


def file(source="plan", **masks):
    contours = [
        Contour(name.replace("_", " "), mask, source, key=str(key))
        for key, (name, mask) in enumerate(masks.items(), 1)
    ]
    return layered(contours)


def names(contours):
    return [[reader.name for reader in nodule.readers] for nodule in group_contours(contours)]


@pytest.mark.parametrize(
    "masks",
    [
        {"GTV": sphere(12), "ITV": sphere(13)},
        {"Tumour": sphere(12), "PTV_60": sphere(14)},
        {"Nodule": sphere(7), "Solid_part": sphere(5)},
        {"Lung_nodule": sphere(7), "Vessel": sphere(6, 3)},
        {"A": sphere(12), "B": sphere(16)},
        {"A": sphere(5, 15), "B": sphere(20)},
        {"A": sphere(8, -6), "B": sphere(8, 6)},
        {"Reader_1": sphere(5), "Reader_2": sphere(15)},
    ],
    ids=["ITV", "PTV", "part", "organ", "margin", "size", "neighbours", "readers' sizes"],
)
def test_unlike_structures_are_never_fused(masks):
    contours = file(**masks)
    with pytest.raises(InputError, match="2 separate nodules or structures"):
        choose_nodule(contours)
    for contour in contours:
        nodule = choose_nodule(contours, contour.name)
        assert [reader.name for reader in nodule.readers] == [contour.name]
    assert all("too unlike it" in nodule.notes[-1] for nodule in group_contours(contours))


@pytest.mark.parametrize(
    "contours",
    [
        file(GTV_1=sphere(10), Second=sphere(9), GTV_2=sphere(4, 25)),
        file(Tumour=sphere(10), SUV_threshold=sphere(9), Node=sphere(4, 25)),
        [replace(c, in_plan=True) for c in file(A=sphere(10), B=sphere(9), C=sphere(4, 25))],
        file(Reader_1=sphere(10), Reader_2=sphere(9)),
    ],
    ids=["a plan's names", "PET", "RTSTRUCT", "one reader of the only nodule"],
)
def test_a_named_structure_is_measured_alone(contours):
    (mask,) = choose_nodule(contours, contours[0].name).masks
    assert same_voxels(mask, sphere(10))


def test_a_name_that_picks_one_of_several_nodules_says_who_else_read_it():
    nodule = choose_nodule(file(Ann=sphere(10), Bo=sphere(9), Apex=sphere(4, 25)), "Ann")
    assert len(nodule.readers) == 2
    assert nodule.notes == ("'Ann' is fused with its other readers, 'Bo'",)


def test_each_readers_plan_gives_only_the_named_structure():
    first, second = (file(source, GTV=sphere(10), Boost=sphere(9)) for source in "ab")
    assert [reader.name for reader in choose_nodule(first + second, "GTV").readers] == ["GTV"] * 2


def test_a_default_segment_does_not_part_a_nodules_readers():
    assert len(choose_nodule(file(Ann=sphere(10), Bo=sphere(9)), default="1").readers) == 2


@pytest.mark.parametrize(
    "masks",
    [
        {"GTV_1": sphere(12), "GTV_2": sphere(13, 1)},
        {"Ann": sphere(4), "Lung_tumour": sphere(6)},
        {"Segment_1": sphere(1.5), "Segment_2": sphere(3)},
        {"Reader_1": sphere(3.5), "Reader_2": sphere(8.5)},
    ],
    ids=["two GTVs", "any names", "tiny", "core against halo"],
)
def test_outlines_that_are_alike_are_readers(masks):
    assert len(choose_nodule(file(**masks)).readers) == 2


def test_two_plans_are_matched_structure_by_structure():
    contours = file("a", A=sphere(6), B=sphere(10)) + file("b", C=sphere(6.5), D=sphere(11))
    assert names(contours) == [["A", "C"], ["B", "D"]]


@pytest.mark.parametrize(("source", "radius_mm"), [("case_ptv.nii", 8), ("other.nii", 20)])
def test_a_file_for_each_structure_is_no_file_for_each_reader(source, radius_mm):
    contours = file("case_gtv.nii", Label_1=sphere(6)) + file(source, Label_1=sphere(radius_mm))
    assert len(group_contours(contours)) == 2


def test_near_pieces_of_one_label_are_one_nodule_and_can_be_had_apart():
    pieces = [sphere(6, -8), sphere(4, 8)]
    contours = file(Label_1=unite(pieces))
    for segment, expected in (("", unite(pieces)), ("1", unite(pieces)), ("1:2", pieces[1])):
        (mask,) = choose_nodule(contours, segment).masks
        assert same_voxels(mask, expected)
    with pytest.raises(InputError, match="only 2 piece"):
        choose_nodule(contours, "1:3")


def test_far_pieces_are_one_only_when_the_label_is_named():
    contours = file(Label_1=unite([sphere(6, -20), sphere(4, 20)]))
    with pytest.raises(InputError, match="write 1:1 for its largest piece"):
        choose_nodule(contours)
    assert same_voxels(choose_nodule(contours, "1").masks[0], contours[0].mask)


def test_a_label_that_two_readers_gave_to_different_nodules_is_not_joined():
    contours = file("a", Label_1=sphere(6, -20)) + file("b", Label_1=sphere(4, 20))
    with pytest.raises(InputError, match="is in 2 separate nodules"):
        choose_nodule(contours, "1")


@pytest.mark.parametrize(
    "stray",
    [
        {"Reader_2": unite([sphere(6), sphere(1.8, 25)])},
        {"Reader_2": sphere(6), "X": sphere(1, 25)},
    ],
    ids=["in a reader's outline", "under its own label"],
)
def test_a_stray_speck_is_left_out_with_a_note(stray):
    nodule = choose_nodule(file(Reader_1=sphere(5), **stray))
    assert [mask.volume_mm3 for mask in nodule.masks] == [sphere(r).volume_mm3 for r in (5, 6)]
    assert "stray speck" in nodule.notes[-1]
