"""A saved review's report as a PDF, and as the DICOM object that carries that."""

import tempfile
from pathlib import Path

import qt

from LungCADLib.findings.types import Findings
from LungCADLib.reports.page import render_page
from LungCADLib.results.manifest import add_to_result
from LungCADLib.scene.review import ReviewLogic

PDF_FILE, PDF_OBJECT_FILE = "report.pdf", "pdf.dcm"
# The page is laid out this wide, and then scaled to the paper.
_PAGE_PIXELS, _MARGIN_PIXELS = 860, 40


def add_pdf(review: ReviewLogic, written: Findings, folder: Path) -> None:
    """Add both to the folder that the review was just exported to, as `written`."""
    analysis, scan = review.analysis, review.scan
    assert analysis
    html = review.wait(render_page, scan, analysis.updated(warnings=written.warnings))
    with tempfile.TemporaryDirectory(prefix=".lungcad-", dir=folder.parent) as scratch:
        pdf, document, printer = Path(scratch, PDF_FILE), qt.QTextDocument(), qt.QPrinter()
        printer.setOutputFormat(qt.QPrinter.PdfFormat)
        printer.setOutputFileName(str(pdf))
        document.setHtml(html)
        paper = printer.paperRect(qt.QPrinter.Point)
        height = _PAGE_PIXELS * paper.height() / paper.width()
        document.setPageSize(qt.QSizeF(_PAGE_PIXELS, height))
        document.setDocumentMargin(_MARGIN_PIXELS)
        document.print(printer)
        if scan.series:
            from LungCADLib.review.pdf_object import write_pdf_object

            write_pdf_object(Path(scratch, PDF_OBJECT_FILE), pdf.read_bytes(), scan.series, written)
            add_to_result(folder, Path(scratch, PDF_OBJECT_FILE))
        add_to_result(folder, pdf)
