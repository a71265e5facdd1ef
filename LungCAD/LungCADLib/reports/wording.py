"""Findings in words, the same on the page, in the terminal and in a radiology report."""

from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Findings, Nodule, Outlined, PriorNodule

NOTICE = "Research software, not a medical device."


def headline(findings: Findings) -> str:
    """Such as "Lung-RADS 4A (provisional)"."""
    conclusion = findings.conclusion
    # A result of 0.1.0 has no headline until it is interpreted again.
    title = conclusion.headline or interpret(findings).conclusion.headline
    settled = conclusion.meaning or title == conclusion.guideline
    return title + " (provisional)" * bool(settled and findings.is_provisional)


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


def nodule_line(nodule: Nodule) -> str:
    size = nodule.size
    part = f", solid part {size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    sentences = [
        f"{nodule.name}: {nodule.density} nodule, {where(nodule)}",
        f"{axes(nodule)} (mean {size.mean_mm:.1f} mm{part}), {nodule.volume_mm3:.0f} mm3",
        change(nodule).capitalize(),
        f"Lung-RADS {nodule.lung_rads}" if nodule.lung_rads else "",
        f"Brock risk {nodule.brock:.1%}" if nodule.brock is not None else "",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def lost_line(nodule: PriorNodule) -> str:
    if nodule.settled:
        outcome = "is gone or was no nodule, by the reader"
    elif nodule.in_current and not nodule.in_current.covered:
        outcome = "lies beyond this scan"
    else:
        outcome = "was not found"
    return (
        f"The prior's {nodule.name} ({nodule.density}, {nodule.size.mean_mm:.1f} mm, "
        f"{where(nodule)}) {outcome}."
    )


def plain_text(findings: Findings, scores: bool = False) -> str:
    """A few lines to paste into a radiology report. The warnings go with them."""
    prior = findings.prior
    lines = [
        nodule_line(one) + f" Suspicion {one.suspicion:.2f}." * scores for one in findings.nodules
    ]
    if prior:
        dated = f" ({prior.scan.study_date})" if prior.scan.study_date else ""
        lines.insert(0, f"Compared with the CT of {prior.interval_days} days earlier{dated}.")
        lines += [lost_line(prior.nodule(id)) for id in prior.not_found]
    lines.append(f"{headline(findings)}. {findings.conclusion.advice}".strip())
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in findings.warnings)])
