"""`lungcad report`: a stored result's report, written anew."""

import argparse
from pathlib import Path

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "report",
        help="print a result's report, or save it as a PDF",
        description="Print the report of a result, or save it as a PDF. The result is not changed, "
        "so this is also the way to try a template with your own wording.",
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("result", nargs="?", type=Path, metavar="RESULT", help="a result folder")
    what.add_argument(
        "--new-template",
        type=Path,
        metavar="FILE",
        help="copy LungCAD's own wording to this file, for you to edit",
    )
    parser.add_argument(
        "--report-template", type=Path, metavar="FILE", help="word the report by this template"
    )
    parser.add_argument("--pdf", type=Path, metavar="FILE", help="save the report as this PDF")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.reports.template import OWN_TEMPLATE, use_template

    if arguments.new_template:
        _create(arguments.new_template, OWN_TEMPLATE.read_bytes())
        return 0
    use_template(arguments.report_template)
    from LungCADLib.analysis.pipeline import is_analysis_of
    from LungCADLib.imaging.reading import read_scan
    from LungCADLib.reports.pdf import render_pdf
    from LungCADLib.reports.text import report_text
    from LungCADLib.results.folder import read_analysis, read_source

    analysis = read_analysis(arguments.result)
    scan = read_scan(*read_source(arguments.result))
    if not is_analysis_of(analysis, scan):
        raise InputError(f"The CT that {arguments.result} was made from has been replaced")
    if arguments.pdf:
        _create(arguments.pdf, render_pdf(scan, analysis))
    else:
        print(report_text(analysis.findings, scan))
    return 0


def _create(path: Path, content: bytes) -> None:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError as error:
        raise InputError(f"{path} exists already; give another name, or delete it") from error
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}") from error
    print(f"Wrote {path}")
