"""Short English phrases for Slicer's panel and the tables. The report's are in wording.jinja."""

from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import Nodule, Outlined
from LungCADLib.findings.types import Findings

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
