"""Series that are not plain CT are refused, and those that only look odd are read."""

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, RLELossless

from dicom_contours import item
from dicom_files import ct_slices, enhanced, save, small_ct
from LungCADLib.errors import InputError
from LungCADLib.imaging.reading import read_scan

CT = small_ct()
DERIVED = ["DERIVED", "SECONDARY", "AXIAL"]


@pytest.mark.parametrize(
    "attributes",
    [
        *(
            {"ImageType": [*DERIVED, value]}
            for value in ("CT_SOM5 MIP", "CSA MIP THIN", "MIN IP", "MIP_TRA", "MAXIMUM", "MINIP")
        ),
        {"ImageType": ["DERIVED", "SECONDARY", "PROJECTION IMAGE"]},
        {"ImageType": DERIVED, "SeriesDescription": "Lung 10mm MaxIP"},
        {"ImageType": DERIVED, "DerivationDescription": "Maximum intensity projection"},
        {"DerivationCodeSequence": [item(CodeValue="113078")]},
        {"VolumeBasedCalculationTechnique": "MAX_IP"},
    ],
    ids=str,
)
def test_a_projection_is_refused_however_its_maker_labels_it(tmp_path, attributes):
    with pytest.raises(InputError, match="intensity projection"):
        read_scan(save(ct_slices(CT, **attributes), tmp_path))


@pytest.mark.parametrize(
    "attributes",
    [
        *({"RescaleType": unit} for unit in ("MGML", "Z_EFF", "EDW", "HU_MOD", "100ug/cm3")),
        {"ImageType": [*DERIVED, "MAT_SPECIFIC"]},
        {
            "RealWorldValueMappingSequence": [
                item(MeasurementUnitsCodeSequence=[item(CodeValue="%")])
            ]
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("multi_frame", [False, True])
def test_values_that_the_header_says_are_not_hu_are_refused(tmp_path, attributes, multi_frame):
    slices = ct_slices(CT, **attributes)
    with pytest.raises(InputError, match="not in Hounsfield units"):
        read_scan(save([enhanced(slices)] if multi_frame else slices, tmp_path))


@pytest.mark.parametrize(
    ("attributes", "warned"),
    [
        *(({"RescaleType": unit}, False) for unit in ("HU", "US", "Houndsfield Unit")),
        ({"ImageType": [*DERIVED, "CT_SOM5 MPR"], "SeriesDescription": "Mipmap study"}, False),
        ({"ImageType": [*DERIVED, "VMI"]}, False),
        ({"ImageType": DERIVED, "RescaleType": "US"}, True),
        ({"SeriesDescription": "Chest with MIP"}, True),
    ],
    ids=str,
)
def test_plain_ct_is_read_and_a_mere_hint_gives_a_warning(tmp_path, attributes, warned):
    scan = read_scan(save(ct_slices(CT, **attributes), tmp_path))
    np.testing.assert_array_equal(scan.volume.voxels, CT.voxels)
    assert bool(scan.warnings) == warned


@pytest.mark.parametrize("odd", [[0], [6], range(7, 14)], ids=["end", "middle", "half"])
@pytest.mark.parametrize(
    "change",
    [
        {"RescaleIntercept": 0},
        {"RescaleIntercept": None},
        {"RescaleSlope": 2},
        {"BitsStored": 8, "HighBit": 7},
        {"PixelRepresentation": 0},
    ],
    ids=str,
)
def test_slices_that_disagree_on_how_to_read_them_are_refused(tmp_path, change, odd):
    slices = ct_slices(CT, RescaleIntercept=-100)
    for at in odd:
        slices[at].update(change)
    with pytest.raises(InputError, match="disagree in how their pixels are to be read"):
        read_scan(save(slices, tmp_path))


@pytest.mark.parametrize(
    "syntax", [ExplicitVRLittleEndian, DeflatedExplicitVRLittleEndian, RLELossless]
)
@pytest.mark.parametrize("change", [{"Columns": 31}, {"Rows": 23}, {"Columns": 33}], ids=str)
def test_pixels_that_do_not_fit_their_header_are_refused(tmp_path, change, syntax):
    slices = ct_slices(CT)
    for dataset in slices:
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.update(change)
    with pytest.raises(InputError, match=r"its header need|cannot be decoded"):
        read_scan(save(slices, tmp_path))


def test_a_little_padding_after_the_pixels_is_ignored(tmp_path):
    slices = ct_slices(CT)
    for dataset in slices:
        dataset.PixelData += bytes(4)
    np.testing.assert_array_equal(read_scan(save(slices, tmp_path)).volume.voxels, CT.voxels)


def test_decimal_commas_are_read_and_other_commas_are_named(tmp_path):
    for file in save(ct_slices(CT, RescaleSlope=0.5), tmp_path).iterdir():
        header, marker, pixels = file.read_bytes().partition(b"\xe0\x7f\x10\0")
        header = header.replace(b".500000", b",500000").replace(b"0.5 ", b"0,5 ")
        file.write_bytes(header + marker + pixels)
    volume = read_scan(tmp_path).volume
    np.testing.assert_array_equal(volume.voxels, CT.voxels)
    assert volume.grid.matches(CT.grid)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes().replace(b"0.750000\\", b"0.750000,"))
    with pytest.raises(InputError, match="numbers with commas"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "age_years", "sex"),
    [
        ({"PatientSex": "F"}, 74, "female"),
        ({"PatientAge": "063Y", "PatientSex": "M"}, 63, "male"),
        ({"PatientAge": "018M"}, 1.5, None),
        ({"PatientAge": "000Y"}, None, None),
        ({"PatientBirthDate": "19500306"}, 73, None),
        ({"PatientBirthDate": "19000101"}, None, None),
    ],
)
def test_age_and_sex_are_taken_unless_anonymised(tmp_path, attributes, age_years, sex):
    series = read_scan(save(ct_slices(CT, **attributes), tmp_path)).series
    assert (series.age_years, series.sex) == (age_years, sex)
