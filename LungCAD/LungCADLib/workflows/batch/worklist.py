"""A folder of results as cases to read. A case's state is what its own folder holds."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from LungCADLib.analysis.pipeline import is_analysis_of
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.lung_rads import rank, rate_nodule
from LungCADLib.imaging.catalogue.walking import BATCH_FOLDER
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.results.folder import read_analysis, read_findings, read_source
from LungCADLib.results.history import result_folders, stored_identity
from LungCADLib.results.manifest import FINDINGS_FILE, revision
from LungCADLib.review.identity import Identity
from LungCADLib.review.listing import left_to_do
from LungCADLib.tables import Row, read_table
from LungCADLib.workflows.batch.summary import SUMMARY_FILE, rated_today

ReviewState = Literal["unread", "started", "done", "signed", "damaged", "failed"]


@dataclass(frozen=True)
class Case:
    """One row of a worklist. The higher its `urgency`, the sooner it should be read."""

    folder: Path
    name: str
    state: ReviewState
    nodules: int | None = None
    category: str | None = None
    problem: str = ""
    identity: Identity = field(default_factory=Identity)
    urgency: tuple[float, ...] = ()
    is_being_amended: bool = False


@dataclass(frozen=True)
class LoadedCase:
    """A result folder as it was at `revision`, and its CT with where that was read from."""

    folder: Path
    revision: str
    analysis: Analysis
    scan: Scan | None = None
    source: tuple[Path, str | None] | None = None


def load_case(folder: Path, with_ct: bool = True) -> LoadedCase:
    """Read all that a review needs. It touches no scene, so it can run ahead in a thread."""
    read_findings(folder)  # It says best what is wrong with a folder.
    was, analysis = revision(folder), read_analysis(folder)
    if not with_ct:
        return LoadedCase(folder, was, analysis)
    source = read_source(folder)
    scan = read_scan(*source)
    if not is_analysis_of(analysis, scan):
        raise InputError(f"{folder} is the result of another CT, or this one has been moved")
    return LoadedCase(folder, was, analysis, scan, source)


def read_worklist(root: Path, known: Collection[Path] = ()) -> list[Case]:
    """Every result under `root`, by name. A batch's have their scans' names.

    A scan that the batch failed on is listed too, so that it does not go unread unnoticed.
    Folders that are `known` are left out.
    """
    cases, summary = [], _batch_summary(root)
    names = {".": root.name} | {row.get("folder"): row.get("scan") for row in summary}
    folders, known = set(result_folders(root)), set(known)
    for folder in folders - known:
        name = folder.relative_to(root).as_posix()
        cases.append(read_case(folder, names.get(name, name)))
    if not folders and not (root / BATCH_FOLDER).is_dir():
        raise InputError(f"{root} holds no result of LungCAD: there is no {FINDINGS_FILE} under it")
    found = folders | known
    for row in summary:
        folder = root / (row.get("folder") or row.get("scan"))
        if row.get("status") == "failed" and folder not in found:
            cases.append(Case(folder, row.get("scan"), "failed", problem=row.get("message")))
    return sorted(cases, key=_natural_order)


def read_case(folder: Path, name: str) -> Case:
    """A case is done once its folder holds a review with nothing left to do."""
    try:
        findings = read_findings(folder)
    except (InputError, OSError) as error:
        return Case(folder, name, "damaged", problem=str(error))
    state: ReviewState = "started" if findings.reviewed else "unread"
    # A read that is being amended is not done until it is signed again.
    if findings.reviewed and not findings.amending and not left_to_do(findings):
        state = "signed" if findings.signed else "done"
    count, category = len(findings.nodules), findings.conclusion.lung_rads
    identity = stored_identity(folder, findings.scan)
    urgency, is_being_amended = _urgency(findings), bool(findings.amending)
    return Case(folder, name, state, count, category, "", identity, urgency, is_being_amended)


def read_again(case: Case) -> Case:
    """The case as its folder is now. It keeps its urgency, and so its place in the list."""
    return replace(read_case(case.folder, case.name), urgency=case.urgency)


def by_urgency(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: case.urgency, reverse=True)


def next_case(cases: Sequence[Case], current: Path | None) -> Case | None:
    """The next that is not done, going round to the start."""
    at = next((n for n, case in enumerate(cases) if case.folder == current), -1)
    others = [*cases[at + 1 :], *cases[: max(at, 0)]]
    return next((case for case in others if case.state in ("unread", "started")), None)


def _urgency(findings: Findings) -> tuple[float, ...]:
    """How soon the exam's next step is due, then its highest category, growth and size.

    The first counts what is still open, such as a lost nodule or an incomplete exam.
    """
    nodules = findings.nodules
    # A nodule has a category by its size under any guideline.
    categories = (nodule.lung_rads or rate_nodule(nodule.size).category for nodule in nodules)
    return (
        rated_today(findings).urgency,
        max(map(rank, categories), default=0),
        any(nodule.change in ("new", "growing") for nodule in nodules),
        max((nodule.size.mean_mm for nodule in nodules), default=0),
    )


def _batch_summary(root: Path) -> list[Row]:
    with suppress(InputError, OSError):
        return read_table(root / SUMMARY_FILE, ["scan", "folder"])
    return []


def _natural_order(case: Case) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", case.name)]
