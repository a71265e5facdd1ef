"""The dense lung of a chest by itself."""

from collections.abc import Iterable

from LungCADLib.anatomy.chest import Chest
from LungCADLib.geometry.volume import Mask
from LungCADLib.other_findings.dense_lung import Opacity, dense_regions


def find_opacities(chest: Chest, nodules: Iterable[Mask]) -> list[tuple[Opacity, Mask]]:
    regions = dense_regions(chest.opaque, chest.lungs.by_side, nodules)
    return [
        (
            Opacity(id="O", side=side, volume_ml=mask.volume_mm3 / 1000, center_lps_mm=(0, 0, 0)),
            mask,
        )
        for side, mask in regions
    ]
