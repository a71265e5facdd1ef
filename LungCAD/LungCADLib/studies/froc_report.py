"""Scoring a table of marks, and the folder of results."""

import json
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.files import whole_file
from LungCADLib.studies.froc import CPM_RATES, PLACE_COLUMNS, Froc, interval, score_marks, table_row
from LungCADLib.studies.froc_plot import PLOT_RATES, froc_svg
from LungCADLib.studies.learning.luna16 import read_annotations, read_marks, read_scan_list
from LungCADLib.tables import write_table

FORMAT = 1
SUMMARY_FILE = "froc.json"
RESULT_FILES = (SUMMARY_FILE, "froc.svg", "froc_curve.csv", "froc_nodules.csv", "froc_false.csv")


def score_tables(
    marks_path: Path, reference_path: Path, excluded_path: Path | None, scans_path: Path
) -> tuple[Froc, list[str]]:
    """The score, and warnings of tables that may not belong together."""
    scans = set(read_scan_list(scans_path))
    marks, nodules = read_marks(marks_path), read_annotations(reference_path)
    excluded = read_annotations(excluded_path) if excluded_path else []
    if not any(nodule.scan in scans for nodule in nodules):
        raise InputError(f"{reference_path} has no nodule on a scan listed in {scans_path}")
    unlisted = [mark.scan for mark in marks if mark.scan not in scans]
    if marks and len(unlisted) == len(marks):
        raise InputError(
            f"No mark in {marks_path} is on a scan listed in {scans_path}. The first is on "
            f"{unlisted[0]!r}; seriesuid must be spelled alike in both."
        )
    warnings = []
    if unlisted:
        warnings.append(
            f"{len(unlisted)} mark(s) are on scans that are not listed, such as "
            f"{unlisted[0]!r}, and were left out."
        )
    if unmarked := sorted(scans - {mark.scan for mark in marks}):
        warnings.append(
            f"{len(unmarked)} listed scan(s) with no marks still count, such as {unmarked[0]!r}."
        )
    return score_marks(marks, nodules, excluded, scans), warnings


def write_froc(
    froc: Froc, folder: Path, warnings: list[str], resamples: int = 1000, seed: int = 0
) -> dict[str, Any]:
    """Write RESULT_FILES beside whatever else is in `folder`, and return the summary."""
    resampled = froc.bootstrap([*CPM_RATES, *PLOT_RATES], resamples, seed)
    at_cpm_rates = resampled[:, : len(CPM_RATES)]
    sensitivity, cpm = interval(at_cpm_rates), interval(at_cpm_rates.mean(axis=1))
    summary = {
        "format": FORMAT,
        "cpm": froc.cpm,
        "false_positives_per_scan": list(CPM_RATES),
        "sensitivity": froc.sensitivity().tolist(),
        "bootstrap": {
            "resamples": resamples,
            "seed": seed,
            "cpm": {name: value.tolist() for name, value in vars(cpm).items()},
            "sensitivity": {name: value.tolist() for name, value in vars(sensitivity).items()},
        },
        "scans": len(froc.scans),
        "nodules": len(froc.nodules),
        "nodules_found": sum(scored.score is not None for scored in froc.nodules),
        "false_positives": len(froc.false_marks),
        "marks_on_excluded": froc.marks_on_excluded,
        "marks_over_cap": froc.marks_over_cap,
        "warnings": warnings,
    }
    summary_path, plot_path, curve_path, nodules_path, false_path = (
        folder / name for name in RESULT_FILES
    )
    # The summary goes first and comes back last, so it never stands beside another run's files.
    summary_path.unlink(missing_ok=True)
    _write_text(plot_path, froc_svg(froc, interval(resampled[:, len(CPM_RATES) :])))
    columns = ("threshold", "false_positives_per_scan", "sensitivity")
    points = zip(*(values[1:].tolist() for values in froc.curve()), strict=True)
    write_table(curve_path, (dict(zip(columns, point, strict=True)) for point in points), columns)
    nodules = (table_row(hit.nodule) | {"probability": hit.score} for hit in froc.nodules)
    write_table(nodules_path, nodules, (*PLACE_COLUMNS, "diameter_mm", "probability"))
    write_table(false_path, map(table_row, froc.false_marks), (*PLACE_COLUMNS, "probability"))
    _write_text(summary_path, json.dumps(summary, indent=2) + "\n")
    return summary


def _write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")
