"""A batch's tables: its scans, their nodules, and what was passed over."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.findings.types import Findings
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.results.folder import read_findings
from LungCADLib.results.manifest import file_digest
from LungCADLib.tables import write_table
from LungCADLib.workflows.batch.entries import FOLDER_PREFIX, Entry, Found, Outcome
from LungCADLib.workflows.batch.ledger import Ledger
from LungCADLib.workflows.batch.task import read_receipt

SUMMARY_FILE, NODULES_FILE, PASSED_OVER_FILE = "summary.csv", "nodules.csv", "passed_over.csv"
SUMMARY_COLUMNS = (
    *("scan", "status", "message", "folder", "id", "series", "description", "patient"),
    *("study_date", "prior", "nodules", "largest_mm", "suspicion", "growing", "new"),
    *("lung_rads", "provisional", "reviewed"),
)
PASSED_OVER_COLUMNS = ("input", "series", "description", "reason")
_NOT_YET = Outcome("failed", message="Not analysed yet: the batch is running or was stopped")


@dataclass(frozen=True)
class Tables:
    found: Found
    ledger: Ledger
    report: Callable[[str], None]

    def write(self, outcomes: Mapping[str, Outcome]) -> list[Path]:
        """Write all three, and give the folders that are ok. One result is held at a time."""
        summary: list[dict[str, object]] = []
        self._publish(NODULES_FILE, self._nodules(outcomes, summary), ("scan", "folder", *COLUMNS))
        self._publish(PASSED_OVER_FILE, self._passed_over(), PASSED_OVER_COLUMNS)
        self._publish(SUMMARY_FILE, summary, SUMMARY_COLUMNS)
        return [self.ledger.out / str(row["folder"]) for row in summary if row["status"] == "ok"]

    def _nodules(
        self, outcomes: Mapping[str, Outcome], summary: list[dict[str, object]]
    ) -> Iterator[dict[str, object]]:
        """Each scan's row goes to `summary` on the way, so that its findings are read once."""
        entries = self.found.entries
        sharing = Counter(entry.name for entry in entries)
        first_with: dict[str, str] = {}
        for entry in entries:
            name = entry.name
            if sharing[name] > 1 and entry.series:
                name += f" (series {entry.series_names[0]})"
            row, findings = self._row(entry, outcomes.get(entry.folder, _NOT_YET))
            first = first_with.setdefault(entry.series, entry.folder)
            if findings and entry.series and first != entry.folder:
                row["message"] = f"{row['message']} | The same series UID as in {first}."
            summary.append({"scan": name} | row)
            for nodule in nodule_rows(findings) if findings else ():
                yield {"scan": name, "folder": entry.folder} | nodule

    def _row(self, entry: Entry, outcome: Outcome) -> tuple[dict[str, object], Findings | None]:
        folder = self.ledger.out / entry.folder
        row: dict[str, object] = {
            "id": entry.id,
            "series": entry.series,
            "description": entry.description,
            "patient": entry.patient,
            "study_date": entry.study_date,
        }
        findings, notes = None, [outcome.message]
        if outcome.state != "failed":
            try:
                findings = read_findings(folder)
            except (InputError, OSError) as error:
                notes = [str(error)]
        elif folder.is_dir():
            notes.append(f"What is in {folder.name} is from an earlier run.")
        if findings is None:
            return row | {"status": "failed", "message": _joined(notes)}, None

        receipt = read_receipt(folder)
        sizes_mm = [nodule.long_axis_mm for nodule in findings.nodules]
        suspicions = [nodule.suspicion for nodule in findings.nodules]
        changes = Counter(nodule.change for nodule in findings.nodules)
        marks = f"{len(sizes_mm)} marked" if sizes_mm else "no marks"
        marks += ", reviewed" if findings.reviewed else ", not reviewed"
        return row | {
            "status": "ok",
            "message": _joined(
                [marks, *notes, receipt.note if receipt else "", *findings.warnings]
            ),
            "folder": entry.folder,
            "prior": receipt and receipt.prior,
            "nodules": len(sizes_mm),
            "largest_mm": max(sizes_mm, default=None),
            "suspicion": max((one for one in suspicions if one is not None), default=None),
            "growing": findings.prior and changes["growing"],
            "new": findings.prior and changes["new"],
            "lung_rads": findings.conclusion.lung_rads,
            "provisional": "yes" if findings.assumptions else "no",
            "reviewed": "yes" if findings.reviewed else "no",
        }, findings

    def _passed_over(self) -> Iterator[dict[str, object]]:
        for one in self.found.passed_over:
            cells = (one.name, one.series, one.description, one.reason)
            yield dict(zip(PASSED_OVER_COLUMNS, cells, strict=True))
        results = {path.name for path in self.ledger.out.glob(f"{FOLDER_PREFIX}*")}
        for name in sorted(results - {entry.folder for entry in self.found.entries}):
            yield {"input": name, "reason": "an earlier result whose scan is not in this input"}

    def _publish(
        self, name: str, rows: Iterable[Mapping[str, object]], columns: Sequence[str]
    ) -> None:
        """Replace a table. One that somebody has edited is kept under another name."""
        new, target, key = self.ledger.scratch / name, self.ledger.out / name, f"table/{name}"
        write_table(new, rows, columns)
        present = file_digest(target) if target.exists() else None
        if present and present not in (self.ledger.get(key) or ()):
            names = (target.with_stem(f"{target.stem}.edited-{number}") for number in count(1))
            kept = next(path for path in names if not path.exists())
            target.rename(kept)
            self.report(f"{name} was edited, and is kept as {kept.name}")
            present = None
        # Both count as ours, whichever a kill leaves in place.
        self.ledger.put({key: [present, file_digest(new)]})
        new.replace(target)


def _joined(notes: Iterable[str]) -> str:
    return " | ".join(" ".join(note.split()) for note in notes if note)
