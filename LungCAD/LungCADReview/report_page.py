"""The Report tab: the text to paste, the export, and signing and sending."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer

from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.findings.types import Findings
from LungCADLib.reports.content import build_report
from LungCADLib.reports.dicom_files import stored_objects
from LungCADLib.reports.text import report_text
from LungCADLib.results.folder import REPORT_FILE
from LungCADLib.review.listing import (
    Claim,
    WholeLungs,
    is_plainly_negative,
    is_undecided,
    left_to_do,
)
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.fields import Fields
from LungCADReview.sending import Sending
from LungCADReview.session import Session
from LungCADReview.views import Views
from LungCADWidgets import archive
from LungCADWidgets.panel import on_click, path_or_none
from LungCADWidgets.status import confirm


class ReportPage:
    def __init__(self, session: Session, sending: Sending, views: Views) -> None:
        self._session, self._sending, self._views, ui = session, sending, views, session.ui
        self._comment = Fields(ui.reportTab, "report_", {}, self._set_comment)
        on_click(ui.copyButton, self._copy)
        on_click(ui.exportButton, lambda: session.do("Exporting", self._export))
        on_click(ui.openReportButton, self._open)
        on_click(ui.signButton, lambda: session.do("Signing", self._sign))
        on_click(ui.sendButton, lambda: session.do("Sending", self._send))

    def refresh(self) -> None:
        session, ui, findings = self._session, self._session.ui, self._session.findings
        ui.signButton.enabled = bool(findings and not findings.signed)
        if not (session.is_on(ui.reportTab) and session.review):
            ui.reportText.plainText = ""
            return
        if not (session.state.export_folder or ui.exportFolderEdit.isAncestorOf(_focus())):
            session.state.export_folder = session.site["export_folder"]
        self._comment.show({"comment": findings.comment if findings else ""}, {"comment": ""})
        lines = [_text_or_problem(findings, session.review)] if findings else []
        if findings and findings.assumptions:
            lines += ["", "Provisional, because:", *_bullets(findings.assumptions)]
        ui.reportText.plainText = "\n".join([*lines, *_bullets(findings.notes if findings else ())])
        ui.copyButton.enabled = ui.exportButton.enabled = findings is not None
        ui.sendButton.enabled = bool(findings and findings.signed)
        folder = self._saved_in(session.review) if findings else None
        ui.openReportButton.enabled = folder is not None

    def _set_comment(self, _name: str, text: str) -> None:
        self._session.do("Writing", lambda review: review.set_comment(text))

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
        """Where a signed read goes: its case's folder, where it was signed, or an export's."""
        state = self._session.state
        if state.case_volume is review.volume:
            return Path(state.case_folder)
        return review.signed_in or self._folder(review, may_ask=True)

    def _saved_in(self, review: ReviewLogic) -> Path | None:
        """A folder that holds the review as it is now."""
        case = path_or_none(self._session.state.case_folder)
        folders = filter(None, (review.signed_in, case, self._folder(review)))
        return next(filter(review.is_saved_in, folders), None)

    def _export(self, review: ReviewLogic) -> None:
        if folder := self._folder(review, may_ask=True):
            news = self._save(review, folder, partial(review.export, folder))
            review.add_pdf(folder)
            what = "report and DICOM objects" if stored_objects(folder) else "report"
            self._tell(f"Exported the {what} to {folder}", news)

    def _save(
        self, review: ReviewLogic, folder: Path, export: Callable[..., Findings]
    ) -> list[str]:
        """Export, and give the warnings that the export itself adds."""
        written, findings = asking_to_replace(export), review.update()
        if folder == self._folder(review):
            self._session.site["export_folder"] = str(folder.parent)
        return [warning for warning in written.warnings if warning not in findings.warnings]

    def _require_finished(self, review: ReviewLogic) -> Findings:
        """Give the findings if they can be signed. Otherwise go to what is left, and say so."""
        session, findings = self._session, review.update()
        # A script's signature takes a measured grade as it is. A reader sees each one first.
        claims = (row for row in session.rows if isinstance(row, Claim))
        if waiting := next(filter(is_undecided, claims), None):
            self._refuse(waiting.id, "Accept or reject the selected row.")
        if not findings.exam.lungs_read:
            if not self._has_scrolled_through:
                self._refuse(WholeLungs.id, "Scroll through all of the lungs, or press L.")
            findings = review.set_facts(lungs_read=True)
        if left := left_to_do(findings):
            raise InputError(f"The read can't be signed yet. {left}")
        if review.other_segments:
            names = ", ".join(review.other_segments.values())
            raise InputError(f"On the Outline tab, add {names} as a nodule, or remove it.")
        return findings

    def _refuse(self, id: str, what_is_left: str) -> None:
        self._session.ui.tabs.setCurrentWidget(self._session.ui.nodulesTab)
        self._session.select_later(id)
        raise InputError(f"The read can't be signed yet. {what_is_left}")

    @property
    def _has_scrolled_through(self) -> bool:
        return self._views.whole_lungs.percent_seen == 100

    def _sign(self, review: ReviewLogic) -> None:
        session, site, findings = self._session, self._session.site, self._require_finished(review)
        if not site["reader"]:
            name = qt.QInputDialog.getText(slicer.util.mainWindow(), "LungCAD", "Sign as:")
            session.ui.site_reader.text = name
        if not site["reader"] or (folder := self._home(review)) is None:
            return
        reason = ""
        if findings.amending:
            label = "Why is the signed read amended? The report will say so."
            if not (reason := qt.QInputDialog.getText(slicer.util.mainWindow(), "LungCAD", label)):
                return
        sends = site["pacs"] and review.scan.series
        needs_no_question = is_plainly_negative(findings) and self._has_scrolled_through
        question = [
            session.identities.of(review.volume).banner,
            "",
            *_impression(findings),
            "",
            *_bullets((*findings.warnings, *findings.assumptions)),
            f"\nSign as {site['reader']}" + f", and send to {site['pacs']}" * bool(sends) + "?",
        ]
        action = "Sign and send" if sends else "Sign"
        if needs_no_question or confirm("\n".join(question), action, is_warning=False):
            signature = site["reader"], site["organization"], reason
            news = self._save(review, folder, partial(review.sign_and_export, folder, *signature))
            self._deliver(folder, news)

    def _send(self, review: ReviewLogic) -> None:
        if review.update().signed and (folder := self._home(review)):
            self._deliver(folder, self._save(review, folder, partial(review.export, folder)))

    def _deliver(self, folder: Path, news: list[str]) -> None:
        """Put a signed read's DICOM objects into Slicer's database and the PACS."""
        done, has_pacs = f"Signed, and saved in {folder}.", self._session.site["pacs"]
        if objects := stored_objects(folder):
            if has_pacs:
                self._sending.outbox.add(folder)
            done += " Added to the DICOM database." * archive.add_to_database(objects)
            if has_pacs:
                done += f" {self._sending.send(folder)}"
        elif has_pacs:
            news.append("The CT is not from DICOM, so nothing was sent.")
        self._tell(done, news)

    def _tell(self, done: str, news: list[str]) -> None:
        self._session.status.show("\n".join([done, *news]), "Warning" if news else "Information")

    def _open(self) -> None:
        if self._session.review and (folder := self._saved_in(self._session.review)):
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(folder / REPORT_FILE)))


def asking_to_replace(export: Callable[..., Findings]) -> Findings:
    """Export. Another review, or a file that someone changed, is replaced only with consent."""
    try:
        return export(overwrite=False)
    except EditedResultError as error:
        if not confirm(f"{error.cause}.", "Replace it"):
            raise
        return export(overwrite=True)


def _impression(findings: Findings) -> tuple[str, ...]:
    """The impression as it will be signed, which is without the word "provisional"."""
    return build_report(findings.model_copy(update={"assumptions": ()})).impression


def _text_or_problem(findings: Findings, review: ReviewLogic) -> str:
    try:
        return report_text(findings, review.scan)
    except InputError as error:  # The site's template has a mistake, or the CT can't be read.
        return str(error)


def _bullets(lines: tuple[str, ...]) -> list[str]:
    return [f"• {line}" for line in lines]


def _focus() -> object:
    return slicer.app.focusWidget()
