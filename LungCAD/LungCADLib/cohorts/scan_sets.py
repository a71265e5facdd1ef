"""A set of scans that annotations name by UID, as public archives deliver them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue import FoundScan, find_scans
from LungCADLib.jobs.dispatch import map_in_workers


@dataclass(frozen=True)
class LeftOut:
    """A scan that could not be used. `scan` is its place in its folder."""

    scan: str
    seriesuid: str
    cause: str


def distinct_scans(
    folders: Sequence[Path], workers: int | None, listed: Collection[str] | None = None
) -> tuple[list[FoundScan], list[LeftOut]]:
    """The scans in the order of their UIDs, and those that are damaged, or `listed` but absent."""
    found: list[FoundScan] = []
    left_out: list[LeftOut] = []
    for folder in folders:
        scans, problems = find_scans(
            folder, lambda work, jobs, died: map_in_workers(work, jobs, workers, died)
        )
        found += scans
        left_out += [LeftOut(name, "", problem) for name, problem in problems.items()]
    if not found:
        cause = f" ({left_out[0].cause})" if left_out else ""
        raise InputError(f"No subfolder or image file of {folders[0]} is a CT scan{cause}")
    by_uid: dict[str, FoundScan] = {}
    for scan in (scan for scan in found if listed is None or scan.uid in listed):
        if (other := by_uid.setdefault(scan.uid, scan)) is not scan:
            raise InputError(
                f"{other.path} and {scan.path} are both the scan {scan.uid}. Move one away, "
                "or name only the folders that hold scans, not masks"
            )
    if not by_uid:
        raise InputError(f"The list of scans has none of those found, such as {found[0].uid}")
    absent = sorted({*(listed or ())} - by_uid.keys())
    left_out += [LeftOut("", uid, "it is listed, but was not found") for uid in absent]
    return [by_uid[uid] for uid in sorted(by_uid)], left_out
