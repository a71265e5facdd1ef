"""Writing a review out, as a result folder."""

import shutil
from collections.abc import Collection
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import Scan
from LungCADLib.results.folder import (
    FINDINGS_FILE,
    OWN_FILES,
    read_findings,
    write_files,
    write_source,
)
from LungCADLib.results.manifest import folder_entries, is_whole, result_folder, untouched_files
from LungCADLib.results.signed import signed_versions

# Slicer adds these to a result. They show its findings, so a new export outdates them.
_DERIVED_FILES = {"scene.mrb", "report.pdf", "pdf.dcm"}


def export_review(
    folder: Path,
    scan: Scan,
    analysis: Analysis,
    source: tuple[Path, str | None] | None = None,
    overwrite: bool = False,
    continues: Collection[str] = (),
) -> Findings:
    """Save an analysis, reviewed or not. `continues` is as for `result_folder`.

    It may replace a result of the same scan, whose other files, such as a batch's receipt, stay.
    A signed result that is saved again stays as it is.
    """
    same_scan = False
    if (folder / FINDINGS_FILE).exists():
        stored = read_findings(folder)
        same_scan = stored.scan.signature == analysis.findings.scan.signature
        if (
            same_scan
            and stored.signed
            and stored.signed == analysis.findings.signed
            and is_whole(folder)
        ):
            return stored
        if not same_scan and not overwrite:
            raise InputError(f"{folder} holds the result of another scan; choose a new folder")
    outdated = untouched_files(folder) & _DERIVED_FILES
    with result_folder(folder, overwrite, continues) as partial:
        for path in folder_entries(folder) if same_scan else ():
            if path.name not in OWN_FILES | outdated and path not in signed_versions(folder):
                shutil.copy2(path, partial)
        if source:
            write_source(partial, *source)
        return write_files(partial, scan, analysis, folder if same_scan else None)
