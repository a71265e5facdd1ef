"""A case of ten marks, compared with the database's prior, read, signed and sent to a PACS."""

import json
import urllib.request
from pathlib import Path

import pydicom
import slicer

from scenarios import hands
from scenarios.hands import answering, choose, click, look, open_module, open_tab, press, type_into


def stored(http_port):
    """The modality of each instance in the PACS."""
    with urllib.request.urlopen(f"http://127.0.0.1:{http_port}/series?expand") as answer:
        every = json.load(answer)
    return sorted(
        series["MainDicomTags"]["Modality"] for series in every for _ in series["Instances"]
    )


def play(folder, patients, dicom_port, http_port):
    scans = (Path(patients, name) for name in ("scans", "earlier", "ten"))
    with hands.dicom_database(folder, *scans) as database:
        panel = open_module("LungCAD")
        ui = panel.ui
        ui.settingsBox.collapsed = False
        choose(ui.site_purpose, "Screening")
        type_into(ui.site_reader, "Test Reader")
        type_into(ui.site_pacs, f"127.0.0.1:{dicom_port}")
        ui.settingsBox.collapsed = True
        slicer.app.userSettings().setValue("LungCAD/export_folder", str(folder / "exports"))
        hands.load_series(database, Path(patients, "ten"))

        hands.counts.clear()
        hands.find_nodules(panel)
        assert ui.noduleTable.rowCount == 10
        assert panel.session.findings.exam.purpose == "screening"
        for key in "AAAAXAAAAAL":
            press(key)
        with answering("Sign and send") as asked:
            press("S")
        assert hands.counts == {"keys": 12, "clicks": 2}
        assert "Phantom, Ten" in asked[0]
        assert "Sent to" in panel.status.text, panel.status.text
        look("signed")
        (saved,) = (folder / "exports").iterdir()
        check_objects(saved, database)
        assert stored(http_port) == ["DOC", "SEG", "SR"]

        open_tab(ui, "report")
        count = database.imagesCount()
        for button in (ui.sendButton, ui.exportButton, ui.sendButton):
            click(button)
        assert (stored(http_port), database.imagesCount()) == (["DOC", "SEG", "SR"], count)
        ui.site_pacs.text = f"127.0.0.1:{hands.unused_port()}"
        click(ui.sendButton)
        assert "did not take it" in panel.status.text
        ui.site_pacs.text = ""
        prior_from_the_database(panel, database, Path(patients))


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
    offered = [ui.priorSelector.itemText(at) for at in range(ui.priorSelector.count)]
    assert ui.priorSelector.currentText.startswith("2023-03-05"), offered
    assert sum("images" in title for title in offered) == 1
    click(ui.compareButton)
    hands.until(lambda: not panel.searching.is_running)
    assert panel.session.findings.prior.interval_days == 366, panel.status.text
    assert "growing" in hands.cells(ui.noduleTable, "Change")
