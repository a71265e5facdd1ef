"""Several readers' contours into one, and how well they agree."""

from LungCADLib.fusion.grouping import DrawnNodule, group_contours
from LungCADLib.fusion.methods import DEFAULT_METHOD, METHODS, check_method, fuse_masks

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "DrawnNodule",
    "check_method",
    "fuse_masks",
    "group_contours",
]
