import json

import numpy as np
import pytest

from dicom_files import PATIENT_ID, PATIENT_NAME, ct_slices, save
from LungCADLib.cli.main import main
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.image_files import read_volume, write_volume
from LungCADLib.results.folder import read_findings
from LungCADLib.tables import read_table


def at(point):
    return "--at={:.2f},{:.2f},{:.2f}".format(*point)


def sizes(findings):
    return np.array(
        [[*one.center_lps_mm, one.long_axis_mm, one.volume_mm3] for one in findings.nodules]
    )


def test_the_demo_writes_the_contracts_files(tmp_path, phantom_analysis):
    out = tmp_path / "Félix 肺"
    assert main(["demo", "--out", str(out)]) == 0
    findings = json.loads((out / "findings.json").read_text(encoding="utf-8"))
    assert findings["format"] == 1
    assert {"reading", "lungs", "candidates"} < set(findings["seconds"])
    assert read_findings(out).nodules == phantom_analysis.findings.nodules

    ids = [nodule["id"] for nodule in findings["nodules"]]
    assert [row.text("id") for row in read_table(out / "nodules.csv", ["id"])] == ids
    marks = read_table(
        out / "marks.csv", ["seriesuid", "coordX", "coordY", "coordZ", "probability"]
    )
    assert len(ids) < len(marks) <= 100
    ct = read_volume(out / "phantom.nrrd")
    for contour, nodule in zip(
        read_contours(out / "nodules.seg.nrrd"), findings["nodules"], strict=True
    ):
        assert contour.source_grid.matches(ct.grid)
        assert contour.mask.volume_mm3 == pytest.approx(nodule["volume_mm3"], abs=0.1)
        assert contour.mask.center_lps_mm == pytest.approx(nodule["center_lps_mm"], abs=0.01)


def test_a_turned_nifti_gives_the_same_findings(tmp_path, phantom, phantom_analysis):
    turned = phantom.volume.reoriented(np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]]))
    write_volume(turned, tmp_path / "ct.nii")
    assert main(["analyze", str(tmp_path / "ct.nii"), "--out", str(tmp_path / "out")]) == 0
    assert sizes(read_findings(tmp_path / "out")) == pytest.approx(
        sizes(phantom_analysis.findings), abs=0.11
    )


def test_dicom_gives_the_same_findings_with_image_numbers_and_no_patient_details(
    tmp_path, phantom, phantom_analysis, capsys
):
    slices = ct_slices(phantom.volume)
    for number, dataset in enumerate(reversed(slices), 1):
        dataset.InstanceNumber = number
    save(slices, tmp_path / "ct")
    assert main(["analyze", str(tmp_path / "ct"), "--out", str(tmp_path / "out")]) == 0
    findings = read_findings(tmp_path / "out")
    assert sizes(findings) == pytest.approx(sizes(phantom_analysis.findings), abs=0.11)
    for nodule in findings.nodules:
        image = slices[-nodule.image_number]
        assert image.ImagePositionPatient[2] == pytest.approx(
            nodule.axial.long_ends_lps_mm[0][2], abs=0.01
        )
        assert nodule.series_number == 2
    text = "".join(capsys.readouterr()) + findings.model_dump_json()
    assert PATIENT_ID not in text
    assert PATIENT_NAME not in text


def test_a_crop_is_measured_at_a_point_but_never_searched(tmp_path, phantom, capsys):
    nodule, volume = phantom.nodules[0], phantom.volume
    write_volume(
        volume.cropped(volume.grid.box_around(nodule.center_lps_mm, 15)), tmp_path / "crop.nrrd"
    )
    command = ["analyze", str(tmp_path / "crop.nrrd"), "--out", str(tmp_path / "out")]

    assert main(command) == 2
    assert "No lungs" in capsys.readouterr().err
    assert main([*command, at(-nodule.center_lps_mm)]) == 2
    assert "outside the scan" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["crop.nrrd"]

    assert main([*command, at(nodule.center_lps_mm)]) == 0
    findings = read_findings(tmp_path / "out")
    assert findings.nodules[0].long_axis_mm == pytest.approx(nodule.diameter_mm, abs=1.5)
    assert any("not searched" in warning for warning in findings.warnings)


def test_an_image_that_is_not_in_hu_is_refused(tmp_path, phantom, capsys):
    grey = ((phantom.volume.voxels + 1024) // 8).clip(0, 255).astype(np.uint8)
    write_volume(Volume(grey, phantom.volume.grid), tmp_path / "grey.nii")
    assert main(["analyze", str(tmp_path / "grey.nii"), "--out", str(tmp_path / "out")]) == 2
    assert "Hounsfield" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
