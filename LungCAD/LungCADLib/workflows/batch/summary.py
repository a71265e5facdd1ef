"""A batch's tables: its scans, their nodules and marks, and what was passed over."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCADLib import __version__
from LungCADLib.errors import InputError, explain
from LungCADLib.files import free_name, move_patiently
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Conclusion, Findings
from LungCADLib.imaging.catalogue.survey import files_stamp
from LungCADLib.imaging.catalogue.walking import BATCH_FOLDER
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.results.folder import MARKS_FILE, TABLE_FILE, read_findings
from LungCADLib.results.manifest import FINDINGS_FILE, file_digest
from LungCADLib.results.marks import MARK_COLUMNS, mark_rows
from LungCADLib.tables import write_table
from LungCADLib.workflows.batch.entries import FOLDER_PREFIX, BatchInput, Item, Outcome
from LungCADLib.workflows.batch.ledger import SCANS_KEY, Ledger, open_ledger
from LungCADLib.workflows.batch.task import read_receipt

SUMMARY_FILE, PASSED_OVER_FILE = "summary.csv", "passed_over.csv"
SUMMARY_COLUMNS = (
    *("scan", "status", "message", "folder", "id", "series", "description", "patient"),
    *("study_date", "prior", "nodules", "largest_mm", "suspicion", "growing", "new"),
    *("lung_rads", "provisional", "reviewed", "likely_lung_rads", "headline", "advice"),
    *("opacities", "opacity_ml", "not_found", "why_no_prior", "warnings"),
    *("due_date", "urgency", "signed"),
)
PASSED_OVER_COLUMNS = ("input", "series", "description", "reason")
_NOT_YET = Outcome("failed", message="Not analysed yet: the batch is running or was stopped")

Cells = dict[str, Any]


def refresh_tables(result: Path) -> None:
    """If a result folder is a batch's, bring that batch's tables up to date with its review.

    A batch that is running does so itself, and a table that is open in Excel stays as it is.
    """
    if (result.parent / BATCH_FOLDER).is_dir():
        with suppress(InputError, OSError), open_ledger(result.parent, clear=False) as ledger:
            if scans := ledger.get(SCANS_KEY):
                Tables(ledger).write_results(scans)


@dataclass(frozen=True)
class Tables:
    """Writes a batch's tables. In the `final` writing, one that can't be replaced is put beside."""

    ledger: Ledger
    report: Callable[[str], None] = lambda line: None
    final: bool = False

    def write(self, scans: Sequence[Cells], found: BatchInput) -> None:
        """Write every table, for these rows of `scan_rows` and no others."""
        self.ledger.update({SCANS_KEY: scans})
        self.write_results(scans)
        self._publish(PASSED_OVER_FILE, self._passed_over(found), PASSED_OVER_COLUMNS)

    def note(self, scans: Sequence[Cells]) -> None:
        """Add rows to those that the summary has, for when it is next written."""
        rows = {row["folder"]: row for row in (*(self.ledger.get(SCANS_KEY) or ()), *scans)}
        self.ledger.update({SCANS_KEY: list(rows.values())})

    def write_results(self, scans: Sequence[Cells]) -> None:
        """Write the summary, the nodules and the marks. One result is held at a time."""
        self._publish(SUMMARY_FILE, map(self._completed, scans), SUMMARY_COLUMNS)
        nodules = (
            {"scan": scan["scan"], "folder": scan["folder"]} | nodule
            for scan, cells in self._with_results(scans)
            for nodule in cells["nodules"]
        )
        self._publish(TABLE_FILE, nodules, ("scan", "folder", *COLUMNS))
        self._publish(MARKS_FILE, self._marks(scans), MARK_COLUMNS)

    def _cells(self, name: str) -> Cells:
        """What the tables say of one result. It is kept in the ledger until the findings change."""
        folder = self.ledger.out / name
        key, stamp = f"cells/{name}", [__version__, files_stamp([folder / FINDINGS_FILE])]
        if (cells := self.ledger.get(key)) and cells["stamp"] == stamp:
            return cells
        findings, receipt = read_findings(folder), read_receipt(folder)
        cells = {
            "stamp": stamp,
            "name": findings.scan.name,
            "summary": _findings_cells(findings) | {"prior": receipt and receipt.prior},
            "nodules": nodule_rows(findings),
            "marks": mark_rows(findings),
        }
        self.ledger.update({key: cells})
        return cells

    def _with_results(self, scans: Sequence[Cells]) -> Iterator[tuple[Cells, Cells]]:
        for scan in scans:
            with suppress(InputError, OSError):  # The summary says what is wrong.
                if scan["status"] == "ok":
                    yield scan, self._cells(scan["folder"])

    def _completed(self, scan: Cells) -> Cells:
        """A scan's row with what its result folder holds."""
        folder, failed = self.ledger.out / scan["folder"], {"status": "failed", "folder": ""}
        if scan["status"] == "failed":
            earlier = f"What is in {folder.name} is from an earlier run." * folder.is_dir()
            return (
                scan | failed | {"message": _joined([scan["message"], earlier]), "why_no_prior": ""}
            )
        try:
            cells = self._cells(folder.name)["summary"]
        except (InputError, OSError) as error:
            return scan | failed | {"message": _joined([explain(error)[1]])}
        message = _joined([cells["message"], scan["message"], cells["warnings"]])
        return scan | cells | {"message": message}

    def _marks(self, scans: Sequence[Cells]) -> Iterator[Cells]:
        """All scans' marks. A scan whose name is taken, as ct.nii.gz may be, goes by its place."""
        taken: set[str] = set()
        for scan, cells in self._with_results(scans):
            names = (cells["name"], scan["scan"], scan["folder"])
            taken.add(name := next(name for name in names if name not in taken))
            yield from (mark | {"seriesuid": name} for mark in cells["marks"])

    def _passed_over(self, found: BatchInput) -> Iterator[Cells]:
        for other in found.passed_over:
            cells = (other.name, other.series, other.description, other.reason)
            yield dict(zip(PASSED_OVER_COLUMNS, cells, strict=True))
        results = {path.name for path in self.ledger.out.glob(f"{FOLDER_PREFIX}*")}
        for name in sorted(results - {item.folder for item in found.items}):
            yield {"input": name, "reason": "an earlier result whose scan is not in this input"}

    def _publish(self, name: str, rows: Iterable[Cells], columns: Sequence[str]) -> None:
        new, target = self.ledger.scratch / name, self.ledger.out / name
        write_table(new, rows, columns)
        try:
            self._replace(new, target)
        except PermissionError:  # On Windows, it is open in Excel.
            if self.final:
                kept = new.rename(free_name(target, "new"))
                self.report(f"{name} is open in another program, so the new one is {kept.name}")

    def _replace(self, new: Path, target: Path) -> None:
        """Put a table in place. One that somebody has edited is kept under another name."""
        key = f"table/{target.name}"
        present = file_digest(target) if target.exists() else None
        if present and present not in (self.ledger.get(key) or ()):
            kept = target.rename(free_name(target, "edited"))
            self.report(f"{target.name} was edited, and is kept as {kept.name}")
            present = None
        # Both count as ours, whichever a kill leaves in place.
        self.ledger.update({key: [present, file_digest(new)]})
        if self.final:
            move_patiently(new.replace, target)
        else:
            new.replace(target)


def scan_rows(items: Sequence[Item], outcomes: Mapping[str, Outcome]) -> list[Cells]:
    """The summary's rows, as far as they are known without opening the results."""
    sharing, rows = Counter(item.name for item in items), []
    first_with: dict[str, str] = {}
    for item in items:
        outcome = outcomes.get(item.folder, _NOT_YET)
        is_ok, first = outcome.state != "failed", first_with.setdefault(item.series, item.folder)
        is_copy = is_ok and bool(item.series) and first != item.folder
        is_ambiguous = sharing[item.name] > 1 and item.series
        row = {
            "scan": f"{item.name} (series {item.series_names[0]})" if is_ambiguous else item.name,
            "status": "ok" if is_ok else "failed",
            "message": _joined([outcome.message, f"The same series UID as in {first}." * is_copy]),
            "folder": item.folder,
            "id": item.id,
            "series": item.series,
            "description": item.description,
            "patient": item.listed_patient or item.patient.pseudonym,
            "study_date": item.study_date,
            "why_no_prior": outcome.no_prior,
        }
        rows.append(row)
    return rows


def rated_today(findings: Findings) -> Conclusion:
    """The conclusion with a headline and an urgency, which results before version 0.3 may lack."""
    is_recent = "urgency" in findings.conclusion.model_fields_set
    return findings.conclusion if is_recent else interpret(findings).conclusion


def _findings_cells(findings: Findings) -> Cells:
    nodules, conclusion = findings.nodules, findings.conclusion
    changes = Counter(nodule.change for nodule in nodules)
    marks = f"{len(nodules)} marked" if nodules else "no marks"
    marks += ", reviewed" if findings.reviewed else ", not reviewed"
    today, cells = rated_today(findings), dict[str, object]()
    headline = conclusion.headline or today.headline
    if findings.prior or findings.unused_prior:
        unused = None if findings.prior else findings.unused_prior
        cells["why_no_prior"] = unused and f"The earlier CT could not be compared: {unused.reason}"
    return cells | {
        "message": _joined([marks, headline if conclusion.look_at else ""]),
        "due_date": conclusion.due_date,
        "urgency": int(today.urgency),
        "signed": "yes" if findings.signed else "no",
        "nodules": len(nodules),
        "largest_mm": max((nodule.long_axis_mm for nodule in nodules), default=None),
        "suspicion": max((nodule.suspicion for nodule in nodules), default=None),
        "growing": findings.prior and changes["growing"],
        "new": findings.prior and changes["new"],
        "not_found": findings.prior and len(findings.prior.not_found),
        "lung_rads": conclusion.lung_rads,
        "likely_lung_rads": conclusion.likely_lung_rads,
        "headline": headline,
        "advice": conclusion.advice,
        "provisional": "yes" if findings.is_provisional else "no",
        "reviewed": "yes" if findings.reviewed else "no",
        "opacities": len(findings.opacities),
        "opacity_ml": round(sum(opacity.volume_ml for opacity in findings.opacities), 1),
        "warnings": _joined(findings.warnings),
    }


def _joined(notes: Iterable[str]) -> str:
    return " | ".join(" ".join(note.split()) for note in notes if note)
