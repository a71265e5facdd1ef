"""Nothing leaves the machine, and a result names its patient only where the manual says so."""

import shutil
import sys
import zipfile

import pytest

from dicom_files import PATIENT_ID, PATIENT_NAME, ct_slices, save
from drawn_results import BALLS, drawn_scan
from generated_cohort import write_cohort, write_study
from LungCADLib.cli.main import main
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.models.loader import open_session
from offline import can_watch, watched

AT = "--at={},{},{}".format(*BALLS[0][0])
needs_watching = pytest.mark.skipif(not can_watch(), reason="it needs unshare -rn and strace")


@needs_watching
def test_the_watch_sees_a_file_and_a_connection(tmp_path):
    code = """
import pathlib, socket
(pathlib.Path.home() / "id").touch()
own = socket.create_server(("", 0))
socket.socket().connect_ex(("127.0.0.1", own.getsockname()[1]))
"""
    files, connections = watched([sys.executable, "-c", code], tmp_path)
    assert (files, len(connections)) == (["id"], 1)


@needs_watching
def test_the_command_a_worker_and_the_library_leave_no_file_and_try_no_connection(tmp_path):
    write_volume(drawn_scan()[0].volume, tmp_path / "ct.nrrd")
    code = f"""
import LungCADLib as lungcad
from LungCADLib.cli.main import main
from LungCADLib.workflows.job import Request
from LungCADLib.workflows.worker_process import Worker
points = [{BALLS[0][0]}]
assert lungcad.analyze("ct.nrrd", at=points).findings.nodules
assert main(["analyze", "ct.nrrd", "--out=out", "{AT}"]) == 0
assert Worker(Request(scan="ct.nrrd", out="out", points_lps_mm=points)).wait() is None
"""
    assert watched([sys.executable, "-c", code], tmp_path) == ([], [])


@needs_watching
def test_nor_do_the_other_commands_or_the_training_libraries(tmp_path):
    pytest.importorskip("torch", reason="the train extra is not installed")
    (tmp_path / "scans.csv").write_text("a\n")
    (tmp_path / "marks.csv").write_text("seriesuid,coordX,coordY,coordZ,probability\na,0,0,0,1\n")
    (tmp_path / "truth.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,0,0,0,6\n")
    write_study(
        tmp_path / "study.toml", "cohort.csv", "[route_b]\nclassifiers = ['lda']", "folds = 2"
    )
    lines = write_cohort(tmp_path).read_text().splitlines()
    (tmp_path / "one.csv").write_text("\n".join(lines[:2]))
    code = """
from LungCADLib.cli.main import main
for command in (
    "fuse 0a.nrrd 0b.nrrd --out fused.nrrd",
    "features one.csv --out features.csv",
    "predict one.csv --out scores.csv",
    "froc marks.csv --reference truth.csv --scans scans.csv --out froc",
    "study study.toml --out study --workers 1",
):
    assert main(command.split()) == 0
import catboost, lightgbm, onnxmltools, timm, torch
"""
    assert watched([sys.executable, "-c", code], tmp_path) == ([], [])


def files_with(folder, *texts):
    def content(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    return {
        path.name for path in folder.iterdir() if any(t.encode() in content(path) for t in texts)
    }


def test_each_file_names_the_patient_only_as_the_manual_says(tmp_path, phantom):
    at = "--at={},{},{}".format(*phantom.nodules[0].center_lps_mm)
    slices, out = ct_slices(phantom.volume), tmp_path / "out"
    save(slices, tmp_path / "Roe" / "ct")
    assert main(["analyze", str(tmp_path / "Roe" / "ct"), "--out", str(out), at]) == 0
    reports = {"report.html", "report.txt", "seg.dcm", "sr.dcm"}
    assert files_with(out, PATIENT_ID, PATIENT_NAME, "19500102", "1950-01-02") == reports
    assert files_with(out, slices[0].SeriesInstanceUID) <= {*reports, "findings.json", "marks.csv"}
    assert files_with(out, "20240305", "2024-03-05") == {*reports, "findings.json"}
    assert files_with(out, "/Roe/", r"\\Roe\\") == {"source.json"}

    shutil.rmtree(out)
    write_volume(drawn_scan()[0].volume, tmp_path / "Jane-Doe.nrrd")
    assert main(["analyze", str(tmp_path / "Jane-Doe.nrrd"), "--out", str(out), AT]) == 0
    assert files_with(out, "Jane-Doe") == {
        "findings.json",
        "report.html",
        "report.txt",
        "source.json",
    }


def test_onnxruntimes_own_switch_is_thrown_before_a_model_is_opened(monkeypatch):
    import onnxruntime

    calls = []
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_: calls.append("open"))
    open_session(b"")
    assert calls == ["off", "open"]
