"""The table of nodules, as a file and in the scene."""

from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.types import Findings

COLUMNS = (
    *("id", "name", "state", "confidence", "side", "lobe", "density"),
    *("long_axis_mm", "short_axis_mm", "mean_diameter_mm", "volume_mm3"),
    *("suspicion", "lung_rads", "provisional", "fleischner", "brock"),
    *("change", "doubling_days", "prior_id", "diameter_change_mm", "volume_change_percent"),
    *("solid_part_change_mm", "equivalent_diameter_mm", "mean_hu", "solid_part_mm"),
    *("largest_plane", "largest_long_mm", "largest_short_mm"),
    *("solid_long_mm", "solid_short_mm", "solid_volume_mm3"),
    *("series_number", "image_number", "lobe_source", "x_lps_mm", "y_lps_mm", "z_lps_mm"),
    *("origin", "rule", "source", "proposed", "likely_lung_rads", "bts", "advice"),
)


def nodule_rows(findings: Findings, rejected: bool = False) -> list[dict[str, object]]:
    provisional = "yes" if findings.is_provisional else "no"
    nodules = findings.every_nodule if rejected else findings.nodules
    return [_row(nodule) | {"provisional": provisional} for nodule in nodules]


def _row(nodule: Nodule) -> dict[str, object]:
    cells = dict(nodule) | {"name": nodule.name, "state": nodule.decision.state}
    cells["proposed"] = " ".join(nodule.proposed)
    cells["solid_part_mm"] = nodule.size.solid_mm
    if growth := nodule.growth:
        cells["diameter_change_mm"] = growth.diameter_mm
        cells["volume_change_percent"] = growth.volume_percent
        cells["solid_part_change_mm"] = growth.solid_part_mm
    cells |= zip(("x_lps_mm", "y_lps_mm", "z_lps_mm"), nodule.center_lps_mm, strict=True)
    for prefix, calipers in (("largest", nodule.largest), ("solid", nodule.solid_part)):
        cells |= {f"{prefix}_{name}": value for name, value in calipers or ()}
    return {column: cells.get(column) for column in COLUMNS}
