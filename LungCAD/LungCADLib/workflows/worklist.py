"""A folder of results as cases to read. A case's state is what its own folder holds."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from LungCADLib.errors import InputError
from LungCADLib.findings.types import Findings
from LungCADLib.results.folder import FINDINGS_FILE, read_findings
from LungCADLib.tables import Row, read_table
from LungCADLib.workflows.batch.summary import SUMMARY_FILE

ReviewState = Literal["unread", "started", "done", "damaged", "failed"]
MAX_FOLDERS = 50_000


@dataclass(frozen=True)
class Case:
    folder: Path
    name: str
    state: ReviewState
    nodules: int | None = None
    category: str | None = None
    problem: str = ""


def read_worklist(root: Path) -> list[Case]:
    """Every result under `root`, by name. A batch's have their scans' names.

    A scan that the batch failed on is listed too, so that it does not go unread unnoticed.
    """
    cases, summary = [], _batch_summary(root)
    names = {".": root.name} | {row.get("folder"): row.get("scan") for row in summary}
    for count, (parent, folders, files) in enumerate(os.walk(root)):
        if count > MAX_FOLDERS:
            raise InputError(f"{root} has over {MAX_FOLDERS:,} folders; choose that of the results")
        folders[:] = [name for name in folders if not name.startswith(".")]
        if FINDINGS_FILE in files:
            name = Path(parent).relative_to(root).as_posix()
            cases.append(read_case(Path(parent), names.get(name, name)))
    if not cases:
        raise InputError(f"{root} holds no result of LungCAD: there is no {FINDINGS_FILE} under it")
    found = {case.folder for case in cases}
    for row in summary:
        folder = root / (row.get("folder") or row.get("scan"))
        if row.get("status") == "failed" and folder not in found:
            cases.append(Case(folder, row.get("scan"), "failed", problem=row.get("message")))
    return sorted(cases, key=_natural_order)


def read_case(folder: Path, name: str) -> Case:
    try:
        return case_of(read_findings(folder), folder, name)
    except (InputError, OSError) as error:
        return Case(folder, name, "damaged", problem=str(error))


def case_of(findings: Findings, folder: Path, name: str) -> Case:
    """It is done once every mark is decided and the lungs were read in full."""
    decided = all(one.decision.state == "accepted" for one in findings.nodules)
    state: ReviewState = "started" if findings.reviewed else "unread"
    if findings.reviewed and decided and findings.exam.lungs_read:
        state = "done"
    return Case(folder, name, state, len(findings.nodules), findings.conclusion.lung_rads)


def next_case(cases: Sequence[Case], current: Path | None) -> Case | None:
    """The next that is not done, going round to the start."""
    at = next((n for n, case in enumerate(cases) if case.folder == current), -1)
    others = [*cases[at + 1 :], *cases[: max(at, 0)]]
    return next((case for case in others if case.state in ("unread", "started")), None)


def _batch_summary(root: Path) -> list[Row]:
    with suppress(InputError, OSError):
        return read_table(root / SUMMARY_FILE, ["scan", "folder"])
    return []


def _natural_order(case: Case) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", case.name)]
