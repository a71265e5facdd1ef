import json
import random
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import highdicom as hd
import numpy as np
import pydicom
import pytest

from dicom_files import PATIENT_ID, PATIENT_NAME, ct_slices, enhanced, save
from drawing import ball, same_voxels
from drawn_results import GRID, drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.terminology import nodule_color
from LungCADLib.findings.types import SignOff
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.reading import read_scan
from LungCADLib.reports.dicom_files import stored_objects
from LungCADLib.reports.dicom_items import code, item
from LungCADLib.reports.dicom_objects import write_objects
from LungCADLib.results.folder import read_findings, write_files

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR", "ignore:The value length")

IDENTIFYING = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "FrameOfReferenceUID", "StudyInstanceUID"),
    "SliceThickness",
)


def shuffled(slices):
    random.Random(0).shuffle(slices)
    return slices


def stripped(slices):
    for dataset in slices:
        for keyword in IDENTIFYING:
            del dataset[keyword]
    return slices


def scrawled(slices):
    for dataset in slices:
        dataset.update(dict.fromkeys(("PatientBirthDate", "StudyTime", "PatientSex"), "ANON"))
        dataset.update({"PatientAge": "ANON", "PatientWeight": "", "StudyDate": "2024.03.05"})
    return slices


FORMS = {
    "shuffled": shuffled,
    "stripped": stripped,
    "scrawled": scrawled,
    "multi-frame": lambda slices: [enhanced(shuffled(slices))],
    "two multi-frame files": lambda slices: [enhanced(slices[:13]), enhanced(slices[13:])],
}


def written(folder, form=list, turn=None, masks=None, name="", **attributes):
    drawn, own = drawn_scan()
    volume = drawn.volume if turn is None else drawn.volume.reoriented(turn)
    slices = ct_slices(volume, **attributes)
    scan = read_scan(save(form(slices), folder / "ct"))
    analysis = drawn_analysis(scan, masks or own).with_fields("N1", decision=Decision(name=name))
    write_files(folder, scan, analysis)
    return slices, analysis


def assert_valid(folder):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    for name, kind in (("seg.dcm", "Segmentation"), ("sr.dcm", "Comprehensive3DSR")):
        said = subprocess.run(["dciodvfy", folder / name], capture_output=True).stderr
        lines = said.decode(errors="replace").splitlines()
        assert kind in lines
        assert [line for line in lines if line.startswith("Error")] == []


def assert_reads_back(folder, analysis):
    contours = {contour.name: contour.mask for contour in read_contours(folder / "seg.dcm")}
    assert contours.keys() == analysis.masks.keys()
    assert all(same_voxels(contours[id], mask) for id, mask in analysis.masks.items())


@pytest.mark.parametrize("form", FORMS)
def test_the_seg_reads_back_and_both_objects_validate(tmp_path, form):
    _, analysis = written(tmp_path, FORMS[form])
    assert_reads_back(tmp_path, analysis)
    assert_valid(tmp_path)


def test_each_frame_lies_on_the_image_that_it_refers_to(tmp_path):
    feet_first = np.array([[0, 0, -1], [0, 1, 0], [-1, 0, 0]])
    slices, analysis = written(tmp_path, shuffled, feet_first)
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    uids = [uid for _, _, uid in seg.get_source_image_uids()]
    by_uid = {image.SOPInstanceUID: image for image in slices}
    pixels = seg.get_pixels_by_source_instance(uids, combine_segments=True)
    hu = np.stack([by_uid[uid].pixel_array - 1024 for uid in uids])
    assert np.all(hu[pixels > 0] == 30)
    assert np.count_nonzero(pixels) == sum(mask.voxels.sum() for mask in analysis.masks.values())


def test_both_belong_to_the_study_and_the_sr_points_at_each_segment(tmp_path):
    slices, analysis = written(tmp_path)
    seg, sr = hd.seg.segread(tmp_path / "seg.dcm"), hd.sr.srread(tmp_path / "sr.dcm")
    for dataset in (seg, sr):
        assert (dataset.PatientID, dataset.PatientName) == (PATIENT_ID, PATIENT_NAME)
        assert dataset.StudyInstanceUID == slices[0].StudyInstanceUID
    assert seg.FrameOfReferenceUID == slices[0].FrameOfReferenceUID
    assert len({image.SeriesInstanceUID for image in (seg, sr, slices[0])}) == 3
    assert (sr.VerificationFlag, sr.CompletionFlag) == ("UNVERIFIED", "PARTIAL")
    evidence = sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert {series.SeriesInstanceUID for series in evidence} == {
        seg.SeriesInstanceUID,
        slices[0].SeriesInstanceUID,
    }

    groups = sr.content.get_volumetric_roi_measurement_groups()
    for number, (group, nodule) in enumerate(
        zip(groups, analysis.findings.nodules, strict=True), 1
    ):
        assert group.tracking_uid == seg.get_segment_description(number).tracking_uid
        assert group.referenced_segment.referenced_segment_numbers == [number]
        values = {item.name.value: item.value for item in group.get_measurements()}
        assert values["118565006"] == nodule.volume_mm3
        assert (values["103339001"], values["103340004"]) == (
            nodule.long_axis_mm,
            nodule.short_axis_mm,
        )


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A signed read of a tall nodule, and a part-solid one that alone has a doubling time."""
    folder, (drawn, masks) = tmp_path_factory.mktemp("mixed"), drawn_scan()
    scan = read_scan(save(ct_slices(drawn.volume), folder / "ct"))
    analysis = drawn_analysis(scan, [ball((-18, 0, -8), (3, 3, 7), GRID), masks[1]])
    analysis = analysis.with_fields("N1", decision=Decision(state="accepted")).with_fields(
        "N2", density="part-solid", decision=Decision(state="accepted", solid_part_mm=3)
    )
    signed = SignOff(name="Dr. Ana Müller", at=datetime(2025, 3, 5, 9, 30))
    analysis = replace(analysis, findings=interpret(analysis.findings)).updated(signed=signed)
    analysis = analysis.with_fields("N2", doubling_days=180.0)
    write_objects(folder, scan, analysis)
    return folder, scan, analysis


def test_dcmqi_reads_the_same_columns_for_each_nodule_with_the_texts_size(mixed, tmp_path):
    """Slicer fills its table from this file, by position."""
    folder, _, analysis = mixed
    if not shutil.which("tid1500reader"):
        pytest.skip("dcmqi is not installed")
    command = ["tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata"]
    said = subprocess.run([*command, tmp_path / "sr.json"], capture_output=True, check=True)
    assert b"E: " not in said.stderr
    first, second = (
        {
            item["quantity"]["CodeMeaning"]: float(item["value"])
            for item in group["measurementItems"]
        }
        for group in json.loads((tmp_path / "sr.json").read_bytes())["Measurements"]
    )
    tall, part_solid = analysis.findings.nodules
    assert list(first) == list(second)
    assert first["Long axis"] == tall.size.long_mm > tall.long_axis_mm + 5
    assert (second["Solid part"], second["Suspicion score"]) == (3, part_solid.suspicion)


def test_segments_have_colours_and_axes_have_coordinates(mixed):
    folder, _, analysis = mixed
    seg, sr = hd.seg.segread(folder / "seg.dcm"), hd.sr.srread(folder / "sr.dcm")
    for segment, nodule in zip(seg.SegmentSequence, analysis.findings.nodules, strict=True):
        rgb = hd.color.CIELabColor.from_dicom_value(segment.RecommendedDisplayCIELabValue).to_rgb(
            clip=True
        )
        # highdicom takes the white to be D65, and the standard's is D50.
        assert rgb == pytest.approx(255 * np.array(nodule_color(nodule)), abs=25)
    tall, flat = (
        group.get_measurements()[1].referenced_coordinates[0]
        for group in sr.content.get_volumetric_roi_measurement_groups()
    )
    first, second = (np.array(n.calipers.long_ends_lps_mm) for n in analysis.findings.nodules)
    assert tall.value == pytest.approx(first, abs=0.01)
    image = next(
        image
        for image in map(pydicom.dcmread, (folder / "ct").iterdir())
        if image.SOPInstanceUID == flat.ContentSequence[0].referenced_sop_instance_uid
    )
    to_lps = hd.spatial.ImageToReferenceTransformer.for_image(image)
    assert to_lps(flat.value) == pytest.approx(second, abs=0.01)


def test_a_signed_report_is_verified_and_is_the_same_object_when_written_again(mixed, tmp_path):
    folder, scan, analysis = mixed
    sr = pydicom.dcmread(folder / "sr.dcm")
    flags = (sr.CompletionFlag, sr.VerificationFlag, sr.PreliminaryFlag)
    assert flags == ("COMPLETE", "VERIFIED", "FINAL")
    assert "Müller" in str(sr.VerifyingObserverSequence[0].VerifyingObserverName)
    for again, same in (
        (analysis.updated(seconds={"a": 1}), True),
        (analysis.updated(signed=None), False),
    ):
        write_objects(tmp_path, scan, again)
        assert (pydicom.dcmread(tmp_path / "sr.dcm").SOPInstanceUID == sr.SOPInstanceUID) is same
    assert_valid(folder)


def test_overlapping_nodules_both_keep_their_voxels(tmp_path):
    masks = [ball((-18, 0, -8), 5, GRID), ball((-14, 0, -6), 4, GRID)]
    _, analysis = written(tmp_path, masks=masks)
    assert_reads_back(tmp_path, analysis)
    assert_valid(tmp_path)


def test_names_in_any_script_survive(tmp_path):
    attributes = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Félix"}
    written(tmp_path, name="=肺\\" + "é" * 80, **attributes)
    seg, sr = (pydicom.dcmread(tmp_path / name) for name in ("seg.dcm", "sr.dcm"))
    assert seg.PatientName == sr.PatientName == "Müller^Félix"
    assert seg.SegmentSequence[0].SegmentLabel.startswith("=肺/é")
    assert_valid(tmp_path)


def test_a_tilted_series_is_segmented_on_its_own_images(tmp_path):
    slices = ct_slices(drawn_scan()[0].volume)
    for at, dataset in enumerate(slices):
        dataset.ImagePositionPatient[1] = (
            f"{dataset.ImagePositionPatient[1] + 0.35 * (at - 12):.3f}"
        )
    scan = read_scan(save(slices, tmp_path / "ct"))
    assert scan.series.resampled
    write_files(tmp_path, scan, drawn_analysis(scan, [ball((-18, 0, -8), 4, scan.volume.grid)]))
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    uids = [uid for _, _, uid in seg.get_source_image_uids()]
    hu = np.stack(
        [
            image.pixel_array - 1024
            for uid in uids
            for image in slices
            if image.SOPInstanceUID == uid
        ]
    )
    inside = hu[seg.get_pixels_by_source_instance(uids, combine_segments=True) > 0]
    assert inside.size * GRID.voxel_mm3 == pytest.approx(268, rel=0.1)
    assert np.mean(inside == 30) > 0.95
    assert_valid(tmp_path)


@pytest.mark.parametrize(
    ("name", "codec", "declared"),
    [
        ("王^小明", "gbk", ""),
        ("Иванов^Иван", "cp1251", "ISO_IR 100"),
        ("Søren^Åse", "utf-8", ""),
        ("王^小明", "gb18030", "ISO_IR 192"),
        ("Yamada=山田^太郎", "iso2022_jp", ["", "ISO 2022 IR 87"]),
    ],
)
def test_a_name_keeps_its_bytes_whatever_the_ct_declares(tmp_path, name, codec, declared):
    raw = name.encode(codec)
    attributes = {"SpecificCharacterSet": declared} if declared else {}
    written(tmp_path, name="3 × 4", PatientName=raw, StudyDescription=raw, **attributes)
    for file in ("seg.dcm", "sr.dcm"):
        dataset = pydicom.dcmread(tmp_path / file)
        assert dataset.get("SpecificCharacterSet", "") == declared
        for keyword in ("PatientName", "StudyDescription"):
            assert dataset.get_item(keyword).value.rstrip() == raw


def test_our_own_letters_give_way_to_a_name_that_cannot_be_decoded(tmp_path):
    raw = "王^小明".encode("gbk")
    written(tmp_path, name="Herd Ü × 肺", PatientName=raw)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert seg.get_item("PatientName").value.rstrip() == raw
    assert seg.SegmentSequence[0].SegmentLabel == "Herd U x ?"


def test_identifiers_keep_their_issuers_and_their_length(tmp_path):
    issuer = item(UniversalEntityID="1.2.3.4", UniversalEntityIDType="ISO")
    other = item(PatientID="77", IssuerOfPatientID="NORTH", TypeOfPatientID="TEXT")
    attributes = {
        "IssuerOfPatientID": "SOUTH",
        "IssuerOfPatientIDQualifiersSequence": [issuer],
        "OtherPatientIDsSequence": [other],
        "AccessionNumber": "2024-CT-000123456789",
        "IssuerOfAccessionNumberSequence": [issuer],
        "AdmissionID": "V9",
        "PatientAge": "074Y",
        "PatientWeight": "70.5",
        "ProcedureCodeSequence": [code("LN^79086-5^CT chest screening")],
    }
    written(tmp_path, InstitutionName="Of the scanner, not of the study", **attributes)
    for name in ("seg.dcm", "sr.dcm"):
        dataset = pydicom.dcmread(tmp_path / name)
        assert {keyword: dataset.get(keyword) for keyword in attributes} == attributes
        assert "InstitutionName" not in dataset


@pytest.mark.parametrize("keyword", ["PatientName", "AccessionNumber", "StudyInstanceUID"])
def test_a_correction_gives_every_object_new_uids(tmp_path, keyword):
    drawn, masks = drawn_scan()
    slices, uids = ct_slices(drawn.volume), []
    for value in ("1.1", "1.1", "1.2"):
        for image in slices:
            setattr(image, keyword, value)
        scan = read_scan(save(slices, tmp_path / "ct"))
        write_objects(tmp_path, scan, drawn_analysis(scan, masks), pdf=b"%PDF-1.7")
        objects = [pydicom.dcmread(path) for path in stored_objects(tmp_path)]
        uids.append({uid for one in objects for uid in (one.SOPInstanceUID, one.SeriesInstanceUID)})
    assert len(uids[0]) == 6
    assert uids[0] == uids[1]
    assert uids[1].isdisjoint(uids[2])


def test_an_unread_result_says_so_and_draws_only_sure_marks(tmp_path):
    drawn, masks = drawn_scan()
    scan = read_scan(save(ct_slices(drawn.volume), tmp_path / "ct"))
    analysis = drawn_analysis(scan, masks)
    for id, drawn_ids in (("N1", ["N2"]), ("N2", None)):
        analysis = analysis.with_fields(id, confidence=0.05)
        analysis = replace(analysis, findings=interpret(analysis.findings))
        (folder := tmp_path / id).mkdir()
        write_objects(folder, scan, analysis)
        *seg, sr = map(pydicom.dcmread, stored_objects(folder))
        assert all("(not reviewed)" in one.SeriesDescription for one in (*seg, sr))
        assert ([one.TrackingID for one in seg[0].SegmentSequence] if seg else None) == drawn_ids


def test_an_amended_report_names_the_signed_one_even_across_a_draft(mixed, tmp_path):
    folder, scan, analysis = mixed
    draft = analysis.findings.opened_for_amending()
    second = draft.with_signature("Dr. Ben", "", datetime(2025, 3, 6), "A nodule was missed")
    reports = [pydicom.dcmread(folder / "sr.dcm")]
    for name, findings in (("draft", draft), ("second", second), ("again", second)):
        (tmp_path / name).mkdir()
        write_objects(tmp_path / name, scan, replace(analysis, findings=findings), folder)
        folder = tmp_path / name
        reports.append(pydicom.dcmread(folder / "sr.dcm"))
    first, _, amended, again = reports
    assert "PredecessorDocumentsSequence" not in first
    assert "amended" in amended.SeriesDescription
    (named,) = amended.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert named.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert again == amended
    assert_valid(folder)


@pytest.mark.parametrize("cause", ["no longer be read", "moved"])
def test_where_they_cannot_be_made_the_rest_is_written_with_a_warning(tmp_path, cause):
    drawn, masks = drawn_scan()
    scan = read_scan(save(ct_slices(drawn.volume), tmp_path / "ct"))
    if cause == "moved":
        grid = replace(GRID, origin_lps_mm=np.add(GRID.origin_lps_mm, (4, 0, 0)))
        scan = replace(scan, volume=replace(scan.volume, grid=grid))
    else:
        shutil.rmtree(tmp_path / "ct")
    write_files(tmp_path, scan, drawn_analysis(scan, masks))
    assert not (tmp_path / "seg.dcm").exists()
    assert cause in read_findings(tmp_path).warnings[-1]
