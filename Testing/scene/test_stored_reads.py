"""What happens to a signed read later: it is sent, recognised, amended, and used as a prior."""

import shutil
from dataclasses import replace

import pytest
import slicer

from dicom_files import ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.errors import InputError
from LungCADLib.files import whole_file
from LungCADLib.imaging.reading import read_scan
from LungCADLib.pacs.destination import Destination
from LungCADLib.results.export import export_review
from LungCADLib.results.signed import signed_versions
from LungCADLib.scene.outbox import Outbox
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import node_from_scan
from LungCADLib.scene.stored_reads import (
    compare_with_best,
    earlier_results,
    signed_exams,
    signed_result,
)
from pacs.nodes import Archive

DRAWN, MASKS = drawn_scan()
OUT_OF_RESOURCES = 0xA700


def loaded(scan, **options):
    scene = slicer.vtkMRMLScene()
    review = ReviewLogic(scene, node_from_scan(scene, scan, "3: Lung"), **options)
    review.take_scan(scan)
    return review


def recognised(review, *roots):
    return signed_result(review, signed_exams(review.identity.series_uid, roots))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_scan(save(ct_slices(DRAWN.volume), tmp_path_factory.mktemp("ct")))


@pytest.fixture(scope="module")
def _signed(scan, tmp_path_factory):
    review, folder = loaded(scan), tmp_path_factory.mktemp("signed") / "case"
    review.show(drawn_analysis(scan, MASKS[:1]))
    review.decide("N1", state="accepted")
    review.set_facts(lungs_read=True)
    review.sign_and_export(folder, "A Reader")
    return folder


@pytest.fixture
def signed(_signed, tmp_path):
    return shutil.copytree(_signed, tmp_path / "results" / "case")


def test_a_signed_exam_that_is_loaded_again_is_recognised_and_amended_in_its_folder(scan, signed):
    again = loaded(scan)
    assert recognised(again, signed.parent / "absent", signed.parent) == signed
    review = ReviewLogic.open_folder(again.scene, signed, again.volume)
    assert (review.update().signed.name, review.signed_in) == ("A Reader", signed)
    review.amend()
    review.decide("N1", state="rejected")
    review.export(signed)
    assert recognised(loaded(scan), signed.parent) == signed
    assert review.sign_and_export(signed, "A Reader", reason="A vessel.").signed.version == 2
    assert len(signed_versions(signed)) == 1


def test_a_read_that_is_being_amended_replaces_marks_that_nobody_has_touched(scan, signed):
    first = loaded(scan)
    review = ReviewLogic.open_folder(first.scene, signed, first.volume)
    amending = review.amend().amending
    review.export(signed)
    searched = loaded(scan)
    searched.show(drawn_analysis(scan, MASKS[:1]))
    again = ReviewLogic.open_folder(searched.scene, signed, searched.volume)
    assert again.update().amending == amending


def test_neither_another_series_nor_an_unsigned_result_is_taken_for_signed(scan, signed, tmp_path):
    other = replace(scan, series=replace(scan.series, uid="1.2.3"))
    assert recognised(loaded(other), signed.parent) is None
    export_review(tmp_path / "unread", scan, drawn_analysis(scan, []))
    assert recognised(loaded(scan), tmp_path / "unread") is None


def test_what_the_pacs_did_not_take_is_remembered_until_it_has_it(signed, tmp_path):
    with Archive(answer=lambda _: OUT_OF_RESOURCES) as archive:
        pacs = Destination.parse(archive.address)
        with pytest.raises(InputError, match="did not take it"):
            Outbox(tmp_path / "notes").send(signed, pacs)
        after_a_restart = Outbox(tmp_path / "notes")
        assert after_a_restart.unsent == [signed]
        archive.answer = lambda _: 0
        after_a_restart.retry(pacs)
        assert (after_a_restart.unsent, len(archive.of("SR"))) == ([], 1)


def test_a_note_that_a_crash_left_half_written_is_no_unsent_read(tmp_path):
    outbox = Outbox(tmp_path / "notes")
    outbox.add(tmp_path / "case")
    (note,) = (tmp_path / "notes").iterdir()
    with whole_file(note) as unfinished:
        unfinished.touch()
        assert outbox.unsent == [tmp_path / "case"]


def test_a_deleted_result_leaves_the_outbox_and_an_unsigned_one_is_never_sent(scan, tmp_path):
    outbox = Outbox(tmp_path / "notes")
    export_review(tmp_path / "draft", scan, drawn_analysis(scan, []))
    outbox.add(tmp_path / "deleted")
    with Archive() as archive:
        pacs = Destination.parse(archive.address)
        outbox.retry(pacs)
        with pytest.raises(InputError, match="once it is signed"):
            outbox.send(tmp_path / "draft", pacs)
        assert (outbox.unsent, archive.received) == ([tmp_path / "draft"], [])


def test_a_prior_is_found_among_results_and_new_numbers_are_told(
    phantom, phantom_analysis, tmp_path
):
    def exam(date):
        scan = read_scan(save(ct_slices(phantom.volume, StudyDate=date), tmp_path / date))
        facts = scan_facts(scan, whole_lungs=True).model_copy(update={"signature": date})
        return scan, phantom_analysis.updated(scan=facts)

    scan, analysis = exam("20230305")
    first = analysis.findings.nodule("N1")
    as_n9 = analysis.with_nodule(first.model_copy(update={"id": "N9"}), analysis.masks["N1"])
    others = [nodule for nodule in as_n9.findings.nodules if nodule.id != "N1"]
    export_review(tmp_path / "results" / "then", scan, as_n9.with_nodules(others))

    told, (scan, analysis) = [], exam("20240305")
    review = loaded(scan, tell=told.append)
    review.show(analysis)
    review.decide("N1", state="accepted")
    exams = earlier_results(review.update(), [tmp_path / "results"])
    findings = compare_with_best(review, exams)
    assert (findings.prior.interval_days, findings.nodule("N9").decision.state) == (366, "accepted")
    assert "N1 is now N9" in told[-1]
    assert review.results.prior_volume.GetName() == "Prior of 2023-03-05"
