import csv

import numpy as np
import pytest

from drawing import GRID, ball
from LungCADLib.cli.main import main
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import unite
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.imaging.image_files import read_volume, write_volume

SMALL, LARGE, LONE = ball((-12, 0, 0), 5), ball((-11, 0, 0), 7), ball((14, 0, 0), 3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(unite([SMALL, LONE]), tmp_path / "a.nii.gz")
    write_volume(LARGE.trimmed().reoriented(-np.eye(3)), tmp_path / "b.nrrd")
    return tmp_path


def fuse(*arguments):
    return main(["fuse", *map(str, arguments)])


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_a_file_per_reader_gives_a_label_per_nodule_and_a_table(folder, capsys):
    assert fuse("a.nii.gz", "b.nrrd", "--out", "fused.nii.gz") == 0
    labels = read_volume(folder / "fused.nii.gz")
    assert labels.grid.matches(GRID)
    assert abs((labels.voxels == 1).sum() - (SMALL.voxels.sum() + LARGE.voxels.sum()) / 2) < 1
    assert np.array_equal(labels.voxels == 2, LONE.voxels)
    assert "Nodule 2: drawn by one reader only" in capsys.readouterr().err

    fused, small, large, lone, _ = table(folder / "fused.agreement.csv")
    assert (fused["readers"], small["source"], large["source"]) == ("2", "a.nii.gz", "b.nrrd")
    assert float(large["long_axis_mm"]) == round(axes_in_plane(LARGE).long_mm, 1)
    assert float(small["volume_mm3"]) < float(fused["volume_mm3"]) < float(large["volume_mm3"])
    assert 0.5 < float(small["dice"]) < float(large["dice"]) < 1
    assert (lone["dice"], lone["notes"]) == ("", "drawn by one reader only")


def test_without_a_ct_the_grid_grows_to_hold_every_nodule(folder):
    assert fuse("b.nrrd", "a.nii.gz", "--out", "fused.seg.nrrd") == 0
    _, lone = read_contours(folder / "fused.seg.nrrd")
    assert lone.name == "Nodule 2 (one reader)"
    assert lone.mask.center_lps_mm == pytest.approx(LONE.center_lps_mm, abs=0.01)


def test_with_a_ct_the_result_is_on_its_grid(folder):
    noise = np.random.default_rng(0).normal(0, 20, GRID.shape)
    ct = np.where(ball(radius_mm=20).voxels, 40, -1000) + noise
    write_volume(Volume(ct.astype(np.int16), GRID), folder / "ct.nrrd")
    assert fuse("b.nrrd", "--image", "ct.nrrd", "--out", "fused.mha") == 0
    assert np.array_equal(read_volume(folder / "fused.mha").voxels, LARGE.voxels)


def test_a_method_that_shrinks_a_nodule_says_so(folder, capsys):
    assert fuse("a.nii.gz", "b.nrrd", "--out", "f.nrrd", "--method", "spectrum") == 0
    assert "% below the readers' mean" in capsys.readouterr().err
    assert fuse("a.nii.gz", "b.nrrd", "--out", "f.nrrd", "--method=spectrum", "--threshold=.5") == 0
    assert np.array_equal(read_volume(folder / "f.nrrd").voxels == 1, LARGE.voxels)


def test_a_nodule_that_a_method_empties_is_reported_and_the_rest_written(folder, capsys):
    # Each overlaps the others, but no voxel is in all three.
    chain = [ball((x, y, 0), 5) for x, y in ((-16.4, -2.5), (-7.6, -2.5), (-12, 5.1))]
    segments = [
        Segment(f"s{n}", f"=Reader {n}", m, (1, 0, 0)) for n, m in enumerate([*chain, LONE])
    ]
    write_seg_nrrd(folder / "c.seg.nrrd", segments, GRID)
    assert fuse("c.seg.nrrd", "--out", "f.nrrd", "--method", "spectrum") == 1
    assert "whose result is empty" in capsys.readouterr().err
    assert np.unique(read_volume(folder / "f.nrrd").voxels).tolist() == [0, 2]
    assert table(folder / "f.agreement.csv")[1]["outline"] == "'=Reader 0"

    only_chain = ("--segment=s0", "--segment=s1", "--segment==reader 2")
    assert fuse("c.seg.nrrd", "--out", "g.nrrd", "--method", "spectrum", *only_chain) == 2
    assert not (folder / "g.nrrd").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.nii.gz b.nrrd --out b.nrrd", "one of the inputs"),
        ("b.nrrd ./b.nrrd --out f.nrrd", "given twice"),
        ("b.nrrd missing.nrrd --out f.nrrd", "does not exist"),
        ("b.nrrd --out f.png", "must end in"),
        ("b.nrrd --out f.nrrd --table b.nrrd", "must end in .csv"),
        ("b.nrrd --out f.nrrd --threshold 0.5", "takes no threshold"),
        ("b.nrrd --out f.nrrd --segment GTV", "there are 'Label 1'"),
        (". --out f.nrrd", "holds no DICOM SEG"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(folder, capsys, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert fuse(*arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_a_readers_mask_that_lost_its_geometry_is_no_second_nodule(folder, capsys):
    write_volume(Mask(LARGE.voxels, Grid(GRID.shape, (1, 1, 1))), folder / "bare.nii")
    assert fuse("a.nii.gz", "bare.nii", "--out", "f.nrrd") == 2
    assert "bare.nii or a.nii.gz was saved without geometry" in capsys.readouterr().err


def test_an_organ_is_not_fused_as_a_nodule(folder, capsys):
    write_volume(Mask(np.ones((30, 9, 9)), Grid((30, 9, 9), (10,) * 3)), folder / "lung.nrrd")
    assert fuse("lung.nrrd", "--out", "f.nrrd") == 2
    assert "not a nodule" in capsys.readouterr().err


def test_the_segs_of_scan_0003_fuse_into_its_four_nodules(assembled_data, folder):
    assert fuse(assembled_data / "seg-sr" / "LIDC-IDRI-0003", "--out", "f.seg.nrrd") == 0
    assert len(read_contours(folder / "f.seg.nrrd")) == 4
    rows = [row for row in table(folder / "f.agreement.csv") if row["source"]]
    assert [row["nodule"] for row in rows] == list("1222233334444")
    assert all(row["outline"].startswith(f"Nodule {row['nodule']} ") for row in rows)


def test_segs_of_different_scans_are_refused(assembled_data, folder, capsys):
    assert fuse(*assembled_data.glob("seg-sr/LIDC-IDRI-000[13]"), "--out", "f.nrrd") == 2
    assert "different scans" in capsys.readouterr().err
