import importlib

import numpy as np
import pytest

from dicom_files import ct_slices, save
from drawing import GRID, ball, same_voxels
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.imaging.image_files import read_volume, write_volume
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.tables import read_table
from LungCADLib.workflows.cohort import Loading, load_nodule, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort

SMALL, LARGE, OTHER = ball((-10, 0, 0), 4), ball((-10, 0, 0), 6), ball((15, 5, 4), 4)
NOISE = np.random.default_rng(0).normal(0, 40, GRID.shape)
CT = Volume((np.where(LARGE.voxels | OTHER.voxels, 20, -800) + NOISE).astype(np.int16), GRID)


@pytest.fixture
def table(tmp_path):
    images = {"ct.nrrd": CT, "twin.nii.gz": CT, "small.nrrd": SMALL, "large.nii.gz": LARGE}
    images["labels.nrrd"] = Volume((SMALL.voxels + 2 * OTHER.voxels).astype(np.uint8), GRID)
    for name, image in images.items():
        write_volume(image, tmp_path / name)
    masks = {"Ann": SMALL, "Bo": LARGE, "Apex": OTHER}
    segments = [Segment(f"S{name}", name, mask, (1, 0, 0)) for name, mask in masks.items()]
    write_seg_nrrd(tmp_path / "readers.seg.nrrd", segments[:2], GRID)
    write_seg_nrrd(tmp_path / "two.seg.nrrd", segments, GRID)

    def write(*lines):
        (tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "cohort.csv"

    return write


def test_readers_in_one_file_or_in_a_file_each_are_fused_alike(table):
    rows = read_cohort(
        table(
            "id,image,mask,mask_a,mask_b,mask_c,segment",
            "1,ct.nrrd,readers.seg.nrrd",
            "2,ct.nrrd,,small.nrrd,,large.nii.gz",
            "3,ct.nrrd,two.seg.nrrd,,,,ann",
        )
    )
    first, *others = map(load_nodule, rows)
    assert first.mask.volume_mm3 == pytest.approx((SMALL.volume_mm3 + LARGE.volume_mm3) / 2, 0.01)
    assert all(len(each.readers) == 2 and same_voxels(each.mask, first.mask) for each in others)


def test_the_fusion_method_is_a_setting(table):
    (row,) = read_cohort(table("id,image,mask", "1,ct.nrrd,readers.seg.nrrd"))
    assert same_voxels(load_nodule(row, Loading("spectrum")).mask, SMALL)


@pytest.mark.parametrize("cells", ["two.seg.nrrd,Apex", "two.seg.nrrd,SApex", "labels.nrrd,2.0"])
def test_a_segment_is_picked_by_name_id_or_label(table, cells):
    (row,) = read_cohort(table("id,image,mask,segment", f"1,ct.nrrd,{cells}"))
    assert same_voxels(load_nodule(row).mask, OTHER)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            "two.seg.nrrd",
            r"segment: the mask holds 2 separate nodules or structures \('Ann', 'Bo'; 'Apex'",
        ),
        ("labels.nrrd,3", "has no segment '3', only 'Label 1'; 'Label 2'"),
        (",", "no mask is named"),
        ("small.nrrd,,large.nii.gz", "not both"),
    ],
)
def test_a_row_that_does_not_name_one_nodule_is_refused(table, cells, message):
    (row,) = read_cohort(table("id,image,mask,segment,mask_a", f"1,ct.nrrd,{cells}"))
    with pytest.raises(InputError, match=message):
        load_nodule(row)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["id,image,mask"], "no rows"),
        (["id,image,outline", "1,a,b"], "no column mask"),
        (["id,image,mask", "1,a,b", "1,c,d"], "line 3, column id: '1' is also the id on line 2"),
    ],
)
def test_a_table_that_is_no_cohort_is_refused(table, lines, message):
    with pytest.raises(InputError, match=message):
        read_cohort(table(*lines))


@pytest.mark.parametrize(
    ("lines", "ids"),
    [
        (["Image,Mask,Label", "ct.nrrd,labels.nrrd,1", "twin.nii.gz,labels.nrrd,2"], "ct twin"),
        (["Image,Mask,Label", "ct.nrrd,small.nrrd,", "ct.nrrd,labels.nrrd,2"], "small labels"),
        (["Image,Mask,Label", "ct.nrrd,labels.nrrd,1", "ct.nrrd,labels.nrrd,2"], "1 2"),
        (["ID,Image,Mask,Label", "a,ct.nrrd,labels.nrrd,1", "b,ct.nrrd,labels.nrrd,2"], "a b"),
    ],
)
def test_pyradiomics_own_table_is_read(table, lines, ids):
    rows = read_cohort(table(*lines))
    assert [row.get("id").split(".")[0] for row in rows] == ids.split()
    assert all(map(same_voxels, (load_nodule(row).mask for row in rows), (SMALL, OTHER)))


@pytest.mark.parametrize("lines", [["id,image,mask,label"], ["ID,Image,Mask,Label", "b,c,d,0"]])
def test_a_class_is_not_taken_for_a_masks_label(table, lines):
    rows = read_cohort(table(*lines, "a,ct.nrrd,labels.nrrd,1"))
    with pytest.raises(InputError, match="2 separate nodules"):
        load_nodule(rows[-1])


@pytest.mark.parametrize("shift_mm", [0, 0.7])
def test_a_gap_counts_only_near_the_mask(table, tmp_path, shift_mm):
    slices = ct_slices(CT)
    for dataset in slices[:2]:
        dataset.ImagePositionPatient[2] -= shift_mm
    save(slices[:2] + slices[3:], tmp_path / "far")
    save(slices[:7] + slices[8:], tmp_path / "near")
    far, near = read_cohort(table("id,image,mask", "a,far,small.nrrd", "b,near,small.nrrd"))
    nodule = load_nodule(far)
    np.testing.assert_array_equal(nodule.volume.voxels, CT.voxels[3:])
    assert same_voxels(nodule.mask, SMALL)
    assert ["missing slices" in warning for warning in nodule.warnings] == [True]
    with pytest.raises(InputError, match="missing slices within 10 mm"):
        load_nodule(near)


def test_a_cohort_is_fused_into_one_that_gives_the_same_nodules(table, tmp_path, capsys):
    cohort = table(
        "id,patient,image,mask_a,mask_b,segment",
        "../é 1,P1,ct.nrrd,small.nrrd,large.nii.gz,",
        "2,P1,ct.nrrd,two.seg.nrrd,,Apex",
        "3,P2,ct.nrrd,missing.nrrd,,",
    )
    command = ["fuse", str(cohort), "--out", str(tmp_path / "fused"), "--workers", "1"]
    assert main(command) == 1
    assert "3: failed:" in capsys.readouterr().err
    rows = read_cohort(tmp_path / "fused" / "cohort.csv")
    assert [(row.get("id"), row.get("patient")) for row in rows] == [("../é 1", "P1"), ("2", "P1")]
    for row, original in zip(rows, read_cohort(cohort), strict=False):
        assert same_voxels(load_nodule(row).mask, load_nodule(original).mask)
        assert read_volume(row.path("mask")).grid.matches(GRID)
    agreement = read_table(tmp_path / "fused" / "agreement.csv", ["id"])
    assert [row.get("readers") for row in agreement] == list("22211")
    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err


def test_a_row_that_kills_its_worker_fails_alone(table, tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(
        "import os\n"
        "def work(nodule):\n"
        "    return os._exit(1) if nodule.row.get('id') == 'b' else nodule.row.get('id')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    lines = ["b,twin.nii.gz,small.nrrd", "a,ct.nrrd,small.nrrd", "c,ct.nrrd,small.nrrd"]
    rows = read_cohort(table("id,image,mask", *lines))
    outcomes = list(map_cohort(importlib.import_module("fragile").work, rows, workers=2))
    assert [outcome.value for outcome in outcomes] == [None, "a", "c"]
    assert "worker died" in outcomes[0].error


def test_features_keep_the_tables_order_and_a_bad_row_fails_alone(table, tmp_path, capsys):
    cohort = table(
        "ID;Image;Mask",
        "007;ct.nrrd;small.nrrd",
        "=lost;twin.nii.gz;missing.nrrd",
        "肺;ct.nrrd;large.nii.gz",
    )
    out = tmp_path / "out" / "features.csv"
    assert main(["features", str(cohort), "--out", str(out), "--workers", "1"]) == 1
    assert "=lost: failed: cohort.csv, line 3, column mask: missing.nrrd" in capsys.readouterr().err
    rows = read_table(out, ["id"])
    assert [row.get("id") for row in rows] == ["007", "=lost", "肺"]
    expected = extract_features(CT, SMALL).values
    assert out.read_text(encoding="utf-8").split("\n")[0].split(",") == ["id", *expected]
    assert {name: rows[0].number(name) for name in expected} == expected
    assert not any(rows[1].get(name) for name in expected)
    notes = read_table(out.with_name("features.notes.csv"), ["id", "status", "message"])
    assert [row.get("status") for row in notes] == ["ok", "failed", "ok"]


def test_features_are_the_same_from_several_workers(table, tmp_path):
    cohort = table("id,image,mask", "a,ct.nrrd,small.nrrd", "b,twin.nii.gz,readers.seg.nrrd")
    for workers in "12":
        out = tmp_path / f"{workers}.csv"
        assert main(["features", str(cohort), "--out", str(out), "--workers", workers]) == 0
    assert (tmp_path / "1.csv").read_bytes() == (tmp_path / "2.csv").read_bytes()


def test_a_tiny_nodule_has_empty_cells_and_does_not_fail(table, tmp_path, capsys):
    write_volume(ball(GRID.to_lps((12, 30, 30)), 0.1), tmp_path / "speck.nrrd")
    cohort = table("id,image,mask", "a,ct.nrrd,speck.nrrd")
    assert main(["features", str(cohort), "--out", str(tmp_path / "f.csv"), "--spacing", "0"]) == 0
    (row,) = read_table(tmp_path / "f.csv", ["id"])
    assert row.number("original_firstorder_Mean") == CT.voxels[12, 30, 30]
    assert row.get("original_glcm_Contrast") == ""
    assert "too small, with 1 voxel" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["cohort.csv", "ct.nrrd"])
def test_features_never_overwrite_their_input(table, tmp_path, name):
    cohort = table("id,image,mask", "a,ct.nrrd,small.nrrd")
    before = (tmp_path / name).read_bytes()
    assert main(["features", str(cohort), "--out", str(tmp_path / name)]) == 2
    assert (tmp_path / name).read_bytes() == before
