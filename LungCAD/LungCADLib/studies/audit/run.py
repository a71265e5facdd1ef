"""An audit from its reviews to its folder: one page, its tables, and audit.json."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from LungCADLib.errors import InputError
from LungCADLib.findings.stored_ct import read_ct
from LungCADLib.reports.pictures import field_mm, nodule_pictures
from LungCADLib.results.folder import CT_FILE, read_analysis
from LungCADLib.studies.audit.figures import (
    CATEGORIES,
    GROUPINGS,
    Figures,
    at_rate,
    figures,
    grouped,
)
from LungCADLib.studies.audit.reviews import Judged, Review, Verdict, Warn, as_froc
from LungCADLib.studies.froc import CPM_RATES, interval
from LungCADLib.studies.froc_plot import PLOT_RATES, froc_svg
from LungCADLib.studies.report import (
    Chapter,
    Ending,
    Listing,
    Picture,
    Table,
    image_uri,
    write_report,
)

SUMMARY_FILE = "audit.json"
MOST_PICTURED = 12
_NOT_INDEPENDENT = (
    "The readers saw LungCAD's marks, so they are no independent reference. A nodule that both "
    "missed is in no count, and the true sensitivity is probably lower."
)
_HEADERS = {
    "scans": "Exams",
    "accepted": "Accepted",
    "rejected": "Rejected",
    "added": "Added",
    "sensitivity": "Sensitivity",
    "false_marks_per_scan": "Rejected marks per scan",
    "size_changed": "Size changed",
    "category_changed": "Category changed",
}
_CATEGORY_HEADERS = {f"lung_rads_{category}": category for category in CATEGORIES}


def write_audit(
    folder: Path, reviews: Sequence[Review], left_out: Counter[str], allowed: float, warn: Warn
) -> Ending:
    """Write the audit into `folder`. `allowed` is the site's chosen rate of false marks a scan."""
    overall = figures(reviews)
    by_detector = grouped(reviews, "detector")
    chosen = [{"detector": name} | at_rate(own, allowed) for name, own in by_detector.items()]
    groups = {
        grouping: [
            {grouping: name} | figures(own) for name, own in grouped(reviews, grouping).items()
        ]
        for grouping in GROUPINGS
    }
    notes = [_NOT_INDEPENDENT]
    notes += [f"{count} result(s) are left out: they {why}." for why, count in left_out.items()]
    if overall["undecided"]:
        notes.append(f"{overall['undecided']} mark(s) were left undecided, and count neither way.")
    ending = Ending(_summary(overall, chosen), notes)
    chapters = [
        _overall(overall),
        _thresholds(by_detector, allowed),
        *(
            _by_group(grouping, rows)
            for grouping, rows in groups.items()
            if grouping != "detector" or len(rows) > 1
        ),
        *_mistakes(reviews, warn),
        _exams(reviews),
    ]
    write_report(folder, "LungCAD audit", ending, chapters)
    summary = {"format": 1, **overall, "thresholds": chosen, "by": groups, "left_out": left_out}
    (folder / SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return ending


def _summary(overall: Figures, chosen: Sequence[Figures]) -> str:
    text = (
        "In {scans} exam(s), readers accepted {accepted} mark(s), rejected {rejected} and added "
        "{added} nodule(s). "
    )
    if overall["nodules"]:
        text += (
            "LungCAD showed {found} of their {nodules} nodule(s): {sensitivity:.0%} (95% interval "
            "{sensitivity_low:.0%} to {sensitivity_high:.0%}). "
        )
    text += (
        "Of the marks that it showed, readers rejected {false_marks_per_scan:.2f} a scan "
        "({false_marks_per_scan_low:.2f} to {false_marks_per_scan_high:.2f})."
    )
    return text.format(**overall) + "".join(
        f" A threshold of {row['threshold']:g} would have kept that to {row['allowed']:g} or less"
        + (f" with {row['detector']}" if len(chosen) > 1 else "")
        + (f", and shown {row['sensitivity']:.0%} of the nodules." if "sensitivity" in row else ".")
        for row in chosen
    )


def _overall(overall: Figures) -> Chapter:
    return Chapter(
        "All exams",
        "Sensitivity is the share of the readers' nodules that LungCAD showed at the threshold "
        "that it searched with. Rejected marks per scan counts those shown at that threshold too. "
        "A size was changed if the reader edited an accepted mark's outline or measurements. A "
        "category was changed if the exam's Lung-RADS category is not the one that LungCAD first "
        "called likely. Shares run from 0 to 1, and the small figures are exact 95% intervals, "
        "which take each nodule and mark to be independent of the others.",
        [
            Listing("overall", "How the detector did.", [overall], _HEADERS),
            Listing(
                "overall", "The share of each Lung-RADS category.", [overall], _CATEGORY_HEADERS
            ),
        ],
    )


def _thresholds(by_detector: dict[str, list[Review]], allowed: float) -> Chapter:
    rows: Table = []
    pictures = []
    for name, reviews in by_detector.items():
        for rate in sorted({allowed, *CPM_RATES[1:-1]}):
            row = at_rate(reviews, rate)
            # As text, they are shown with every digit that the command needs.
            rows.append(
                {"detector": name} | row | {k: f"{row[k]:g}" for k in ("allowed", "threshold")}
            )
        if (froc := as_froc(reviews)).nodules:
            svg = froc_svg(froc, interval(froc.bootstrap(PLOT_RATES))).encode()
            pictures.append(Picture(image_uri(svg, "svg"), f"The FROC curve of {name}."))
    headers = {"detector": "Detector", "allowed": "False marks allowed", "threshold": "Threshold"}
    headers |= {"false_marks_per_scan": "False marks per scan", "sensitivity": "Sensitivity"}
    return Chapter(
        "Choosing a threshold",
        "A lower threshold shows more nodules and more false marks. Each row has the lowest one "
        "that keeps to a number of false marks per scan; give it to LungCAD as --threshold. A mark "
        "too weak to be shown counts as false unless the reader has a nodule there. The thresholds "
        "were chosen on these same exams, so check yours on later ones.",
        [Listing("thresholds", "What each threshold would have done.", rows, headers)],
        pictures,
    )


def _by_group(grouping: str, rows: Table) -> Chapter:
    words, name = grouping.replace("_", " "), f"by_{grouping}"
    first = {grouping: words.capitalize()}
    return Chapter(
        f"By {words}",
        listings=[
            Listing(name, "How the detector did.", rows, first | _HEADERS),
            Listing(name, "The share of each Lung-RADS category.", rows, first | _CATEGORY_HEADERS),
        ],
    )


def _mistakes(reviews: Sequence[Review], warn: Warn) -> Iterator[Chapter]:
    every = [(review, one) for review in reviews for one in review.judged]
    misses = [(review, one) for review, one in every if one.is_nodule and not review.was_shown(one)]
    misses.sort(key=lambda miss: -miss[1].diameter_mm)
    false = [(review, one) for review, one in every if one.verdict == "rejected"]
    false.sort(key=lambda mark: -(mark[1].score or 0))
    headers = {"exam": "Exam", "id": "Nodule", "density": "Type", "diameter_mm": "Diameter, mm"}
    for name, text, mistakes in (
        ("misses", "The readers' nodules that LungCAD did not show, largest first.", misses),
        ("false_marks", "The marks that readers rejected, surest first.", false),
    ):
        rows: Table = [
            {"exam": review.name, "id": one.id, "density": one.density}
            | {"diameter_mm": f"{one.diameter_mm:.1f}", "confidence": one.score}
            for review, one in mistakes
        ]
        listing = Listing(name, "", rows, headers | {"confidence": "Confidence"}, MOST_PICTURED)
        pictures = [_picture(*mistake, warn) for mistake in mistakes[:MOST_PICTURED]]
        title = name.replace("_", " ").capitalize()
        yield Chapter(
            title, text if rows else "There are none.", [listing], [*filter(None, pictures)]
        )


def _picture(review: Review, one: Judged, warn: Warn) -> Picture | None:
    try:
        analysis, volume = read_analysis(review.folder), read_ct(review.folder / CT_FILE)
    except InputError as error:
        warn(f"{review.name} has no pictures: {error}")
        return None
    nodule = analysis.findings.nodule(one.id)
    views = nodule_pictures(volume, nodule, analysis.masks.get(one.id), field_mm(nodule))
    confidence = "no candidate" if one.score is None else f"confidence {one.score:.2g}"
    caption = f"{review.name}, {one.id}: {one.density}, {one.diameter_mm:.1f} mm, {confidence}."
    return Picture([image_uri(view.jpeg(), "jpeg") for view in views], caption)


def _exams(reviews: Sequence[Review]) -> Chapter:
    rows: Table = [
        {"exam": review.name, "signature": review.scan.signature}
        | {grouping: group(review) for grouping, group in GROUPINGS.items()}
        | dict(zip(("first_lung_rads", "lung_rads"), review.categories, strict=True))
        | {name: sum(one.verdict == name for one in review.judged) for name in get_args(Verdict)}
        for review in reviews
    ]
    return Chapter(
        "The exams",
        "Exams are numbered in the order of their folders, and nothing here names a patient. To "
        "find one, search the results' findings.json files for its signature.",
        [Listing("exams", "Each exam:", rows)],
    )
