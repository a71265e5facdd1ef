"""What the lungs' shape says about how far a search of them can be trusted."""

from LungCADLib.anatomy.lungs import Lungs

# The left lung is the smaller, but by far less than this.
MIN_SHARE = 0.25


def lung_warnings(lungs: Lungs) -> list[str]:
    warnings = []
    if lungs.cut_at:
        edges = " and ".join(lungs.cut_at)
        warnings.append(
            f"The lungs are cut off at the {edges} of the scan; nodules beyond it can't be found."
        )
    total_mm3 = sum(mask.volume_mm3 for mask in lungs.by_side.values())
    warnings += [
        f"Little or no aerated {side} lung was found. Unless it was removed, look there for "
        "collapse, fluid or a mass."
        for side, mask in lungs.by_side.items()
        if mask.volume_mm3 < MIN_SHARE * total_mm3
    ]
    return warnings
