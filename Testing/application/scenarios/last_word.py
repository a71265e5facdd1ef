"""The reader overrules everything, and a signature is final."""

import socket
from pathlib import Path

import pydicom

from LungCADLib.results.folder import read_findings
from LungCADLib.tables import read_table
from scenarios import hands
from scenarios.hands import answer_all, answering, cells, click, look, open_tab, press
from scenarios.mistakes import accept_all, compare, open_case

IN_THE_WALL_LPS_MM = ((0, 0, 0), (-135, 0, 0), (0, 70, 0), (25, 40, 0))


def sign(button="Sign"):
    with answering(button) as asked:
        press("S")
    return asked[0]


def what_is_rejected_reaches_no_report(folder, patients, pacs_address):
    with hands.site(pacs_address):
        panel, case = hands.open_from_the_worklist(folder, Path(patients, "day"), "turned")
        findings = panel.session.findings
        assert findings.opacities
        assert any("upside down" in warning for warning in findings.warnings), findings.warnings
        answer_all(panel, lambda _: "X")
        press("L")
        sign("Sign and send")
        assert read_findings(case).conclusion.lung_rads == "1"
        sent = str(pydicom.dcmread(case / "sr.dcm"))
        for text in (sent.lower(), (case / "report.txt").read_text(encoding="utf-8").lower()):
            assert "upside down" not in text
            assert "dense lung" not in text


def a_cancer_beside_dense_lung_is_worked_up(folder, patients, _pacs_address):
    with hands.site(""):
        panel, case = hands.open_from_the_worklist(folder, Path(patients, "day"), "mass")
        accept_all(panel)
        findings = panel.session.findings
        assert findings.opacities
        assert max(nodule.long_axis_mm for nodule in findings.nodules) > 30
        question = sign()
        assert "\nLung-RADS 4B:" in question
        assert "Solid mass" in question
        assert read_findings(case).conclusion.advice.startswith("Diagnostic CT")


def a_signed_case_changes_only_by_an_amendment(folder, patients, _pacs_address):
    with hands.site(""):
        panel, case = hands.open_from_the_worklist(folder, Path(patients, "day"), "usual")
        accept_all(panel)
        sign()
        signed, pdf = panel.session.findings, (case / "report.pdf").read_bytes()
        panel.session.select(panel.session.first_nodule_id)
        for key in ("Ctrl+Z", "Ctrl+Y", "X", "+", "L"):
            press(key)
        hands.pause(2)  # A changed case would be saved by now.
        assert not panel.ui.findButton.enabled
        assert panel.session.findings == read_findings(case) == signed
        assert (case / "report.pdf").read_bytes() == pdf
        rows = read_table(case.parent / "summary.csv", ["folder"])
        (row,) = (row for row in rows if row.get("folder") == case.name)
        assert "provisional" not in str(row).replace("'provisional'", ""), row

        click(panel.ui.amendButton)
        press("X")
        hands.pause(2)
        assert (case / "report.pdf").read_bytes() == pdf
        open_tab(panel.ui, "cases")
        click(panel.ui.saveCaseButton)
        assert "being amended" in cells(panel.ui.caseTable, "State")
        for _ in range(2):  # The amendment is given up.
            press("Ctrl+Z")
        hands.until(lambda: read_findings(case).signed == signed.signed)
        assert (case / "report.pdf").exists()
        open_tab(panel.ui, "report")
        assert panel.ui.openReportButton.enabled
        assert "Patient: Phantom, Usual" in panel.ui.reportText.plainText

        click(panel.ui.amendButton)
        open_tab(panel.ui, "nodules")
        press("X")
        with answering("Sign", typed="One mark was a vessel."):
            press("S")
        assert "One mark was a vessel." in (case / "report.txt").read_text(encoding="utf-8")
        assert (case / "signed-1.zip").exists()


def what_is_not_sent_stays_in_sight(folder, patients, pacs_address):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
    with hands.site(nobody):
        panel, _case = hands.open_from_the_worklist(folder, Path(patients, "day"), "usual")
        ui = panel.ui
        accept_all(panel)
        sign("Sign and send")
        press("Ctrl+N")
        assert panel.state.volume.GetName() != "usual"
        assert (ui.unsentLabel.visible, ui.unsentLabel.text) == (True, "1 signed, not sent")
        assert ui.caseLabel.text.startswith("3 to read, 1 signed.")
        open_tab(ui, "cases")
        assert "signed, not sent" in cells(ui.caseTable, "State")
        look("unsent")
        ui.site_pacs.text = pacs_address
        hands.until(lambda: not ui.unsentLabel.visible)  # Unasked, within a minute.
        assert "signed" in cells(ui.caseTable, "State")


def new_numbers_and_the_priors_series_are_told(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    accept_all(panel)
    before = {nodule.center_lps_mm: nodule.id for nodule in panel.session.findings.nodules}
    compare(panel, Path(patients))
    after = {nodule.center_lps_mm: nodule.id for nodule in panel.session.findings.nodules}
    changed = [f"{id} is now {after[at]}" for at, id in before.items() if after[at] != id]
    assert changed
    assert all(change in panel.status.text for change in changed), panel.status.text
    prior = hands.slice_widget("Red+").sliceLogic().GetBackgroundLayer().GetVolumeNode()
    assert prior.GetName() == "Prior of 2023-03-05"


def a_question_about_an_outline_draws_it(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    panel.session.select("whole lungs")  # Then no nodule is yellow.
    press("M")
    yellow = []

    def count():
        yellow.append(hands.pixels_of_color("Red", (1, 1, 0.2)))

    for place in IN_THE_WALL_LPS_MM:
        press("C")
        with answering("Cancel", is_expected=False, meanwhile=count):
            hands.click_in_view(place)
        assert hands.pixels_of_color("Red", (1, 1, 0.2)) == 0
    assert yellow
    assert min(yellow) > 10, yellow
