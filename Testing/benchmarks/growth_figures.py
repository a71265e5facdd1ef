"""How well nodules are matched and their change is called, on simulated pairs of real scans.

python Testing/benchmarks/growth_figures.py --scans DIR --reference FILE --nodules COHORT.csv
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

import LungCADLib as lungcad
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.types import Findings
from LungCADLib.results.folder import read_findings
from LungCADLib.studies.learning.implants import Donors, Implant
from LungCADLib.training.training_data import annotated_scans, outlined_nodules

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from LungCADLib.studies.cache import step_rng
from LungCADLib.tables import write_table
from scan_pairs import Course, Fate, Pair, coarse, simulate_pair, stored_visit

COUNTS: dict[Fate, int] = {"unchanged": 12, "doubled": 7, "new": 4, "gone": 2, "grown": 8}
INTERVAL_DAYS = 180
CHANGES = ("new", "growing", "shrinking")
# With given points, one in so many of the prior's nodules is left unmarked.
UNMARKED_ONE_IN = 5


@dataclass(frozen=True)
class Call:
    """What was said of one implant. `marked` is whether the prior's own analysis had it."""

    fate: Fate
    diameter_mm: float
    density: str
    attachment: str
    marked: bool
    reported: bool
    matched: bool
    change: str | None = None
    volume_percent: float | None = None
    doubling_days: float | None = None
    place_error_mm: float | None = None


def follow_pair(
    pair: Pair, detect: bool, rng: np.random.Generator, release: Path | None = None
) -> list[Call]:
    """Both visits go through result folders. With `release`, that version analyses the first."""

    def clicks(implants: list[Implant]) -> list[tuple[float, ...]]:
        points = [tuple(implant.center_lps_mm + rng.uniform(-1, 1, 3)) for implant in implants]
        return [] if detect else points

    marked = [
        course.before
        for at, course in enumerate(pair.courses, 1)
        if course.before and at % UNMARKED_ONE_IN
    ]
    present = [course.after for course in pair.courses if course.after]
    with tempfile.TemporaryDirectory() as folder:
        first = stored_visit(pair.before, Path(folder), clicks(marked), release)
        options = {"at": clicks(present), "prior": first, "interval_days": INTERVAL_DAYS}
        before, after = read_findings(first), lungcad.analyze(pair.after.to_sitk(), **options)
    return [_call(course, before, after.findings) for course in pair.courses]


def summary(calls: Sequence[Call]) -> Iterator[str]:
    def line(title: str, among: list[Call], is_right: Callable[[Call], bool]) -> str:
        right = sum(map(is_right, among))
        return f"{title}: {right} of {len(among)} ({right / max(len(among), 1):.1%})"

    def reported(*fates: Fate) -> list[Call]:
        return [call for call in calls if call.fate in fates and call.reported]

    both, unchanged = reported("unchanged", "doubled"), reported("unchanged")
    yield line(
        "In the later scan, reported", [c for c in calls if c.fate != "gone"], lambda c: c.reported
    )
    yield line("Matched", both, lambda c: c.matched)
    yield line(
        "  of those unmarked in the prior", [c for c in both if not c.marked], lambda c: c.matched
    )
    for words, large in (("6 mm or more", True), ("under 6 mm", False)):
        among = [call for call in unchanged if (call.diameter_mm >= 6) == large]
        yield line(f"Unchanged, {words}, called stable", among, lambda c: c.change == "stable")
        yield line("  called new, growing or shrinking", among, lambda c: c.change in CHANGES)
    yield line("Doubled, called growing", reported("doubled"), lambda c: c.change == "growing")
    yield line("Grown by 35%, called growing", reported("grown"), lambda c: c.change == "growing")
    yield line("New, called new", reported("new"), lambda c: c.change == "new")
    gone = [call for call in calls if call.fate == "gone" and call.marked]
    yield line("Gone, listed as not found", gone, lambda c: not c.reported)
    for title, values in (
        ("Volume change of the unchanged, %", [call.volume_percent for call in unchanged]),
        (
            f"Doubling time, truly {INTERVAL_DAYS} days",
            [call.doubling_days for call in reported("doubled")],
        ),
        ("Error of the place in the prior, mm", [call.place_error_mm for call in calls]),
    ):
        low, median, high = np.percentile(
            [value for value in values if value is not None], (5, 50, 95)
        )
        yield f"{title}: median {median:.1f}, 5th to 95th percentile {low:.1f} to {high:.1f}"


def _call(course: Course, before: Findings, after: Findings) -> Call:
    first = course.before or course.after
    assert first is not None
    assert after.prior is not None
    earlier = _nodule_at(before, course.before)
    facts = (
        course.fate,
        round(first.diameter_mm, 1),
        first.density,
        first.attachment,
        bool(earlier),
    )
    if course.after is None:
        return Call(
            *facts,
            reported=bool(earlier and earlier.id not in after.prior.not_found),
            matched=False,
        )
    now = _nodule_at(after, course.after)
    if now is None or now.in_prior is None:
        return Call(*facts, reported=False, matched=False)
    partner = after.prior.nodule(now.prior_id) if now.prior_id else None
    # The outline's centre is not quite the implant's, in either scan.
    place = course.place_lps_mm + now.center_lps_mm - course.after.center_lps_mm
    return Call(
        *facts,
        reported=True,
        matched=bool(partner and course.before and _is_on(partner.center_lps_mm, course.before)),
        change=now.change,
        volume_percent=now.growth.volume_percent if now.growth else None,
        doubling_days=now.doubling_days,
        place_error_mm=round(float(np.linalg.norm(now.in_prior.center_lps_mm - place)), 2),
    )


def _nodule_at(findings: Findings, implant: Implant | None) -> Nodule | None:
    near = [
        nodule for nodule in findings.nodules if implant and _is_on(nodule.center_lps_mm, implant)
    ]
    return max(near, key=lambda nodule: nodule.volume_mm3, default=None)


def _is_on(lps_mm: Sequence[float], implant: Implant) -> bool:
    return bool(np.linalg.norm(lps_mm - implant.center_lps_mm) < max(implant.diameter_mm / 2, 3))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Score matching and growth on simulated pairs.")
    parser.add_argument("--scans", type=Path, required=True, help="a subfolder or file per scan")
    parser.add_argument("--reference", type=Path, required=True, help="their own nodules")
    parser.add_argument("--nodules", type=Path, required=True, help="the outliner's cohort table")
    parser.add_argument("--detect", action="store_true", help="search, instead of giving points")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth scan")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=Path, help="a table to write, with a row per implant")
    parser.add_argument(
        "--coarse", choices=("before", "after"), help="thicker slices and a softer kernel there"
    )
    parser.add_argument("--release", type=Path, help="an earlier version's folder LungCAD")
    arguments = parser.parse_args(argv)
    scans = annotated_scans(arguments.scans, arguments.reference, None)
    donors = Donors(outlined_nodules(arguments.nodules, scans)[1])  # Unseen by the outliner.
    scans, calls = scans[:: arguments.every], list[Call]()
    for scan in scans:
        rng = step_rng(arguments.seed, scan.name)
        pair = simulate_pair(scan.read(), scan.nodules, donors, COUNTS, rng)
        if arguments.coarse:
            pair = replace(pair, **{arguments.coarse: coarse(getattr(pair, arguments.coarse))})
        calls += follow_pair(pair, arguments.detect, rng, arguments.release)
        if arguments.calls:
            write_table(arguments.calls, map(asdict, calls))
    print(f"{len(scans)} pairs", *summary(calls), sep="\n")


if __name__ == "__main__":
    main()
