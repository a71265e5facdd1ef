"""The Report tab: the text to paste, the export, and signing and sending."""

import re
from pathlib import Path

import qt
import slicer

from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.findings.types import Findings
from LungCADLib.reports.wording import plain_text
from LungCADLib.results.folder import REPORT_FILE, SEG_FILE, SR_FILE
from LungCADLib.review.listing import left_to_do
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.printing import PDF_FILE, PDF_OBJECT_FILE, add_pdf
from LungCADReview.session import Session
from LungCADWidgets import archive
from LungCADWidgets.panel import on_click, path_or_none
from LungCADWidgets.status import confirm


class ReportPage:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        on_click(ui.copyButton, self._copy)
        on_click(ui.exportButton, lambda: session.do("Exporting", self._export))
        on_click(ui.openReportButton, self._open)
        for button in (ui.signButton, ui.signReportButton):
            on_click(button, lambda: session.do("Signing", self._sign))
        on_click(ui.sendButton, lambda: session.do("Sending", self._send))

    def refresh(self) -> None:
        session, ui, findings = self._session, self._session.ui, self._session.findings
        for button in (ui.signButton, ui.signReportButton):
            button.enabled = bool(findings and not findings.signed)
        if not (session.is_on(ui.reportTab) and session.review):
            return
        if not (session.state.export_folder or ui.exportFolderEdit.isAncestorOf(_focus())):
            session.state.export_folder = session.site["export_folder"]
        lines = [plain_text(findings)] if findings else []
        if findings and findings.assumptions:
            title = "Provisional, because:" if findings.is_provisional else "Signed for:"
            lines += ["", title, *_bullets(findings.assumptions)]
        ui.reportText.plainText = "\n".join([*lines, *_bullets(findings.notes if findings else ())])
        ui.copyButton.enabled = ui.exportButton.enabled = findings is not None
        ui.sendButton.enabled = bool(findings and findings.signed)
        folder = self._folder(session.review) if findings else None
        ui.openReportButton.enabled = bool(folder and session.review.is_saved_in(folder))

    def _copy(self) -> None:
        def copy(review: ReviewLogic) -> None:
            slicer.app.clipboard().setText(review.report_text())
            who = self._session.identities.title(review.volume)
            self._session.status.show(f"Copied the report of {who}.")

        self._session.do("Copying", copy)

    def _folder(self, review: ReviewLogic, may_ask: bool = False) -> Path | None:
        """Where an export goes: a folder for each CT, under the chosen one."""
        state, site, results = self._session.state, self._session.site, review.results
        parent = path_or_none(state.export_folder or site["export_folder"])
        if parent is None and may_ask:
            state.export_folder = qt.QFileDialog.getExistingDirectory(
                slicer.util.mainWindow(), "Export to", slicer.app.defaultScenePath
            )
            parent = path_or_none(state.export_folder)
        if parent is None or results is None:
            return None
        # Many patients' series have the same name.
        name = re.sub(r"\W+", "-", review.volume.GetName())[:40].strip("-")
        return parent / f"{name}-{results.findings.scan.signature[:8]}"

    def _home(self, review: ReviewLogic) -> Path | None:
        """Where a signed read is kept: for a case of the worklist, in its own folder."""
        state = self._session.state
        if state.case_volume is review.volume:
            return Path(state.case_folder)
        return self._folder(review, may_ask=True)

    def _export(self, review: ReviewLogic) -> None:
        if folder := self._folder(review, may_ask=True):
            news = self._save(review, folder)
            what = "report and DICOM objects" if (folder / SEG_FILE).exists() else "report"
            self._tell(f"Exported the {what} to {folder}", news)

    def _save(self, review: ReviewLogic, folder: Path) -> list[str]:
        """Export with the PDF, and give the warnings that the export itself adds."""
        findings, written = review.update(), export_asking(review, folder)
        add_pdf(review, written, folder)
        if folder == self._folder(review):
            self._session.site["export_folder"] = str(folder.parent)
        return [warning for warning in written.warnings if warning not in findings.warnings]

    def _sign(self, review: ReviewLogic) -> None:
        session, site, findings = self._session, self._session.site, review.update()
        if left := left_to_do(findings):
            raise InputError(f"The read can't be signed yet. {left}")
        if review.other_segments:
            names = ", ".join(review.other_segments.values())
            raise InputError(f"On the Outline tab, add {names} as a nodule, or remove it.")
        if not site["reader"]:
            name = qt.QInputDialog.getText(slicer.util.mainWindow(), "LungCAD", "Sign as:")
            session.ui.site_reader.text = name
        if not site["reader"] or self._home(review) is None:
            return
        sends = site["pacs"] and review.scan.series
        question = [
            session.identities.of(review.volume).banner,
            f"\n{findings.conclusion.headline}. {findings.conclusion.advice}\n",
            *_bullets((*findings.warnings, *findings.assumptions)),
            f"\nSign as {site['reader']}" + f", and send to {site['pacs']}" * bool(sends) + "?",
        ]
        if confirm("\n".join(question), "Sign and send" if sends else "Sign", is_warning=False):
            review.sign(site["reader"], site["organization"])
            try:
                self._send(review)
            finally:
                folder = self._home(review)
                if not (folder and review.is_saved_in(folder)):
                    review.undo()  # What is called signed is on disk.

    def _send(self, review: ReviewLogic) -> None:
        site, folder, news = self._session.site, self._home(review), []
        if not review.update().signed or folder is None:
            return
        if not (review.is_saved_in(folder) and (folder / PDF_FILE).exists()):
            news = self._save(review, folder)
        done = f"Signed, and saved in {folder}."
        objects = [folder / name for name in (SEG_FILE, SR_FILE, PDF_OBJECT_FILE)]
        if objects := [path for path in objects if path.exists()]:
            done += " Added to the DICOM database." * archive.add_to_database(objects)
            if site["pacs"]:
                archive.send(objects, site["pacs"], site["pacs_title"])
                done += f" Sent to {site['pacs']}."
        elif site["pacs"]:
            news.append("The CT is not from DICOM, so nothing was sent.")
        self._tell(done, news)

    def _tell(self, done: str, news: list[str]) -> None:
        self._session.status.show("\n".join([done, *news]), "Warning" if news else "Information")

    def _open(self) -> None:
        if self._session.review and (folder := self._folder(self._session.review)):
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(folder / REPORT_FILE)))


def export_asking(review: ReviewLogic, folder: Path) -> Findings:
    """Export. Another review, or a file that someone changed, is replaced only with consent."""
    try:
        return review.export(folder)
    except EditedResultError as error:
        if not confirm(f"{error.cause}.", "Replace it"):
            raise
        return review.export(folder, overwrite=True)


def _bullets(lines: tuple[str, ...]) -> list[str]:
    return [f"• {line}" for line in lines]


def _focus() -> object:
    return slicer.app.focusWidget()
