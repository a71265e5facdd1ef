"""What the lungs' shape says about how far a search of them can be trusted."""

from LungCADLib.anatomy.chest import Chest
from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.anatomy.plausibility import geometry_warnings
from LungCADLib.findings.doubt import CUT_OFF
from LungCADLib.geometry.volume import Volume

# The left lung is the smaller, but by far less than this.
MIN_SHARE = 0.25


def chest_warnings(volume: Volume, chest: Chest) -> list[str]:
    """Where the header contradicts the anatomy, the lungs are cut off, or one has no air."""
    aerated = chest.aerated
    # Fluid changes the shape of the air, and not of the lung. But a lung with hardly any air
    # is only guessed at, and has moved the heart.
    is_guessed = any(
        air.volume_mm3 < MIN_SHARE * chest.lungs.by_side[side].volume_mm3
        for side, air in aerated.by_side.items()
    )
    shape = aerated if is_guessed else chest.lungs
    cut_at_side = "side" in aerated.cut_at
    return geometry_warnings(volume, shape.by_side, chest.organs, cut_at_side) + lung_warnings(
        aerated
    )


def lung_warnings(lungs: Lungs) -> list[str]:
    """Where aerated lungs are cut off, or one is missing."""
    warnings = []
    if lungs.cut_at:
        edges = " and ".join(lungs.cut_at)
        warnings.append(f"{CUT_OFF} at the {edges} of the scan; nodules beyond it can't be found.")
    total_mm3 = sum(mask.volume_mm3 for mask in lungs.by_side.values())
    warnings += [
        f"Little or no aerated {side} lung was found. Unless it was removed, look there for "
        "collapse, fluid or a mass."
        for side, mask in lungs.by_side.items()
        if mask.volume_mm3 < MIN_SHARE * total_mm3
    ]
    return warnings
