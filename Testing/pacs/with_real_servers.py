"""LungCAD against Orthanc and DCMTK. test_real_servers.py runs this in a network of its own."""

import shutil
import subprocess

import pydicom
import pytest
from pydicom.uid import SegmentationStorage

from LungCADLib.cli.main import main
from LungCADLib.results.folder import read_findings
from LungCADLib.workflows.batch.worklist import read_worklist
from pacs.nodes import (
    HOST,
    Listener,
    Orthanc,
    enter_private_network,
    free_port,
    program,
    serving,
    storescu,
    validation_errors,
)
from pacs.studies import visit


@pytest.fixture(autouse=True)
def _private_network():
    enter_private_network()


def send(folder, address, *options):
    return main(["send", str(folder), "--to", address, *map(str, options)])


def predecessor(report):
    (series,) = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID


def test_orthanc_stores_each_version_once_and_all_objects_are_valid(result, sign, tmp_path, capsys):
    pacs = Orthanc(tmp_path)
    with pacs.running():
        assert send(result, pacs.address, "--title", "STRANGER") == 1
        assert "Nothing was stored" in capsys.readouterr().err
        sign(result)
        assert send(result, pacs.address) == 0
        assert send(result, f"{pacs.url}/dicom-web") == 0
        assert pacs.ask("statistics")["CountInstances"] == 6
        sign(result, rejected=["N1"])
        assert send(result, f"{pacs.url}/dicom-web") == 0
        assert send(result, f"{pacs.url}/nothing") == 1
        assert len(pacs.ask("studies")) == 1
        objects = {kind: pacs.objects(kind) for kind in ("OT", "SEG", "SR", "DOC")}
    assert [len(some) for some in objects.values()] == [5, 2, 2, 2]
    first, second = sorted(objects["SR"], key=lambda one: "amended" in one.SeriesDescription)
    assert "amended" in second.SeriesDescription
    assert predecessor(second) == first.SOPInstanceUID
    assert (result / "signed-1.zip").exists()
    for dataset in (one for some in objects.values() for one in some):
        assert dataset.get_item("PatientName").value.rstrip() == "王^小明".encode("gbk")
        dataset.save_as(tmp_path / "object.dcm")
        # The CT's own fault, a name in an undeclared character set, is kept on purpose.
        errors = validation_errors(tmp_path / "object.dcm")
        assert [e for e in errors if "0x0010,0x0010" not in e and "0x0008,0x1030" not in e] in (
            [],
            ["Error - Dicom dataset contains invalid data values for Value Representations"],
        )


def test_a_full_orthanc_is_not_blamed_on_its_address(result, tmp_path, capsys):
    pacs = Orthanc(tmp_path, MaximumStorageSize=1)
    with pacs.running():
        for address in (pacs.address, f"{pacs.url}/dicom-web"):
            assert send(result, address) == 1
            said = capsys.readouterr().err
            assert "Not stored: key images, because the PACS" in said
            assert "reached" not in said


PROFILE = """
[[TransferSyntaxes]]
[Plain]
TransferSyntax1 = LittleEndianImplicit
[[PresentationContexts]]
[Some]
PresentationContext1 = SecondaryCaptureImageStorage\\Plain
PresentationContext2 = Comprehensive3DSRStorage\\Plain
[[Profiles]]
[NoSeg]
PresentationContexts = Some
"""


def test_dcmtk_without_seg_gets_the_rest_by_tls(result, certificates, tmp_path, capsys):
    (ours, our_key), (theirs, their_key) = certificates["us"], certificates["pacs"]
    (tmp_path / "profile.cfg").write_text(PROFILE)
    (tmp_path / "node.toml").write_text(
        f"[tls]\ncertificate = '{ours}'\nkey = '{our_key}'\ntrusted = '{theirs}'"
    )
    (stored := tmp_path / "stored").mkdir()
    command = [program("storescp"), "-od", stored, "-xf", tmp_path / "profile.cfg", "NoSeg"]
    command += ["+tls", their_key, theirs, "+cf", ours, port := free_port()]
    with serving(command, port):
        assert send(result, f"ANY@{HOST}:{port}", "--settings", tmp_path / "node.toml") == 1
    assert "outlines (SEG), because the PACS does not take" in capsys.readouterr().err
    kinds = [pydicom.dcmread(path).SOPClassUID for path in stored.iterdir()]
    assert len(kinds) == 4
    assert SegmentationStorage not in kinds


def test_a_growing_nodules_report_comes_back_to_orthanc(tmp_path):
    """One patient's two visits are pushed. The other's first visit is only in the PACS."""
    visit(tmp_path / "pushed", 8, "20230305")
    visit(tmp_path / "pushed-again", 14, "20240305")
    visit(tmp_path / "archived", 8, "20220101", "MRN-2")
    visit(tmp_path / "other", 14, "20230101", "MRN-2", AccessionNumber="WRONG")
    port = free_port()
    pacs = Orthanc(tmp_path, port)
    settings = f'callers = ["CT1", "ORTHANC"]\npriors_from = "{pacs.address}"'
    options = ("--port", port, "--quiet-seconds", 2, "--to", pacs.address)
    with pacs.running(), Listener(tmp_path, *options, settings=settings) as listener:
        for path in (tmp_path / "archived").iterdir():
            pacs.ask("instances", path.read_bytes())
        echo = [program("echoscu"), "-aec", "LUNGCAD", HOST, str(port), "-aet"]
        assert subprocess.run([*echo, "CT1"]).returncode == 0
        refused = storescu(port, tmp_path / "pushed", title="STRANGER")
        assert "Calling AE Title Not Recognized" in refused.stderr
        for name in ("pushed", "pushed-again", "other"):
            assert storescu(port, tmp_path / name).returncode == 0
        listener.until(listener.is_idle)
        reports = {(one.PatientID, one.StudyDate): one for one in pacs.objects("SR")}
        assert len(reports) == len(pacs.objects("SR")) == 3, listener.log
        for exam in (("MRN-004217", "20240305"), ("MRN-2", "20230101")):
            texts = [one.value for one in reports[exam].iterall() if one.keyword == "TextValue"]
            assert any("Growing: +" in text for text in texts)
        for dataset in (*pacs.objects("OT"), *pacs.objects("SEG"), *reports.values()):
            dataset.save_as(tmp_path / "object.dcm")
            assert validation_errors(tmp_path / "object.dcm") == []

        # A PACS that forwards everything sends our own objects back, and then a correction.
        (own := tmp_path / "own").mkdir()
        shutil.copy(listener.results()[0] / "sr.dcm", own)
        pacs.objects("OT")[0].save_as(own / "key.dcm")
        assert storescu(port, own).returncode == 0
        assert listener.is_idle()
        for path in (tmp_path / "other").iterdir():
            path.write_bytes(path.read_bytes().replace(b"WRONG", b"RIGHT"))
        assert storescu(port, tmp_path / "other").returncode == 0
        listener.until(listener.is_idle)
        (corrected,) = (one for one in pacs.objects("SR") if one.AccessionNumber == "RIGHT")
    assert predecessor(corrected) == reports["MRN-2", "20230101"].SOPInstanceUID
    assert "amended" in corrected.SeriesDescription
    cases = read_worklist(listener.out)
    assert [case.state for case in cases] == ["unread"] * 4
    assert sum(bool(read_findings(case.folder).prior) for case in cases) == 2
    assert not any(word in listener.log for word in ("Phantom", "MRN", "RIGHT", "20230101"))
