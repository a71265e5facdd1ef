"""The outline of the nodule at a click, for a Segment Editor effect."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.presence import is_clear
from LungCADLib.scene import images, nodes
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.scans import scan_from_node


def outline_at(
    volume: Node, ras_mm: Sequence[float], segmentation: Node, outliner: Path | None = None
) -> Any:
    """The outline at a point, as a labelmap on the segmentation's voxels. No node is changed."""
    ct, point = scan_from_node(volume).volume, nodes.ras_to_lps(ras_mm)
    if not ct.grid.contains(point):
        raise InputError("That point is outside the CT")
    outline = outline_nodule(ct, point, Model("outliner", outliner))
    if not is_clear(outline, ct):
        raise InputError("There is no clear nodule at that point; click its middle, or paint it")
    return images.labelmap_in_node(outline.mask, segmentation)
