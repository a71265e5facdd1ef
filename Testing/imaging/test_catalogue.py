"""The scans of a folder, as training and studies get them. Batches have tests of their own."""

import numpy as np
import SimpleITK as sitk

from dicom_files import ct_slices, save, small_ct
from LungCADLib.imaging.catalogue import find_scans
from LungCADLib.imaging.image_files import write_volume

CT, OTHER = small_ct(), small_ct(1)


def test_luna16s_layout_dicom_and_damage_are_all_found(tmp_path):
    for subset, uid in (("subset0", "1.2.3"), ("subset1", "1.2.4")):
        (tmp_path / subset).mkdir()
        sitk.WriteImage(CT.to_sitk(), tmp_path / subset / f"{uid}.mhd")
    slices = ct_slices(OTHER, PatientID="LIDC-IDRI-0007")
    save(slices, tmp_path / "case" / "ct")
    write_volume(CT, tmp_path / "case" / "mask.nrrd")
    (tmp_path / "half.zip").write_bytes(b"PK\3\4")

    scans, problems = find_scans(tmp_path)
    assert [(scan.name, scan.uid, scan.patient) for scan in scans] == [
        ("case/ct", slices[0].SeriesInstanceUID, "lidc-idri-7"),
        ("subset0/1.2.3.mhd", "1.2.3", ""),
        ("subset1/1.2.4.mhd", "1.2.4", ""),
    ]
    assert list(problems) == ["half.zip"]
    assert scans[0].possible_patients == {"lidc-idri-7", "case", "ct"}
    assert [scan.read().name for scan in scans] == [scan.uid for scan in scans]
    np.testing.assert_array_equal(scans[0].read().volume.voxels, OTHER.voxels)
