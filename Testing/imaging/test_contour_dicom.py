"""DICOM SEG, RTSTRUCT and LIDC's XML."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate
from skimage.measure import grid_points_in_poly

import dicom_files
from dicom_contours import polygon, save_rtstruct, save_seg, square
from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.planes import fill_polygon
from LungCADLib.imaging.reading import read_scan

CT = Volume(np.zeros(GRID.shape, np.int16), GRID)
# One segment in two places, so that the frames between them are left out.
APART = Mask(ball((10, 0, -14), 4).voxels | ball((0, 5, 14), 4).voxels, GRID)
OTHER = ball((9, 0, -13), 5)


@given(st.integers(0, 1000))
def test_a_polygon_holds_the_pixels_that_scikit_image_finds_in_it(seed):
    vertices = np.random.default_rng(seed).uniform(-3, 15, (7, 2))
    assert np.array_equal(fill_polygon(vertices, (12, 13)), grid_points_in_poly((12, 13), vertices))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL"])
def test_overlapping_segments_of_a_seg_are_different_readers(tmp_path, kind):
    first, second = read_contours(save_seg(tmp_path / "seg", [APART, OTHER], kind))
    assert (first.name, first.layer, second.layer) == ("S1", 0, 1)
    assert same_voxels(first.mask, APART)
    assert same_voxels(second.mask, OTHER)


def test_a_label_map_seg_is_read(tmp_path):
    masks = [OTHER, ball((-12, 0, 0))]
    contours = read_contours(save_seg(tmp_path / "seg.dcm", masks, "LABELMAP"), CT)
    assert all(same_voxels(c.mask, mask) for c, mask in zip(contours, masks, strict=True))


@pytest.mark.parametrize("kept", [[4], [4, 19], [3, 4, 5, 19]])
def test_left_out_frames_do_not_thicken_the_rest(tmp_path, kept):
    mask = Mask(APART.voxels & np.isin(np.arange(24), kept)[:, None, None], GRID)
    dataset = pydicom.dcmread(save_seg(tmp_path / "seg.dcm", [mask]))
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.pop("SpacingBetweenSlices", None)
    dataset.save_as(tmp_path / "seg.dcm")
    assert same_voxels(read_contours(tmp_path / "seg.dcm")[0].mask, mask)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.99])
def test_a_truncated_seg_is_refused(tmp_path, share):
    path = save_seg(tmp_path / "seg.dcm", [APART])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="damaged"):
        read_contours(path)


def test_a_polygon_inside_another_is_a_hole(tmp_path):
    ring = [square(0.6, 8.4), square(0.6, 2.8), square(2.6, 8.4)]
    (contour,) = read_contours(save_rtstruct(tmp_path / "rs.dcm", {"GTV": ring}), CT)
    assert contour.mask.volume_mm3 == pytest.approx(2 * (2 * 16.8**2 - 5.6**2))
    assert not contour.mask.covers((0, 0, 0.6))
    assert contour.mask.covers((0, 0, 2.6))


@pytest.mark.parametrize("heights_mm", [(-3.4, 0.6, 4.6), (-3.4, -1.4, 0.6, 2.6, 4.6, 18.6)])
def test_planes_stand_for_slices_between_them_but_not_across_a_gap(tmp_path, heights_mm):
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": [square(z, 2.8) for z in heights_mm]})
    assert read_contours(path, CT)[0].mask.volume_mm3 == pytest.approx(12 * 5.6**2)


def test_a_plans_other_structures_are_not_readers(tmp_path):
    structures = {name: [square(0.6, size)] for name, size in (("Body", 18), ("T", 4), ("P", 8))}
    path = save_rtstruct(tmp_path / "rs.dcm", structures, ["EXTERNAL", "GTV", "PTV"])
    warnings = []
    assert [contour.name for contour in read_contours(path, CT, warnings.append)] == ["T"]
    assert len(warnings) == 2


@pytest.mark.parametrize(
    ("polygons", "area_mm2"),
    [
        ([square(0.6, 5.6)] * 2, 11.2**2),
        ([square(0.6, 5.6), square(0.6, 5.6, x_mm=0.01)], 11.2**2),
        ([square(0.6, 5.6, rounds=2)], 11.2**2),
        ([square(0.6, 5.6), square(0.6, 5.6, x_mm=5.6)], 1.5 * 11.2**2),
        ([square(0.6, 8.4), square(0.6, 2.8)] * 2, 16.8**2 - 5.6**2),
        ([square(0.6, half) for half in (2.8, 8.4, 5.6)], 16.8**2 - 11.2**2 + 5.6**2),
        ([square(0.6, 5.6, x, "CLOSEDPLANAR_XOR") for x in (0, 5.6)], 11.2**2),
    ],
    ids=["twice", "nearly twice", "two rounds", "crossing", "ring twice", "island", "exclusive"],
)
def test_polygons_cancel_only_as_holes_or_where_the_file_says_so(tmp_path, polygons, area_mm2):
    (contour,) = read_contours(save_rtstruct(tmp_path / "rs.dcm", {"GTV": polygons}), CT)
    assert contour.mask.volume_mm3 == pytest.approx(2 * area_mm2)


@pytest.mark.parametrize(("writer", "pixels", "warned"), [("rt-utils", 61, 0), ("other", 50, 1)])
def test_an_outline_through_voxel_centres_keeps_them_or_warns(tmp_path, writer, pixels, warned):
    diamond = GRID.to_lps([(12, 25, 30), (12, 30, 35), (12, 35, 30), (12, 30, 25)])
    structures = {"GTV": [polygon(diamond[:, :2], 0.6)]}
    path = save_rtstruct(tmp_path / "rs.dcm", structures, ManufacturerModelName=writer)
    warnings = []
    (contour,) = read_contours(path, CT, warnings.append)
    assert contour.mask.voxels.sum() == pytest.approx(pixels, abs=5 * warned)
    assert len([warning for warning in warnings if "half a voxel inside" in warning]) == warned


@pytest.mark.filterwarnings("ignore:The value length")
def test_no_slice_is_lost_in_silence_for_the_type_of_its_outline(tmp_path):
    outlines = [
        square(0.6, 2.8, kind="INTERPOLATED_PLANAR"),
        polygon(2.8 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]), 2.6, "OPEN_PLANAR"),
        square(4.6, 2.8, kind="OPEN_PLANAR"),
    ]
    path, warnings = save_rtstruct(tmp_path / "rs.dcm", {"GTV": outlines}), []
    assert read_contours(path, CT, warnings.append)[0].mask.volume_mm3 == pytest.approx(4 * 5.6**2)
    assert "1 open line" in warnings[0]


def test_an_rtstruct_with_decimal_commas_is_read(tmp_path):
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": [square(0.6, 2.8)]})
    path.write_bytes(path.read_bytes().replace(b".", b","))
    assert read_contours(path, CT)[0].mask.volume_mm3 == pytest.approx(2 * 5.6**2)


def test_a_named_structure_is_read_whatever_its_type_and_its_neighbours(tmp_path):
    structures = {"Skin": [square(0.6, 40)], "T": [square(0.6, 4)], "P": [square(0.6, 8)]}
    path = save_rtstruct(tmp_path / "rs.dcm", structures, ["", "GTV", "PTV"])
    assert [contour.name for contour in read_contours(path, CT, wanted=["p"])] == ["T", "P"]
    with pytest.raises(InputError, match="partly outside"):
        read_contours(path, CT)


def run_length(data):
    runs = (data[at : at + 128] for at in range(0, len(data), 128))
    return struct.pack("<16I", 1, 64, *[0] * 14) + b"".join(bytes([len(r) - 1]) + r for r in runs)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.RLELossless,
            lambda frame: run_length(np.packbits(frame, bitorder="little").tobytes()),
        ),
        (uid.RLELossless, lambda frame: run_length(frame.tobytes())),
        (
            "1.2.840.10008.1.2.8.1",
            lambda frame: zlib.compress(np.packbits(frame, bitorder="little"), wbits=-15),
        ),
    ],
    ids=["RLE of bits", "RLE of bytes", "deflated"],
)
def test_a_compressed_binary_seg_is_read(tmp_path, syntax, encode):
    dataset = pydicom.dcmread(save_seg(tmp_path / "seg.dcm", [APART]))
    dataset.add_new("PixelData", "OB", encapsulate(list(map(encode, dataset.pixel_array))))
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(
        tmp_path / "seg.dcm", dataset, implicit_vr=False, little_endian=True, force_encoding=True
    )
    assert same_voxels(read_contours(tmp_path / "seg.dcm")[0].mask, APART)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_a_compressed_label_map_seg_is_read(tmp_path, syntax):
    dataset = pydicom.dcmread(save_seg(tmp_path / "seg.dcm", [APART], "LABELMAP"))
    dataset.compress(syntax)
    dataset.save_as(tmp_path / "seg.dcm")
    assert same_voxels(read_contours(tmp_path / "seg.dcm")[0].mask, APART)


def test_a_seg_with_decimal_commas_is_not_called_damaged(tmp_path):
    path = save_seg(tmp_path / "seg.dcm", [APART])
    path.write_bytes(path.read_bytes().replace(b"0.7\\0.8", b"0,7\\0,8"))
    with pytest.raises(InputError, match="numbers with commas"):
        read_contours(path)


def test_real_segs_that_list_a_source_image_twice_are_read(assembled_data):
    paths = sorted(assembled_data.glob("seg-sr/QIN-LSC-0014/**/*.dcm"))
    volumes_mm3 = [read_contours(path)[0].mask.volume_mm3 for path in paths[:3]]
    assert max(volumes_mm3) < 3 * min(volumes_mm3)


def test_an_rtstruct_cut_short_is_refused(tmp_path):
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": [square(z, 4) for z in (0.6, 2.6, 4.6)]})
    whole = path.read_bytes()
    for end in range(len(whole) - 120, len(whole) - 8, 7):
        path.write_bytes(whole[:end])
        with pytest.raises(InputError, match="ends early"):
            read_contours(path, CT)


def test_an_rtstruct_needs_its_own_ct(tmp_path):
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": [square(300, 4)]})
    with pytest.raises(InputError, match="needs its CT"):
        read_contours(path)
    with pytest.raises(InputError, match="lies outside the CT"):
        read_contours(path, CT)


def test_lidc_outlines_lie_just_outside_the_nodule_and_its_holes(tmp_path):
    def roi(low, high, inclusion):
        side = range(low, high)
        ring = [(x, low) for x in side] + [(high, y) for y in side]
        ring += [(low + high - x, low + high - y) for x, y in ring] or [(low, low)]
        edges = "".join(
            f"<edgeMap><xCoord>{x + 100}</xCoord><yCoord>{y}</yCoord></edgeMap>" for x, y in ring
        )
        return (
            f"<roi><imageZposition>4.0 </imageZposition><inclusion>{inclusion}</inclusion>"
            f"{edges}</roi>"
        )

    nodules = (roi(10, 20, "TRUE") + roi(14, 16, "FALSE"), roi(50, 50, "TRUE"))
    session = "".join(f"<unblindedReadNodule>{rois}</unblindedReadNodule>" for rois in nodules)
    path = tmp_path / "read.xml"
    path.write_text(
        '<LidcReadMessage xmlns="http://www.nih.gov">'
        f"{2 * f'<readingSession>{session}</readingSession>'}</LidcReadMessage>"
    )
    grid = Grid((12, 512, 512), (2, 1, 1))
    ct = Volume(np.full(grid.shape, 40, np.int16), grid)
    ct.voxels[:, :200] = -1000
    first, second = read_contours(path, ct.reoriented(-np.eye(3)))
    assert first.reader != second.reader
    assert first.mask.volume_mm3 == 2 * (9 * 9 - 3 * 3)
    assert first.mask.center_lps_mm == pytest.approx([115, 15, 4])
    prone = ct.reoriented(grid.direction * [1, -1, -1])
    dicom_files.save(dicom_files.ct_slices(prone), tmp_path / "prone")
    first, _ = read_contours(path, read_scan(tmp_path / "prone"))
    assert first.mask.center_lps_mm == pytest.approx([511 - 115, 511 - 15, 4])
    with pytest.raises(InputError, match="uncropped"):
        read_contours(path, CT)
    with pytest.raises(InputError, match="outside the CT"):
        read_contours(path, Volume(ct.voxels, replace(grid, origin_lps_mm=(0, 0, 50))))


def test_the_ibsi_rtstruct_is_its_nifti_mask(assembled_data):
    folder = assembled_data / "ibsi" / "ibsi_1_ct_radiomics_phantom"
    scan = read_scan(folder / "dicom" / "image")
    (drawn,) = read_contours(folder / "dicom" / "mask" / "DCM_RS_00060.dcm", scan)
    (stored,) = read_contours(folder / "nifti" / "mask" / "mask.nii.gz", scan)
    assert same_voxels(drawn.mask, stored.mask)


def test_lidc_xml_gives_the_voxels_of_the_published_segs(assembled_data):
    scan = read_scan(assembled_data / "scans" / "LIDC-IDRI-0003")
    drawn = read_contours(assembled_data / "scans" / "LIDC-IDRI-0003" / "072.xml", scan)
    assert len(drawn) == 13
    for path in assembled_data.glob("seg-sr/LIDC-IDRI-0003/*/*Segmentation*/*.dcm"):
        (stored,) = read_contours(path, scan)
        (same,) = (contour for contour in drawn if stored.name.endswith(f" {contour.key}"))
        assert same_voxels(same.mask, stored.mask)
        drawn.remove(same)
    assert not drawn

    with pytest.raises(InputError, match="another series"):
        read_contours(assembled_data / "scans" / "LIDC-IDRI-0001" / "069.xml", scan)
    with pytest.raises(InputError, match="another scan"):
        read_contours(next(assembled_data.glob("seg-sr/LIDC-IDRI-0001/*/*Segm*/*.dcm")), scan)
