"""An audit's figures, for all exams and for each group of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from LungCADLib.imaging.scan import Technique
from LungCADLib.studies.audit.reviews import Review, as_froc
from LungCADLib.studies.intervals import rate, share

CATEGORIES = ("0", "1", "2", "3", "4A", "4B", "4X")
Figures = dict[str, Any]


def _scanner(technique: Technique) -> str:
    return f"{technique.manufacturer} {technique.model}".strip()


GROUPINGS: dict[str, Callable[[Review], str]] = {
    "scanner": lambda review: _scanner(review.scan.technique),
    "kernel": lambda review: review.scan.technique.kernel,
    "slice_thickness": lambda review: f"{round(review.scan.slice_thickness_mm, 2):g} mm",
    "month": lambda review: str(review.scan.study_date or "")[:7],
    "detector": lambda review: review.detector,
}


def figures(reviews: Sequence[Review]) -> Figures:
    """The counts of these exams, and the shares and rates that follow, with exact intervals."""
    judged = [one for review in reviews for one in review.judged]
    verdicts = Counter(one.verdict for one in judged)
    shown = [one for review in reviews for one in review.judged if review.was_shown(one)]
    nodules, found = (sum(one.is_nodule for one in group) for group in (judged, shown))
    false = sum(one.verdict == "rejected" for one in shown)
    resized = sum(one.resized for one in judged if one.verdict == "accepted")
    changed = [first != last for first, last in (r.categories for r in reviews) if first]
    rated = Counter(review.categories[1] for review in reviews if review.categories[1])
    return {
        "scans": len(reviews),
        "signed": sum(review.signed for review in reviews),
        **{
            verdict: verdicts[verdict] for verdict in ("accepted", "rejected", "added", "undecided")
        },
        **{"nodules": nodules, "found": found, "false_marks": false},
        **share("sensitivity", found, nodules),
        **rate("false_marks_per_scan", false, len(reviews)),
        "sizes_changed": resized,
        **share("size_changed", resized, verdicts["accepted"]),
        **{"categories_compared": len(changed), "categories_changed": sum(changed)},
        **share("category_changed", sum(changed), len(changed)),
        **{
            name: value
            for category in CATEGORIES
            for name, value in share(
                f"lung_rads_{category}", rated[category], rated.total()
            ).items()
        },
    }


def grouped(reviews: Sequence[Review], grouping: str) -> dict[str, list[Review]]:
    groups = defaultdict(list)
    for review in reviews:
        groups[GROUPINGS[grouping](review) or "not recorded"].append(review)
    return dict(sorted(groups.items()))


def at_rate(reviews: Sequence[Review], false_marks_per_scan: float) -> Figures:
    """The lowest threshold that leaves at most so many false marks, and what it would show."""
    froc = as_froc(reviews)
    threshold = froc.threshold_for(false_marks_per_scan)
    found, false_per_scan = froc.at_threshold(threshold)
    return {
        "allowed": false_marks_per_scan,
        "threshold": threshold,
        "false_marks_per_scan": false_per_scan,
        **share("sensitivity", found, len(froc.nodules)),
    }
