"""An analysis as a folder of files."""

from pathlib import Path

from pydantic import ValidationError

from LungCADLib.errors import InputError
from LungCADLib.findings.terminology import lung_segments, nodule_segments
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.imaging.contours.seg_nrrd import write_seg_nrrd
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.nodule_table import COLUMNS, MARK_COLUMNS, mark_rows, nodule_rows
from LungCADLib.tables import write_table
from LungCADLib.workflows.analysis import MAX_MARKS

FINDINGS_FILE = "findings.json"


def write_files(folder: Path, scan: Scan, analysis: Analysis) -> None:
    findings = analysis.findings
    (folder / FINDINGS_FILE).write_text(findings.model_dump_json(indent=2) + "\n", encoding="utf-8")
    write_table(folder / "nodules.csv", nodule_rows(findings), COLUMNS)
    write_table(folder / "marks.csv", mark_rows(findings)[:MAX_MARKS], MARK_COLUMNS)
    write_seg_nrrd(folder / "nodules.seg.nrrd", nodule_segments(analysis), scan.volume.grid)
    if lungs := lung_segments(analysis):
        write_seg_nrrd(folder / "lungs.seg.nrrd", lungs, lungs[0].mask.grid)


def read_findings(folder: Path) -> Findings:
    try:
        return Findings.model_validate_json((folder / FINDINGS_FILE).read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{folder} is not an analysis: it has no {FINDINGS_FILE}") from error
    except ValidationError as error:
        raise InputError(f"The {FINDINGS_FILE} in {folder} is not valid: {error}") from error
