"""Reading a folder of finished analyses."""

import shutil

import slicer

from LungCADLib.cli.main import main
from LungCADLib.results.folder import read_findings
from scenarios.hands import answer_all, cells, click, look, open_module, open_tab, press


def play(folder):
    first, second, damaged = (folder / "results" / name for name in ("case 2", "case 10", "lost"))
    assert main(["demo", "--out", str(first)]) == 0
    shutil.copytree(first, second)
    damaged.mkdir()
    (damaged / "findings.json").write_text("{")

    panel = open_module("LungCAD")
    ui = panel.ui
    open_tab(ui, "cases")
    ui.worklistFolderEdit.currentPath = str(folder / "results")
    click(ui.listCasesButton)
    assert cells(ui.caseTable, "Scan") == ["case 2", "case 10", "lost"]
    assert cells(ui.caseTable, "State") == ["unread", "unread", "damaged"]

    click(ui.nextCaseButton)
    assert panel.state.volume.GetName() == "case 2", panel.status.text
    rejected = panel.session.nodule.id
    press("X")
    answer_all(panel)
    click(ui.fact_lungs_read)
    count = slicer.mrmlScene.GetNumberOfNodes()

    click(ui.nextCaseButton)
    assert panel.state.volume.GetName() == "case 10", panel.status.text
    assert [nodule.id for nodule in read_findings(first).rejected] == [rejected]
    assert (first / "phantom.nrrd").exists()
    assert slicer.mrmlScene.GetNumberOfNodes() == count
    assert not {"✓", "✗"} & set(cells(ui.noduleTable, ""))
    press("A")
    click(ui.nextCaseButton)
    assert "1 still to be signed: see the Cases tab. 1 can't be opened" in panel.status.text
    assert read_findings(second).reviewed

    open_tab(ui, "cases")
    assert cells(ui.caseTable, "State") == ["ready to sign", "started", "damaged"]
    look("cases")
    click(ui.urgencyBox)
    assert cells(ui.caseTable, "Scan")[-1] == "lost"
    ui.caseTable.selectRow(2)
    click(ui.openCaseButton)
    assert "is damaged" in panel.status.text
    assert panel.state.volume.GetName() == "case 10"
