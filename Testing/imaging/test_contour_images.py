"""Label maps and .seg.nrrd."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_mask, smooth
from LungCADLib.geometry.volume import Mask, Volume, dice
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd

CT = Volume(np.zeros(GRID.shape, np.int16), GRID)
LEFT, RIGHT = ball((12, 0, 0)), ball((-12, 3, 4), 4)


def save(path, voxels, grid=GRID):
    sitk.WriteImage(Volume(voxels, grid).to_sitk(), path)
    return path


def segments_of(*masks):
    return [Segment(f"id{n}", f"Name {n}", mask, (1, 0, 0)) for n, mask in enumerate(masks)]


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".mha", ".mhd"])
@pytest.mark.parametrize(
    "value", [np.uint8(1), np.int16(2), np.uint8(255), np.float32(1), np.float32(0.3), 0.99999]
)
def test_a_nodule_may_have_any_value_in_any_format(tmp_path, suffix, value):
    (contour,) = read_contours(save(tmp_path / f"mask{suffix}", LEFT.voxels * value), CT)
    assert same_voxels(contour.mask, LEFT)


def test_not_a_number_is_background(tmp_path):
    (contour,) = read_contours(save(tmp_path / "mask.nrrd", np.where(LEFT.voxels, 1, np.nan)))
    assert same_voxels(contour.mask, LEFT)


def test_an_interpolated_mask_is_one_contour_cut_at_a_half(tmp_path):
    (contour,) = read_contours(save(tmp_path / "soft.nrrd", smooth(LEFT, 0.6).voxels))
    assert dice(resample_mask(contour.mask, GRID).voxels, LEFT.voxels) > 0.97


def test_a_flipped_cropped_and_rounded_mask_meets_the_ct(tmp_path):
    stored = LEFT.trimmed().reoriented(np.eye(3) * [-1, 1, -1])
    grid = replace(stored.grid, origin_lps_mm=stored.grid.origin_lps_mm + 0.03)
    (contour,) = read_contours(save(tmp_path / "mask.nii", stored.voxels, grid), CT)
    assert np.array_equal(resample_mask(contour.mask, GRID).voxels, LEFT.voxels)


def test_labels_stay_apart(tmp_path):
    labels = (LEFT.voxels * 3 + RIGHT.voxels * 7).astype(np.uint8)
    first, second = read_contours(save(tmp_path / "two.nrrd", labels))
    assert (first.key, second.key, first.reader) == ("3", "7", second.reader)
    assert same_voxels(second.mask, RIGHT)


def test_a_fourth_axis_holds_readers(tmp_path):
    images = [mask.to_sitk() for mask in (LEFT, ball((11, 0, 0)))]
    sitk.WriteImage(sitk.JoinSeries(images), tmp_path / "readers.nii.gz")
    first, second = read_contours(tmp_path / "readers.nii.gz", CT)
    assert first.reader != second.reader
    assert same_voxels(first.mask, LEFT)


@pytest.mark.parametrize(("shift_mm", "message"), [(500, "lies outside"), (14, "partly outside")])
def test_a_mask_outside_its_ct_says_so(tmp_path, shift_mm, message):
    grid = replace(GRID, origin_lps_mm=GRID.origin_lps_mm + np.array([shift_mm, 0, 0]))
    with pytest.raises(InputError, match=message):
        read_contours(save(tmp_path / "mask.nrrd", LEFT.voxels, grid), CT)


def test_an_empty_mask_says_so(tmp_path):
    with pytest.raises(InputError, match="is empty"):
        read_contours(save(tmp_path / "mask.nrrd", CT.voxels))


@pytest.mark.parametrize("lowest", [-1024, 0])
def test_a_ct_is_not_taken_for_a_mask(tmp_path, lowest):
    voxels = np.random.default_rng(0).integers(lowest, 1000, GRID.shape, dtype=np.int16)
    with pytest.raises(InputError, match="not a mask"):
        read_contours(save(tmp_path / "ct.nrrd", voxels))


def test_segments_share_a_layer_unless_they_overlap(tmp_path):
    masks = [LEFT.trimmed(), ball((10, 0, 0)).trimmed(), RIGHT.trimmed()]
    path = tmp_path / "Félix 肺" / "readers.seg.nrrd"
    write_seg_nrrd(path, segments_of(*masks), GRID)
    contours = read_contours(path, CT)
    assert [(c.key, c.name, c.layer) for c in contours] == [
        ("id0", "Name 0", 0),
        ("id1", "Name 1", 1),
        ("id2", "Name 2", 0),
    ]
    assert all(same_voxels(c.mask, mask) for c, mask in zip(contours, masks, strict=True))
    assert contours[0].source_grid.matches(GRID)


def test_a_name_cannot_break_the_header(tmp_path):
    name = "a\nSegment0_Layer:=7\\n"
    write_seg_nrrd(tmp_path / "a.seg.nrrd", [Segment("a", name, LEFT, (1, 0, 0))], GRID)
    assert read_contours(tmp_path / "a.seg.nrrd")[0].layer == 0


def test_more_segments_than_a_byte_holds_are_written(tmp_path):
    dots = [
        Mask(np.ones((1, 1, 1)), Grid((1, 1, 1), GRID.spacing_mm, GRID.to_lps(index)))
        for index in np.ndindex(1, 13, 20)
    ]
    write_seg_nrrd(tmp_path / "many.seg.nrrd", segments_of(*dots), GRID)
    assert same_voxels(read_contours(tmp_path / "many.seg.nrrd")[-1].mask, dots[-1])


def test_an_empty_segment_is_left_out_with_a_warning(tmp_path):
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments_of(ball(radius_mm=0.01), LEFT), GRID)
    warnings = []
    (contour,) = read_contours(tmp_path / "a.seg.nrrd", warn=warnings.append)
    assert contour.name == "Name 1"
    assert "'Name 0'" in warnings[0]


def test_an_old_seg_nrrd_has_a_layer_for_each_segment(tmp_path):
    image = sitk.Compose([LEFT.to_sitk(), RIGHT.to_sitk() * 255])
    for number in range(2):
        image.SetMetaData(f"Segment{number}_ID", f"Segment_{number}")
    sitk.WriteImage(image, tmp_path / "old.seg.nrrd")
    assert same_voxels(read_contours(tmp_path / "old.seg.nrrd")[1].mask, RIGHT)


@pytest.mark.parametrize("scale", [0.996, 1.02])
def test_labels_a_little_off_whole_numbers_keep_their_numbers(tmp_path, scale):
    touching = ball((12, 9, 0)).voxels & ~LEFT.voxels
    labels = (LEFT.voxels + 2 * touching) * scale + np.random.default_rng(0).normal(
        0, 0.005, GRID.shape
    )
    first, second = read_contours(save(tmp_path / "labels.nii", labels))
    assert (first.key, second.key) == ("1", "2")
    assert same_voxels(first.mask, LEFT)


def test_probabilities_are_never_cut_silently():
    warnings = []
    read_contours(smooth(LEFT, 0.6).to_sitk(), CT, warnings.append, source="model")
    assert warnings == ["The mask model holds probabilities or was interpolated, and is cut at 0.5"]


AT_ZERO = replace(GRID, origin_lps_mm=(0, 0, 0))
BARE = Grid(GRID.shape, (1, 1, 1))


@pytest.mark.parametrize(
    ("mask_grid", "ct_grid"),
    [
        (BARE, AT_ZERO),
        (replace(GRID, spacing_mm=(1, 0.7, 0.8)), None),
        (replace(GRID, spacing_mm=(1, 1, 1)), GRID),
        (AT_ZERO, replace(GRID, origin_lps_mm=(-3, -4, -5))),
        (replace(BARE, spacing_mm=(0.8, 0.7, 0.8)), BARE),
    ],
    ids=["bare mask", "other spacing", "no spacing", "no origin", "bare CT"],
)
def test_a_mask_that_lost_its_geometry_is_not_measured_in_silence(tmp_path, mask_grid, ct_grid):
    path, warnings = save(tmp_path / "mask.nii.gz", RIGHT.voxels, mask_grid), []
    if ct_grid:
        with pytest.raises(InputError, match="saved without geometry"):
            read_contours(path, Volume(CT.voxels, ct_grid))
    else:
        read_contours(path, CT, warnings.append)
        assert "another geometry" in warnings[0]


@pytest.mark.parametrize("grid", [GRID, AT_ZERO, BARE])
def test_a_mask_in_its_cts_own_space_gives_no_warning(tmp_path, grid):
    mask, warnings = Mask(LEFT.voxels, grid), []
    for stored in (mask, mask.reoriented(-np.eye(3)), resample_mask(mask, grid.with_spacing(1))):
        path = save(tmp_path / "mask.nii", stored.voxels, stored.grid)
        read_contours(path, Volume(CT.voxels, grid), warnings.append)
    assert warnings == []


@pytest.mark.parametrize("layers", [1, 3])
def test_itk_reads_a_segmentations_oblique_grid_and_names(tmp_path, layers):
    direction = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix()
    grid = Grid((4, 5, 6), (2.5, 0.7, 0.6), (-1e-5, 20.25, -300.1), direction)
    mask, name = Mask(np.random.default_rng(0).random(grid.shape) > 0.5, grid), "肺 a\\n\nb:=c"
    segments = [Segment(str(n), name, mask, (1, 0, 0)) for n in range(layers)]
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments, grid)
    image = sitk.ReadImage(tmp_path / "a.seg.nrrd")
    assert Grid.from_sitk(image).matches(grid, 1e-9)
    assert image.GetMetaData("Segment0_Name") == name
    labels = sitk.GetArrayFromImage(image).reshape(*grid.shape, layers)
    assert np.array_equal(labels, mask.voxels[..., None] * np.arange(1, layers + 1))
