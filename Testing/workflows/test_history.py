"""A patient's history through the runs of a batch.

Everything is real but the two slow steps: the search finds the drawn ball, and scans line up
where they lie.
"""

import os
import random
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import LungCADLib as lungcad
from dicom_files import PATIENT_ID, ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.analysis import settings
from LungCADLib.errors import InputError, explain
from LungCADLib.findings.nodule import Place
from LungCADLib.followup import comparison
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.jobs import runner
from LungCADLib.jobs.process import Failure
from LungCADLib.results import folder as stored
from LungCADLib.results.history import earlier_exams, stored_exams
from LungCADLib.results.signed import signed_versions
from LungCADLib.tables import read_table
from LungCADLib.workflows import job
from LungCADLib.workflows.batch import task
from LungCADLib.workflows.batch.running import Options, open_batch, run_batch
from LungCADLib.workflows.job import Request, run_request

GRID = Grid((12, 36, 36), (2, 1, 1), (-18, -18, -11))
# By year: the ball's diameter, and the category and change that it must get after those before.
COURSE = {2021: (7, "3", None), 2022: (7.2, "2", "stable"), 2023: (12, "4B", "growing")}


@cache
def drawn(diameter_mm):
    return drawn_scan([((0, 0, 0), diameter_mm / 2)], GRID)


def search(scan, *_, models, **__):
    dense = scan.volume.voxels[:, 6:] > -400
    diameter_mm = min((7, 7.2, 12), key=lambda mm: abs(drawn(mm)[1][0].voxels.sum() - dense.sum()))
    masks = drawn(diameter_mm)[1] if dense.any() else []
    return drawn_analysis(scan, masks, versions=models.versions)


class InPlace:
    """Aligns scans that lie in one place. A wall of another density is a stranger's."""

    covered_share = 1

    def __init__(self, current, lungs, prior):
        self.shows, self.covers = current.grid.contains, prior.grid.contains
        self.lines_up = abs(current.voxels[:, :3].mean() - prior.voxels[:, :3].mean()) < 50

    def to_prior(self, center_lps_mm, diameter_mm):
        return Place(center_lps_mm=center_lps_mm, covered=self.covers(center_lps_mm), sure=True)

    def to_current(self, center_lps_mm, diameter_mm):
        return Place(center_lps_mm=center_lps_mm, covered=self.shows(center_lps_mm), sure=True)


class InProcess:
    def __init__(self, launch):
        self.launch = launch

    def start(self, work):
        self.work = work

    def wait(self, is_cancelled):
        self.result = None
        try:
            self.result = self.work()
        except InputError as error:
            return Failure(*explain(error))
        return None

    def cancel(self):
        pass


class Clinic:
    def __init__(self, folder):
        self.inbox, self.out = folder / "inbox", folder / "out"

    def visit(self, year, name=None, volume=None, **attributes):
        volume = volume or drawn(COURSE[year][0])[0].volume
        facts = {"StudyDate": f"{year}0110", "SeriesInstanceUID": f"1.2.{year}"} | attributes
        return save(ct_slices(volume, **facts), self.inbox / (name or str(year)))

    def run(self, source=None, **fields):
        return run_batch(Request(scan=source or self.inbox, out=self.out, **fields), Options(1))

    def folder(self, year):
        exams = stored_exams(self.out)
        (folder,) = [e.folder for e in exams if str(e.scan.study_date) == f"{year}-01-10"]
        return folder

    def findings(self, year):
        return stored.read_findings(self.folder(year))

    def verdict(self, year):
        (nodule,) = self.findings(year).nodules
        return nodule.lung_rads, nodule.change

    def row(self, scan):
        rows = read_table(self.out / "summary.csv", [])
        return next(row.cells for row in rows if row.get("scan") == scan)

    def sign(self, year):
        result = lungcad.load(self.folder(year))
        review = result.review()
        review.decide("N1", state="accepted")
        review.set_facts(purpose="screening", lungs_read=True)
        review.sign("A Reader")
        result.save(self.folder(year))
        return result

    def touch(self, year):
        for file in (self.inbox / str(year)).iterdir():
            os.utime(file, ns=(0, file.stat().st_mtime_ns + 10**9))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "WorkerProcess", InProcess)
    monkeypatch.setattr(task, "report_progress", lambda *_: None)
    monkeypatch.setattr(job, "analyze", search)
    monkeypatch.setattr(comparison, "Registration", InPlace)
    monkeypatch.setattr(stored, "render_page", lambda *_: "The pictures take long")
    return Clinic(tmp_path)


@pytest.fixture
def grown(clinic):
    """A nodule that grew from 7 to 12 mm, after one run."""
    clinic.visit(2022)
    clinic.visit(2023)
    clinic.run()
    assert clinic.verdict(2023) == ("4B", "growing")
    return clinic


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_events_changes_a_category_or_a_signed_result(clinic, monkeypatch, seed):
    """An exam is signed only once all earlier ones have come, since that fixes its category."""
    rng, come, signed = random.Random(seed), set(), {}
    for step in range(9):
        here = sorted(int(path.name) for path in clinic.inbox.glob("20*"))
        settled = [year for year in here if all(y in come for y in COURSE if y < year)]
        events = [("visit", year) for year in COURSE if year not in here] * 2
        events += [("touch", year) for year in here]
        events += [("remove", year) for year in here if len(here) > 1]
        events += [("sign", year) for year in settled if year not in signed]
        kind, year = rng.choice([*events, *[("upgrade", 0)] * bool(here)])
        if kind == "visit":
            come.add(year)
            clinic.visit(year, PatientID=rng.choice(["0012345", "12345"]))
        elif kind == "touch":
            clinic.touch(year)
        elif kind == "remove":
            shutil.rmtree(clinic.inbox / str(year))
        elif kind == "sign":
            clinic.sign(year)
            signed[year] = contents(clinic.folder(year))
        else:
            monkeypatch.setattr(settings, "__version__", f"9.{step}")
        assert clinic.run(overwrite=rng.random() < 0.3).failed == 0

        for year in come:
            earlier = [y for y in come if y < year]
            baseline = {2021: "3", 2022: "3", 2023: "4A"}[year], None
            assert clinic.verdict(year) == (COURSE[year][1:] if earlier else baseline)
            assert len(clinic.findings(year).nodules[0].timeline) == len(earlier) + 1
        assert signed == {year: contents(clinic.folder(year)) for year in signed}


def test_a_comparison_outlives_the_priors_scan_and_even_its_result(grown):
    shutil.rmtree(grown.inbox / "2022")
    assert grown.run().kept == 1
    shutil.rmtree(grown.folder(2022))
    grown.touch(2023)
    assert grown.run().written == (grown.folder(2023),)
    assert grown.verdict(2023) == ("4B", "growing")

    request = Request(scan=grown.inbox / "2023", out=grown.folder(2023))
    assert run_request(request).nodules[0].change == "growing"
    assert run_request(request.model_copy(update={"overwrite": True})).prior is None


def test_a_signed_result_stands_and_an_amended_one_keeps_it(grown):
    result = grown.sign(2022)
    first = contents(grown.folder(2022))
    grown.touch(2022)
    (grown.inbox / "2022").rename(grown.inbox / "moved")
    assert grown.run(threshold=0.3, overwrite=True).failed == 0
    assert contents(grown.folder(2022)) == first
    assert grown.findings(2023).prior.nodules[0].decision.state == "accepted"
    assert [grown.row("moved")[name] for name in ("status", "provisional", "due_date")] == [
        *("ok", "no", "2022-07-10")
    ]

    result = lungcad.load(grown.folder(2022))
    result.review().amend()
    result.review().decide("N1", lobe="lower")
    result.review().sign("A Reader", reason="The lobe was wrong")
    (version,) = signed_versions(result.save(grown.folder(2022)))
    shutil.unpack_archive(version, grown.inbox / "version")
    kept = contents(grown.inbox / "version")
    assert all(kept[name] == first[name] for name in ("findings.json", "report.pdf", "sr.dcm"))
    with pytest.raises(InputError, match="signed report of another scan"):
        run_request(Request(scan=grown.inbox / "2023", out=grown.folder(2022), overwrite=True))


@pytest.mark.parametrize("levels", [3, 12])
def test_an_exam_that_does_not_show_the_place_gives_way_to_an_older_one(clinic, levels):
    lung = drawn_scan([], GRID)[0].volume
    below = replace(lung.grid, origin_lps_mm=lung.grid.origin_lps_mm - (0, 0, 24))
    abdomen = replace(lung, grid=below).cropped((slice(0, levels), slice(0, 36), slice(0, 36)))
    clinic.visit(2021)
    clinic.visit(2022, volume=abdomen)
    clinic.visit(2023)
    clinic.run()
    findings = clinic.findings(2023)
    assert (findings.prior.scan.study_date.year, findings.unused_prior) == (2021, None)
    assert clinic.verdict(2023) == ("4B", "growing")


@pytest.mark.parametrize("fault", ["damaged", "stranger", "unreadable"])
def test_a_report_says_that_a_known_prior_could_not_be_used(clinic, fault):
    volume = drawn(7)[0].volume
    voxels = np.where(np.indices(GRID.shape)[1] < 3, -200, volume.voxels).astype(np.int16)
    scan = clinic.visit(
        2021, volume=replace(volume, voxels=voxels) if fault == "stranger" else None
    )
    if fault == "unreadable":
        (scan / "005.dcm").unlink()
    clinic.run()
    if fault == "damaged":
        (clinic.folder(2021) / "chest.zip").write_bytes(b"PK")
    shutil.rmtree(scan)
    clinic.visit(2022)
    assert clinic.run().failed == 0
    findings = clinic.findings(2022)
    assert (findings.prior, findings.unused_prior.study_date.year) == (None, 2021)
    assert "could not be compared" in (clinic.folder(2022) / "report.txt").read_text("utf-8")
    assert "could not be compared" in clinic.row("2022")["why_no_prior"]


def test_a_list_joins_or_parts_patients_whatever_the_headers_say(clinic):
    clinic.visit(2022, PatientID="A")
    clinic.visit(2023, PatientID="B")
    listing = clinic.inbox / "list.csv"
    for patients, change in (("P1", "p-01"), "growing"), (("P1", "P2"), None):
        listing.write_text("scan,patient\n2022,{}\n2023,{}\n".format(*patients))
        assert clinic.run(listing).failed == 0
        assert clinic.verdict(2023)[1] == change


def test_a_new_visit_under_an_old_file_name_does_not_replace_the_last(clinic):
    listing = clinic.inbox / "list.csv"
    for year in (2022, 2023):
        write_volume(drawn(COURSE[year][0])[0].volume, clinic.inbox / "ct.nrrd")
        listing.write_text(f"scan,patient,date\nct.nrrd,P1,{year}-01-10\n")
        clinic.run(listing)
    assert clinic.verdict(2023) == ("4B", "growing")
    assert clinic.run(listing).kept == 1
    assert [exam.folder for exam in earlier_exams(clinic.out, clinic.findings(2023).scan)] == [
        clinic.folder(2022)
    ]


@pytest.mark.parametrize("names", [["report.html", "nodules.seg.nrrd"], ["*"]])
def test_a_result_with_emptied_files_is_made_again(grown, names):
    folder = grown.folder(2022)
    for file in (file for name in names for file in folder.glob(name)):
        file.write_bytes(b"")
    assert grown.run().written == (folder,)
    (folder / "report.txt").write_text("Half of it")
    assert grown.run().failed == 1
    assert "report.txt was changed" in grown.row("2022")["message"]


def test_a_signed_report_survives_the_loss_of_its_findings(grown):
    folder = grown.sign(2022).save(grown.folder(2022))
    (folder / "findings.json").write_bytes(b"")
    assert folder in grown.run().written
    assert len(signed_versions(folder)) == 1


def test_scans_are_added_one_by_one_in_any_order(clinic):
    with open_batch(Request(scan=clinic.inbox, out=clinic.out), Options(1)) as batch:
        later = batch.add(clinic.visit(2023), name="study 2")
        earlier = batch.add(clinic.visit(2022), name="study 1")
        assert earlier.written == (*earlier.folders, *later.folders)
        assert clinic.verdict(2023) == ("4B", "growing")
        assert batch.add(clinic.inbox / "2023", name="study 2").kept == 1
        (problem,) = batch.add(clinic.inbox / "2023", series="7", name="study 3").problems
        assert "no CT series 7" in problem.message
        batch.write_tables()
    rows = read_table(clinic.out / "summary.csv", [])
    assert [row.get("lung_rads") for row in rows] == ["4B", "3", ""]


def test_an_earlier_exam_may_come_after_the_later_scan_has_gone(clinic):
    for year in (2023, 2022, 2021):
        scan = clinic.visit(year)
        clinic.run()
        shutil.rmtree(scan)
    assert (clinic.verdict(2023), clinic.row("2023")["lung_rads"]) == (("4B", "growing"), "4B")
    folder = clinic.folder(2023)
    assert PATIENT_ID in (folder / "report.txt").read_text("utf-8")
    assert [file.name for file in folder.glob("*.dcm")] == ["sr-outdated.dcm"]
    assert lungcad.load(folder).masks["N1"].grid.matches(GRID)
    clinic.visit(2023)
    clinic.run()
    assert sorted(file.name for file in folder.glob("*.dcm")) == ["seg.dcm", "sr.dcm"]


def test_an_earlier_exam_that_comes_after_the_signature_is_pointed_out(clinic):
    clinic.visit(2023)
    clinic.run()
    clinic.sign(2023)
    clinic.visit(2022)
    clinic.run()
    assert "without the exam of 2022-01-10" in clinic.row("2023")["message"]


def test_a_loaded_result_stays_what_it_was(grown, tmp_path):
    folder = grown.folder(2022)
    loaded, files = lungcad.load(folder), contents(folder)
    shutil.rmtree(folder)
    shutil.copytree(grown.folder(2023), folder)
    assert contents(loaded.save(tmp_path / "kept")) == files
    assert loaded.masks["N1"].grid.matches(GRID)
    assert [row["lung_rads"] for row in loaded.table()] == ["3"]
    later = lungcad.analyze(grown.inbox / "2023", prior=loaded)
    assert later.findings.nodules[0].change == "growing"
    assert loaded.review().findings.scan == loaded.findings.scan


def test_no_review_changes_the_marks(grown):
    folder = grown.folder(2022)
    marks, result = (folder / "marks.csv").read_bytes(), lungcad.load(folder)
    result.review().decide("N1", state="rejected")
    assert (result.save(folder) / "marks.csv").read_bytes() == marks
    assert len(marks.splitlines()) == 2
