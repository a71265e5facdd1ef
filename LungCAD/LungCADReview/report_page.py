"""The Report tab: the text to paste, what it assumes, and the export."""

import re
from pathlib import Path

import qt
import slicer

from LungCADLib.errors import EditedResultError
from LungCADLib.findings.types import Findings
from LungCADLib.reports.wording import plain_text
from LungCADLib.results.folder import REPORT_FILE, SEG_FILE
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.session import Session
from LungCADWidgets.panel import on_click, path_or_none
from LungCADWidgets.status import confirm


class ReportPage:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._exported: tuple[Findings, Path] | None = None
        on_click(ui.copyButton, self._copy)
        on_click(ui.exportButton, lambda: session.do("Exporting", self._export))
        on_click(ui.openReportButton, self._open)

    def refresh(self) -> None:
        ui, findings = self._session.ui, self._session.findings
        lines = [plain_text(findings)] if findings else []
        if findings and findings.assumptions:
            lines += ["", "Provisional, because:", *(f"• {one}" for one in findings.assumptions)]
        ui.reportText.plainText = "\n".join(lines)
        ui.copyButton.enabled = ui.exportButton.enabled = findings is not None
        # The exported page is outdated by any later step.
        ui.openReportButton.enabled = bool(self._exported and self._exported[0] == findings)

    def _copy(self) -> None:
        self._session.do("Copying", lambda one: slicer.app.clipboard().setText(one.report_text()))

    def _export(self, review: ReviewLogic) -> None:
        state, findings = self._session.state, review.update()
        if path_or_none(state.export_folder) is None:
            state.export_folder = qt.QFileDialog.getExistingDirectory(
                slicer.util.mainWindow(), "Export to", slicer.app.defaultScenePath
            )
        if (parent := path_or_none(state.export_folder)) is None:
            return
        # Many patients' series have the same name.
        name = re.sub(r"\W+", "-", review.volume.GetName())[:40].strip("-")
        folder = parent / f"{name}-{findings.scan.signature[:8]}"
        written = export_asking(review, folder)
        self._exported = findings, folder
        what = "report and DICOM objects" if (folder / SEG_FILE).exists() else "report"
        news = [warning for warning in written.warnings if warning not in findings.warnings]
        self._session.status.show(
            "\n".join([f"Exported the {what} to {folder}", *news]),
            "Warning" if news else "Information",
        )

    def _open(self) -> None:
        if self._exported:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._exported[1] / REPORT_FILE)))


def export_asking(review: ReviewLogic, folder: Path) -> Findings:
    """A file that someone changed there is replaced only with the user's consent."""
    try:
        return review.export(folder)
    except EditedResultError as error:
        if not confirm(f"{error.cause}.", "Replace it"):
            raise
        return review.export(folder, overwrite=True)
