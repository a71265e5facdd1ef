import shutil
from dataclasses import replace
from datetime import datetime

import pytest

from dicom_files import ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.interpretation import interpret
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.export import export_review
from pacs.nodes import certificate, program


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A small DICOM scan whose patient's name is in an undeclared character set, and 2 nodules."""
    scan, masks = drawn_scan()
    name = "王^小明".encode("gbk")
    slices = ct_slices(scan.volume, PatientName=name, StudyDescription=name)
    scan = read_scan(save(slices, tmp_path_factory.mktemp("ct")))
    return scan, drawn_analysis(scan, masks)


@pytest.fixture(scope="session")
def _unread(tmp_path_factory, drawn):
    export_review(folder := tmp_path_factory.mktemp("unread") / "result", *drawn)
    return folder


@pytest.fixture
def result(_unread, tmp_path):
    """An unread result folder that a test may change."""
    return shutil.copytree(_unread, tmp_path / "result")


@pytest.fixture
def sign(drawn):
    """A function that saves the drawn result as signed, with these nodules rejected."""
    from LungCADLib.results.manifest import revision

    scan, analysis = drawn

    def save_signed(folder, rejected=()):
        nonlocal analysis
        for id in ("N1", "N2"):
            state = "rejected" if id in rejected else "accepted"
            analysis = analysis.with_fields(id, decision=Decision(state=state))
        findings = analysis.updated(reviewed=True).findings.opened_for_amending()
        findings = findings.with_signature("Test Reader", "Clinic", datetime.now())
        analysis = replace(analysis, findings=interpret(findings))
        export_review(folder, scan, analysis, continues=[revision(folder)])

    return save_signed


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A certificate and its key, for each of "us", "pacs" and "stranger"."""
    if not program("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("certificates")
    return {name: certificate(folder, name) for name in ("us", "pacs", "stranger")}
