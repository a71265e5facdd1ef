"""The table of nodules, as a file and in the scene."""

from LungCADLib.findings.types import Findings, Nodule

COLUMNS = (
    *("id", "confidence", "side", "lobe", "density", "long_axis_mm", "short_axis_mm"),
    *("volume_mm3", "equivalent_diameter_mm", "mean_hu"),
    *("largest_plane", "largest_long_mm", "largest_short_mm"),
    *("solid_long_mm", "solid_short_mm", "solid_volume_mm3"),
    *("series_number", "image_number", "lobe_source", "x_lps_mm", "y_lps_mm", "z_lps_mm"),
)
MARK_COLUMNS = ("seriesuid", "coordX", "coordY", "coordZ", "probability")


def nodule_rows(findings: Findings) -> list[dict[str, object]]:
    return [_row(nodule) for nodule in findings.nodules]


def mark_rows(findings: Findings) -> list[dict[str, object]]:
    """Nodules and weaker marks alike, in LUNA16's columns."""
    values = [
        (findings.scan.name, *mark.center_lps_mm, mark.confidence)
        for marks in (findings.nodules, findings.weak_marks)
        for mark in marks
    ]
    return [dict(zip(MARK_COLUMNS, row, strict=True)) for row in values]


def _row(nodule: Nodule) -> dict[str, object]:
    cells = dict(nodule)
    cells |= zip(("x_lps_mm", "y_lps_mm", "z_lps_mm"), nodule.center_lps_mm, strict=True)
    for prefix, calipers in (("largest", nodule.largest), ("solid", nodule.solid_part)):
        cells |= {f"{prefix}_{name}": value for name, value in calipers or ()}
    return {column: cells.get(column) for column in COLUMNS}
