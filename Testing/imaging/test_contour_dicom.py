"""DICOM SEG, RTSTRUCT and LIDC's XML."""

from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from skimage.measure import grid_points_in_poly

import dicom_files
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


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def ct_slices():
    blank = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate"
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    shared = dict.fromkeys(blank.split(), "") | {keyword: generate_uid() for keyword in uids}
    slices = [
        item(
            **shared,
            StudyTime="",
            SOPClassUID=CTImageStorage,
            SOPInstanceUID=generate_uid(),
            Modality="CT",
            Rows=GRID.shape[1],
            Columns=GRID.shape[2],
            PixelSpacing=GRID.spacing_mm[1:].tolist(),
            SliceThickness=2.0,
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            ImagePositionPatient=GRID.to_lps((index, 0, 0)).round(4).tolist(),
        )
        for index in range(GRID.shape[0])
    ]
    for dataset in slices:
        dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    return slices


def save_seg(path, masks, kind="BINARY"):
    descriptions = [
        highdicom.seg.SegmentDescription(n, f"S{n}", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL")
        for n in range(1, len(masks) + 1)
    ]
    pixels = np.stack([mask.voxels for mask in masks], axis=-1)
    if kind == "FRACTIONAL":
        pixels = np.where(pixels, 0.6, 0.4)
    ids = (generate_uid(), 1, generate_uid(), 1, "Maker", "Model", "1", "1")
    highdicom.seg.Segmentation(ct_slices(), pixels, kind, descriptions, *ids).save_as(path)
    return path


def square(z_mm, half_mm, x_mm=0.0):
    corners = [
        (x_mm + x * half_mm, y * half_mm, z_mm) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))
    ]
    return item(
        ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(corners).round(4).tolist()
    )


def save_rtstruct(path, structures, types=()):
    """Without a preamble or file header, as some planning systems write it."""
    item(
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=s) for n, s in enumerate(structures)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=polygons)
            for n, polygons in reversed(list(enumerate(structures.values())))
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=kind) for n, kind in enumerate(types)
        ],
    ).save_as(path, implicit_vr=True, little_endian=True)
    return path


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
