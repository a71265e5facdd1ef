"""Findings in words, the same on the page, in the panel, in the text and in the SR."""

from collections.abc import Sequence

from LungCADLib.findings.conclusion import confidence, doubt_words
from LungCADLib.findings.interpretation import by_importance, interpret
from LungCADLib.findings.proposals import confirmed_traits, open_proposals, trait_words
from LungCADLib.findings.types import Findings, Nodule, Opacity, Outlined, PriorNodule, Visit
from LungCADLib.guidelines.advice import Urgency

NOTICE = "Research software, not a medical device."
SUSPICION = (
    "The suspicion score, from 0 to 1, is not a probability of cancer. LungCAD's own model "
    "imitates radiologists' impressions, and against real diagnoses did no better than size alone."
)
_MOST_SMALL = 8


def headline(findings: Findings) -> str:
    """Such as "Lung-RADS 4A (provisional)"."""
    conclusion = findings.conclusion
    # A result of 0.1.0 has no headline until it is interpreted again.
    title = conclusion.headline or interpret(findings).conclusion.headline
    settled = conclusion.meaning or title == conclusion.guideline
    return title + " (provisional)" * bool(settled and findings.is_provisional)


def verdict(findings: Findings) -> str:
    """The headline and the advice, as one line."""
    return f"{headline(findings)}. {findings.conclusion.advice}".strip()


def what(nodule: Nodule) -> str:
    """Such as "solid mass", or "doubtful mark (confidence 6%), possibly a solid nodule"."""
    kind = f"{nodule.density} {nodule.kind}"
    return f"doubtful mark ({doubt_words(nodule)}), possibly a {kind}" if nodule.doubtful else kind


def where(nodule: Outlined) -> str:
    """Such as "right upper lobe, series 2, image 81"."""
    parts = [nodule.place + " (estimated)" * (nodule.lobe_source == "position")]
    if nodule.image_number is not None:
        parts += [f"series {nodule.series_number}"] * (nodule.series_number is not None)
        parts.append(f"image {nodule.image_number}")
    else:
        parts.append("at LPS {:.0f}, {:.0f}, {:.0f} mm".format(*nodule.center_lps_mm))
    return ", ".join(filter(None, parts))


def axes(nodule: Outlined) -> str:
    """The axes that the guidelines go by."""
    size, plane = nodule.size, nodule.calipers.plane
    return f"{size.long_mm:.1f} x {size.short_mm:.1f} mm" + f" {plane}" * (plane != "axial")


def change(nodule: Nodule) -> str:
    """Such as "growing (+1.9 mm, volume +104%, doubling time 178 days)"."""
    growth = nodule.growth
    if growth is None:
        return nodule.change or ""
    parts = [f"{growth.diameter_mm:+.1f} mm", f"volume {growth.volume_percent:+.0f}%"]
    if nodule.density == "part-solid":
        parts.append(f"solid part {growth.solid_part_mm:+.1f} mm")
    if nodule.doubling_days:
        parts.append(f"doubling time {nodule.doubling_days:.0f} days")
    return f"{nodule.change} ({', '.join(parts)})"


def traits(nodule: Nodule) -> str:
    """Such as "with spiculation; proposed: cavitation"."""
    confirmed = trait_words(confirmed_traits(nodule.decision))
    proposed = trait_words(open_proposals(nodule))
    return "; ".join(
        filter(None, (confirmed and f"with {confirmed}", proposed and f"proposed: {proposed}"))
    )


def category(nodule: Nodule) -> str:
    """Such as "4B", "4B if it is a nodule" or "4B, or 1 as proposed"."""
    if nodule.lung_rads and nodule.doubtful:
        return f"{nodule.lung_rads} if it is a nodule"
    if nodule.likely_lung_rads not in (None, nodule.lung_rads):
        return f"{nodule.lung_rads}, or {nodule.likely_lung_rads} as proposed"
    return nodule.lung_rads or ""


def origin(nodule: Nodule) -> str:
    """How the nodule came to be marked, and by whom."""
    detector = f"marked by {nodule.source}" if nodule.source else "detected"
    return {
        "detected": f"{detector} with confidence {confidence(nodule)}",
        "followed": "found at its place in the prior",
        "given": detector if nodule.source else "outlined at a given point",
        "drawn": "drawn by the reader",
    }[nodule.origin]


def when(visit: Visit) -> str:
    """The date of a visit, or else how long ago it was."""
    if visit.study_date:
        return str(visit.study_date)
    return f"{visit.days_ago} days earlier" if visit.days_ago else "now"


def nodule_line(nodule: Nodule) -> str:
    """All that a radiology report says of one nodule."""
    size = nodule.size
    part = f", solid part {size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    earlier = [f"{past.mean_diameter_mm:.1f} mm ({when(past)})" for past in nodule.timeline[:-1]]
    sentences = [
        f"{nodule.name}: {what(nodule)}, {where(nodule)}",
        f"{axes(nodule)} (mean {size.mean_mm:.1f} mm{part}), {nodule.volume_mm3:.0f} mm3",
        traits(nodule).capitalize(),
        change(nodule).capitalize(),
        f"Before: {', '.join(earlier)}" if earlier else "",
        f"Lung-RADS {category(nodule)}" if nodule.lung_rads else "",
        f"Brock risk {nodule.brock:.1%}" if nodule.brock is not None else "",
        f"Marked by {nodule.source}" if nodule.source else "",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def opacity_line(opacity: Opacity) -> str:
    at = "{:.0f}, {:.0f}, {:.0f}".format(*opacity.center_lps_mm)
    return (
        f"{opacity.id}: {opacity.volume_ml:.0f} ml of dense lung, {opacity.side}, at LPS {at} mm."
    )


def lost_line(nodule: PriorNodule) -> str:
    if nodule.settled:
        outcome = "is gone or was no nodule, by the reader"
    elif nodule.in_current and not nodule.in_current.covered:
        outcome = "lies beyond this scan"
    else:
        outcome = "was not found"
    if not nodule.measured:
        outcome += ". The prior did not show it either: that size is from an earlier exam"
    return (
        f"The prior's {nodule.name} ({nodule.density}, {nodule.size.mean_mm:.1f} mm, "
        f"{where(nodule)}) {outcome}."
    )


def signature(findings: Findings) -> str:
    """Who signed the read and when, or nothing."""
    if not (signed := findings.signed):
        return ""
    signer = ", ".join(filter(None, (signed.name, signed.organization)))
    return f"Signed by {signer}, {signed.at:%Y-%m-%d %H:%M}."


def plain_text(findings: Findings, scores: bool = False) -> str:
    """The impression, the other findings and the warnings, to paste. It names no patient."""

    def line(nodule: Nodule) -> str:
        return nodule_line(nodule) + f" Suspicion {nodule.suspicion:.2f}." * scores

    nodules, prior = by_importance(findings), findings.prior
    dominant = [nodule for nodule in nodules[:1] if not nodule.doubtful]
    others = nodules[len(dominant) :]
    small = [nodule for nodule in others if is_minor(nodule, findings)]
    rest = [line(nodule) for nodule in others if not is_minor(nodule, findings)]
    rest += [_small_line(small)] if small else []
    rest += map(opacity_line, findings.opacities)
    rest += [lost_line(prior.nodule(id)) for id in prior.not_found] if prior else []
    dated = f" ({prior.scan.study_date})" if prior and prior.scan.study_date else ""
    sections = [
        [f"Compared with the CT of {prior.interval_days} days earlier{dated}."] if prior else [],
        ["IMPRESSION", *map(line, dominant), verdict(findings)],
        ["OTHER FINDINGS", *rest] if rest else [],
        [*(f"Warning: {warning}" for warning in findings.warnings), *findings.notes],
        [signature(findings)],
    ]
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections)))


def is_minor(nodule: Nodule, findings: Findings) -> bool:
    """Whether it is under 6 mm, needs no follow-up of its own, and has nothing else to tell."""
    notable = nodule.change in ("new", "growing") or nodule.id in findings.conclusion.look_at
    routine = nodule.urgency <= Urgency.ROUTINE and nodule.lung_rads in (None, "1", "2")
    return nodule.size.mean_mm < 6 and routine and not notable


def _small_line(nodules: Sequence[Nodule]) -> str:
    def brief(nodule: Nodule) -> str:
        image = "" if nodule.image_number is None else f"image {nodule.image_number}"
        source = nodule.source and f"marked by {nodule.source}"
        facts = (f"{nodule.size.mean_mm:.1f} mm {nodule.density}", nodule.place, image, source)
        return f"{nodule.name} ({', '.join(filter(None, (*facts, 'doubtful' * nodule.doubtful)))})"

    more = len(nodules) - _MOST_SMALL
    listed = "; ".join(map(brief, nodules[:_MOST_SMALL])) + f"; and {more} more" * (more > 0)
    return f"Under 6 mm: {listed}."
