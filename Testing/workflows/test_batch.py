"""A batch's order, reruns and tables. The worker, which is the slow part, gives fixed findings."""

import os
import shutil
from pathlib import Path

import pytest

from dicom_files import PATIENT_ID, ct_slices, save, small_ct
from LungCADLib import files
from LungCADLib.cli.main import main
from LungCADLib.errors import explain
from LungCADLib.findings.priors import Prior
from LungCADLib.imaging.dicom.sources import read_file_list
from LungCADLib.jobs import runner
from LungCADLib.jobs.process import Failure
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.results.folder import read_findings
from LungCADLib.results.manifest import result_folder
from LungCADLib.tables import read_table
from LungCADLib.workflows.batch import running
from LungCADLib.workflows.batch.ledger import open_ledger
from LungCADLib.workflows.batch.summary import refresh_tables


class Bench:
    """`calls` has the input folder and request of each worker. `fault` may fail one."""

    def __init__(self, folder, findings):
        self.tree, self.out, self.findings = folder / "in", folder / "out", findings
        self.calls, self.priors, self.fault = [], {}, lambda name, request: None

    def add(self, name, day="20240305", **attributes):
        save(ct_slices(small_ct(), StudyDate=day, **attributes), self.tree / name)

    def run(self, *options, source=None):
        self.calls.clear()
        source = source or self.tree
        return main(["batch", str(source), "--out", str(self.out), "--workers", "1", *options])

    @property
    def done(self):
        return sorted(name for name, _ in self.calls)

    def table(self, name="summary.csv"):
        return [row.cells for row in read_table(self.out / name, [])]

    def row(self, scan):
        (row,) = [row for row in self.table() if row["scan"] == scan]
        return row

    def review(self, scan):
        findings = read_findings(self.folder(scan))
        reviewed = findings.model_copy(update={"reviewed": True, "nodules": ()})
        with result_folder(self.out / "saved") as folder:
            shutil.copytree(self.folder(scan), folder, dirs_exist_ok=True)
            (folder / "findings.json").write_text(reviewed.model_dump_json(), encoding="utf-8")
        shutil.rmtree(self.folder(scan))
        (self.out / "saved").rename(self.folder(scan))

    def folder(self, scan):
        return self.out / self.row(scan)["folder"]

    def worker(self, launch):
        self.launch, self.result = launch, None
        return self

    def start(self, task):
        self.task = task

    def cancel(self):
        pass

    def wait(self, is_cancelled):
        request = self.task.request
        name = read_file_list(request.scan)[0].path.parent.name
        self.calls.append((name, request))
        changes = {"nodules": (), "warnings": ("One.", "=Two.")} if name == "clear" else {}
        facts = {**self.task.known.facts, "slice_thickness_mm": 5 if "thick" in name else 1}
        changes["scan"] = self.findings.scan.model_copy(update=facts)
        self.priors[name] = exams = [exam for exam in self.task.known.exams if not exam.problem]
        if exams:
            changes["prior"] = Prior(scan=exams[0].scan, interval_days=1, nodules=())
        findings = self.findings.model_copy(update=changes)
        try:
            if failure := self.fault(name, request):
                return failure
            with result_folder(request.out, request.overwrite) as folder:
                texts = {"findings.json": findings.model_dump_json(), "page": "As written"}
                for file, content in texts.items():
                    (folder / file).write_text(content, encoding="utf-8")
                self.task.finish(folder, findings)
        except ValueError as error:
            return Failure(*explain(error))
        return None


@pytest.fixture
def bench(tmp_path, monkeypatch, phantom_analysis):
    bench = Bench(tmp_path, phantom_analysis.findings)
    monkeypatch.setattr(runner, "WorkerProcess", bench.worker)
    return bench


@pytest.fixture
def history(bench):
    """Three visits of one patient, whose names sort against their dates, and another patient."""
    for name, day in (("c", "20220101"), ("b", "20230101"), ("a", "20240101")):
        bench.add(name, day)
    bench.add("other", "20230601", PatientID="B")
    return bench


def test_the_tables_hold_every_scan_nodule_and_warning_and_the_log_no_patient(bench, capsys):
    for number, name in enumerate([f"=DOE {PATIENT_ID}/ct", "x/ct", "clear", f"bad {PATIENT_ID}"]):
        bench.add(name, PatientID=f"P{number}")
    bench.add("scout", ImageType=["ORIGINAL", "", "LOCALIZER"])
    bench.fault = lambda name, _: Failure("crash", f"{name} broke") if "bad" in name else None
    assert bench.run() == 1
    assert [row["status"] for row in bench.table()] == ["ok", "failed", "ok", "ok"]
    assert bench.row(f"bad {PATIENT_ID}")["message"] == f"bad {PATIENT_ID} broke"
    assert bench.row("clear")["message"] == "no marks, not reviewed | One. | =Two."
    assert "\n'=DOE" in (bench.out / "summary.csv").read_text(encoding="utf-8")
    assert [(row["scan"], row["id"]) for row in bench.table("nodules.csv")] == [
        (scan, nodule.id)
        for scan in (f"=DOE {PATIENT_ID}/ct", "x/ct")
        for nodule in bench.findings.nodules
    ]
    assert [row["input"] for row in bench.table("passed_over.csv")] == ["scout"]
    assert len(list(bench.out.glob("*/findings.json"))) == 3
    log = "".join(capsys.readouterr())
    assert "left" in log
    assert PATIENT_ID not in log + str([path.name for path in bench.out.rglob("*")])


def test_each_scan_is_compared_with_its_patients_latest_earlier_one(history):
    history.add("b thick", "20230101", SliceThickness=5)
    assert history.run() == 0
    folders = {row["scan"]: row["folder"] for row in history.table()}
    priors = {row["scan"]: row["prior"] for row in history.table()}
    expected = {"a": "b", "b": "c", "b thick": "c", "c": None, "other": None}
    assert priors == {scan: folders.get(prior, "") for scan, prior in expected.items()}
    offered = [exam.folder for exam in history.priors["a"]]
    assert offered == [history.folder(scan) for scan in ("b", "b thick", "c")]

    assert history.run("--no-priors") == 0
    assert priors == {row["scan"]: row["prior"] for row in history.table()}
    assert history.run("--no-priors", "--overwrite") == 0
    assert history.done == ["a", "b", "b thick"]
    assert not any(row["prior"] for row in history.table())


def test_a_failed_prior_gives_way_to_an_older_one_until_it_is_mended(history):
    history.fault = lambda name, _: Failure("crash", "Broke") if name == "b" else None
    assert history.run() == 1
    assert history.row("a")["prior"] == history.row("c")["folder"]
    history.fault = lambda *_: None
    assert history.run() == 0
    assert history.done == ["a", "b"]
    assert history.row("a")["prior"] == history.row("b")["folder"]


def test_a_comparison_that_crashes_loses_neither_the_scan_nor_an_earlier_comparison(history):
    def crash(name, _):
        return Failure("crash", "No match") if history.priors[name] else None

    history.fault = crash
    assert history.run() == 0
    assert history.row("a")["prior"] == ""
    history.fault = lambda *_: None
    assert (history.run(), history.done) == (0, ["a", "b"])
    history.fault, compared = crash, history.folder("a")
    assert history.run("--threshold", "0.5") == 1
    assert read_findings(compared).prior


def test_a_worker_that_is_killed_from_outside_is_tried_once_more(history):
    def fault(name, request):
        return Failure("killed", "") if name == "other" or history.done.count(name) == 1 else None

    history.fault = fault
    assert history.run() == 1
    assert history.done == sorted(2 * ["a", "b", "c", "other"])
    assert history.row("a")["prior"] == history.row("b")["folder"]


def test_a_rerun_does_only_what_is_missing_or_outdated(history, monkeypatch):
    def rerun(*options):
        assert history.run(*options) == 0
        return history.done

    assert rerun() == ["a", "b", "c", "other"]
    tables = history.table(), history.table("nodules.csv")
    assert rerun("--timeout", "99") == []
    shutil.rmtree(history.folder("c"))
    (history.folder("other") / "page").unlink()
    assert rerun() == ["c", "other"]
    os.utime(history.tree / "b" / "000.dcm", (1, 1))
    assert rerun() == ["b"]
    assert (history.table(), history.table("nodules.csv")) == tables
    assert len(rerun("--threshold", "0.5")) == 4
    monkeypatch.setattr(running, "model_versions", lambda request: {"detector": "newer"})
    assert len(rerun("--threshold", "0.5")) == 4


def test_a_result_whose_scan_has_gone_is_kept_and_listed(history):
    history.run()
    folder = history.folder("other")
    shutil.rmtree(history.tree / "other")
    assert history.run() == 0
    assert folder.is_dir()
    assert [row["input"] for row in history.table("passed_over.csv")] == [folder.name]


def test_somebodys_work_in_a_result_or_a_table_is_never_lost(history):
    history.run()
    notes, edited = history.folder("other") / "review.txt", history.folder("a") / "page"
    notes.write_text("mine")
    with (history.out / "summary.csv").open("a") as table:
        table.write("checked by me\n")
    assert (history.run(), history.done) == (0, [])
    assert "checked by me" in (history.out / "summary.edited-1.csv").read_text(encoding="utf-8")

    edited.write_text("mine")
    assert history.run("--threshold", "0.5") == 1
    assert "review.txt" in history.row("other")["message"]
    assert "--overwrite" in history.row("a")["message"]
    assert {row["scan"] for row in history.table("nodules.csv")} == {"b", "c"}
    assert notes.read_text() == edited.read_text() == "mine"
    assert history.run("--threshold", "0.5", "--overwrite") == 1
    assert (notes.read_text(), edited.read_text()) == ("mine", "As written")


def test_a_review_reaches_the_tables_and_the_next_scans_comparison(history):
    history.run()
    history.review("c")
    assert (history.run(), history.done) == (0, ["a", "b"])
    assert history.row("c")["message"].startswith("no marks, reviewed")
    assert "c" not in {row["scan"] for row in history.table("nodules.csv")}
    history.review("b")
    history.review("a")
    assert (history.run(), history.done) == (0, [])


def test_a_result_that_no_batch_wrote_is_not_replaced(history):
    history.run()
    with result_folder(history.folder("other")) as folder:
        (folder / "findings.json").write_text("reviewed")
    assert (history.run(), history.done) == (1, [])
    assert "not written by a batch" in history.row("other")["message"]


@pytest.mark.parametrize(("stop", "code"), [("Ctrl-C", 130), ("disk full", 2)])
def test_a_stopped_run_says_what_is_left_and_the_next_does_it(history, stop, code):
    def fault(name, request):
        if name == "other" and stop == "Ctrl-C":
            raise KeyboardInterrupt
        return Failure(stop, "No space") if name == "other" else None

    history.fault = fault
    assert history.run() == code
    assert [row["status"] for row in history.table()] == ["failed", "failed", "ok", "failed"]
    assert "Not analysed yet" in history.row("a")["message"]
    history.fault = lambda *_: None
    assert (history.run(), history.done) == (0, ["a", "b", "other"])


def test_the_output_may_lie_within_the_input(history):
    history.out = history.tree / "results"
    assert history.run() == 0
    assert (history.run(), history.done, len(history.table())) == (0, [], 4)


def test_a_lists_facts_amend_the_commands(history):
    (history.tree / "list.csv").write_text("id,scan,age,round\n007,other,61,baseline\n")
    assert history.run("--exam", "screening", source=history.tree / "list.csv") == 0
    ((_, request),) = history.calls
    assert (request.patient.age_years, request.exam.round) == (61, "baseline")
    assert (request.exam.purpose, history.row("other")["id"]) == ("screening", "007")


def test_bad_usage_exits_with_2_and_harms_nothing(history, tmp_path, capsys, monkeypatch):
    def refusal(*options, source=None):
        assert history.run(*options, source=source) == 2
        return capsys.readouterr().err

    assert "does not exist" in refusal(source=tmp_path / "absent")
    assert "at least one worker" in refusal("--workers", "0")
    assert "not a model" in refusal("--detector", str(tmp_path))
    assert "threshold" in refusal("--threshold", "7")
    assert not history.out.exists()
    history.out.mkdir()
    (history.out / "summary.csv").write_text("mine")
    assert "not an earlier batch" in refusal()
    assert (history.out / "summary.csv").read_text() == "mine"

    history.out = tmp_path / "new"
    (tmp_path / "empty").mkdir()
    assert "holds no chest CT" in refusal(source=tmp_path / "empty")
    monkeypatch.setattr(files, "LOCK_WAIT_SECONDS", 0)
    with open_ledger(history.out):
        assert "Another run" in refusal()


def test_the_summary_says_why_a_scan_had_no_prior(history):
    history.add("nobody", PatientID="Anonymous", PatientName="")
    history.add("undated", "", PatientID="B")
    history.fault = lambda name, _: Failure("crash", "Broke") if name == "c" else None
    history.run()
    for scan, words in {
        "nobody": "whose scan",
        "undated": "has no date",
        "other": "Another scan of its patient has no date",
    }.items():
        assert words in history.row(scan)["why_no_prior"]
    history.fault = lambda *_: None
    history.run()
    assert "from an earlier day" in history.row("c")["why_no_prior"]
    assert history.row("b")["why_no_prior"] == ""


def test_a_lists_patient_is_recognised_however_it_is_spelled(history):
    lines = "scan,patient,date\nc,P-007,2020-01-01\nother,p7,2021-01-01\na,P-070,2022-01-01\n"
    (history.tree / "list.csv").write_text(lines)
    history.run(source=history.tree / "list.csv")
    assert [row["prior"] for row in history.table()] == ["", history.row("c")["folder"], ""]


def test_one_table_has_every_scans_marks_under_a_name_of_its_own(bench):
    opacity = Opacity(id="O1", side="left", volume_ml=120.5, center_lps_mm=(0, 0, 0))
    bench.findings = bench.findings.model_copy(update={"opacities": (opacity,)})
    bench.add("a")
    bench.add("b", PatientID="B")
    bench.run()
    marks, count = bench.table("marks.csv"), len(bench.table("marks.csv")) // 2
    assert count >= len(bench.findings.nodules) > 0
    assert [mark["seriesuid"] for mark in marks] == ["phantom"] * count + ["b"] * count
    assert (bench.row("a")["opacities"], bench.row("a")["opacity_ml"]) == ("1", "120.5")


def test_a_saved_review_reaches_the_tables_without_a_run(history):
    history.run()
    history.review("c")
    refresh_tables(history.folder("c"))
    assert [row["reviewed"] for row in history.table()] == ["no", "no", "yes", "no"]
    assert "c" not in {row["scan"] for row in history.table("nodules.csv")}
    history.run()
    assert not list(history.out.glob("*edited*"))


def test_a_table_that_is_open_in_excel_does_not_fail_the_batch(history, monkeypatch, capsys):
    def refusing(path, target, replace=Path.replace):
        if target == history.out / "summary.csv":
            raise PermissionError(13, "The file is being used by another process")
        return replace(path, target)

    history.run()
    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "RENAME_WAIT_SECONDS", 0)
    history.add("late", PatientID="C")
    assert history.run() == 0
    assert "summary.new-1.csv" in capsys.readouterr().err
    assert (len(history.table()), len(history.table("summary.new-1.csv"))) == (4, 5)
