"""A case of ten marks, compared with the database's prior, read, signed and sent to a PACS."""

import socket
from pathlib import Path

import pydicom
import slicer

from scenarios import hands
from scenarios.hands import answering, choose, click, look, open_module, open_tab, press, type_into


def play(folder, patients, pacs_address):
    scans = (Path(patients, name) for name in ("scans", "earlier", "ten"))
    with hands.dicom_database(folder, *scans) as database:
        panel = open_module("LungCAD")
        ui = panel.ui
        open_tab(ui, "settings")
        choose(ui.site_purpose, "Screening")
        type_into(ui.site_reader, "Test Reader")
        type_into(ui.site_pacs, pacs_address)
        look("settings")
        slicer.app.userSettings().setValue("LungCAD/export_folder", str(folder / "exports"))
        hands.load_series(database, Path(patients, "ten"))

        hands.counts.clear()
        hands.find_nodules(panel)
        assert len(panel.session.findings.nodules) >= 10
        assert panel.session.findings.exam.purpose == "screening"
        rows, keys = ui.noduleTable.rowCount, iter("AAAAXAAAAA")
        hands.answer_all(panel, lambda _: next(keys, "X"))
        press("L")
        with answering("Sign and send") as asked:
            press("S")
        assert hands.counts["keys"] <= rows + 2
        assert hands.counts["clicks"] == 2
        assert "Phantom, Ten" in asked[0]
        assert "Sent to" in panel.status.text, panel.status.text
        look("signed")
        (saved,) = (folder / "exports").iterdir()
        check_objects(saved, database)

        open_tab(ui, "report")
        count = database.imagesCount()
        for button in (ui.sendButton, ui.exportButton, ui.sendButton):
            click(button)
        assert "Sent to" in panel.status.text, panel.status.text
        assert database.imagesCount() == count
        send_in_vain(panel)
        assert ui.unsentRow.visible
        ui.site_pacs.text = pacs_address
        click(ui.retryButton)
        assert not ui.unsentRow.visible, panel.status.text
        ui.site_pacs.text = ""

        signed = panel.session.findings.signed
        slicer.mrmlScene.Clear()
        hands.load_series(database, Path(patients, "ten"))
        hands.until(lambda: panel.session.findings)
        assert (panel.session.findings.signed, ui.amendButton.visible) == (signed, True)
        prior_from_the_database(panel, database, Path(patients))


def send_in_vain(panel):
    """To a PACS that never answers, and to its port once that is closed, also by DICOMweb."""

    def refused(address):
        panel.ui.site_pacs.text = address
        click(panel.ui.sendButton)
        assert "did not take it" in panel.status.text, panel.status.text

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        refused(address)
    refused(address)
    refused(f"http://{address}/dicom-web")


def check_objects(saved, database):
    report, document = (pydicom.dcmread(saved / name) for name in ("sr.dcm", "pdf.dcm"))
    assert (report.VerificationFlag, report.CompletionFlag) == ("VERIFIED", "COMPLETE")
    assert "Test Reader" in str(report.VerifyingObserverSequence[0].VerifyingObserverName)
    pdf = (saved / "report.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert document.EncapsulatedDocument.startswith(pdf)
    assert document.StudyInstanceUID == report.StudyInstanceUID
    assert len(database.seriesForStudy(report.StudyInstanceUID)) == 4


def prior_from_the_database(panel, database, patients):
    ui = panel.ui
    hands.load_series(database, patients / "scans" / "today")
    hands.find_nodules(panel)
    open_tab(ui, "prior")
    hands.until(lambda: ui.compareButton.enabled)
    offered = [ui.priorSelector.itemText(at) for at in range(ui.priorSelector.count)]
    assert ui.priorSelector.currentText.startswith("2023-03-05"), offered
    assert sum("images" in title for title in offered) == 1
    click(ui.compareButton)
    hands.until(lambda: not panel.searching.is_running)
    assert panel.session.findings.prior.interval_days == 366, panel.status.text
    assert "growing" in hands.cells(ui.noduleTable, "Change")
