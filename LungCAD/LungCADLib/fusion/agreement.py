"""How far each reader is from the fused outline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from LungCADLib.fusion.fused import FusedNodule
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.volume import Mask, dice

AGREEMENT_COLUMNS = (
    "nodule",
    "readers",
    "outline",
    "volume_mm3",
    "long_axis_mm",
    "short_axis_mm",
    "dice",
    "mean_surface_mm",
    "hausdorff_mm",
    "source",
    "notes",
)


@dataclass(frozen=True)
class Agreement:
    """How well two masks agree. Distances are between surface voxels, taken both ways."""

    dice: float
    mean_surface_mm: float
    hausdorff_mm: float


def compare(first: Mask, second: Mask) -> Agreement:
    stack, grid = overlay([first, second])
    ours, theirs = (surface_lps_mm(Mask(voxels, grid)) for voxels in stack)
    distances_mm = np.r_[
        scipy.spatial.KDTree(ours).query(theirs)[0], scipy.spatial.KDTree(theirs).query(ours)[0]
    ]
    return Agreement(dice(*stack), float(distances_mm.mean()), float(distances_mm.max()))


def agreement_rows(nodules: Sequence[FusedNodule]) -> list[dict[str, object]]:
    """For each nodule a row for the fused outline, with its readers' means, then one per reader."""
    return [row for nodule in nodules for row in _rows(nodule)]


def _rows(nodule: FusedNodule) -> list[dict[str, object]]:
    common = {"nodule": nodule.number, "readers": len(nodule.readers)}
    fused = {**common, "outline": f"Fused ({nodule.method})", "notes": "; ".join(nodule.notes)}
    rows = [
        {**common, "outline": reader.name, "source": reader.source, **_size(reader.mask)}
        for reader in nodule.readers
    ]
    if nodule.mask is not None:
        fused |= _size(nodule.mask)
    # A lone reader would agree perfectly with themself, which says nothing.
    if nodule.mask is not None and len(nodule.readers) > 1:
        agreements = [compare(reader.mask, nodule.mask) for reader in nodule.readers]
        fused |= _mean_cells(agreements)
        for row, agreement in zip(rows, agreements, strict=True):
            row |= _mean_cells([agreement])
    return [fused, *rows]


def _size(mask: Mask) -> dict[str, float]:
    axes = axes_in_plane(mask)
    return {
        "volume_mm3": round(mask.volume_mm3, 1),
        "long_axis_mm": round(axes.long_mm, 1),
        "short_axis_mm": round(axes.short_mm, 1),
    }


def _mean_cells(agreements: Sequence[Agreement]) -> dict[str, float]:
    return {
        column: round(float(np.mean([getattr(each, column) for each in agreements])), digits)
        for column, digits in (("dice", 3), ("mean_surface_mm", 2), ("hausdorff_mm", 2))
    }
