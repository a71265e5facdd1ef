"""One outline, and who drew it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from LungCADLib.errors import InputError, Setting
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.overlay import assign_layers
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.lost_geometry import point_text

LARGEST_LESION_MM = 250.0


@dataclass(frozen=True, eq=False)
class Contour:
    """A segment, label or structure.

    `mask` is trimmed, and `source_grid` is the whole grid it was drawn on. `source` names the
    file or node. The contours of one `layer` of a source are taken for one reader's. `key` is
    what the source knows it by: a segment's id or number, or a label's value. `frame_uid` is
    the DICOM frame of reference. `in_plan` says that it is a structure of an RTSTRUCT.
    """

    name: str
    mask: Mask
    source: str = ""
    layer: int = 0
    key: str = ""
    source_grid: Grid | None = None
    frame_uid: str = ""
    in_plan: bool = False

    @property
    def reader(self) -> tuple[str, int]:
        return self.source, self.layer

    @property
    def size_mm(self) -> float:
        """The longest side of its bounding box."""
        return float(np.max(self.mask.grid.spacing_mm * self.mask.grid.shape))

    @property
    def is_organ_sized(self) -> bool:
        return self.size_mm > LARGEST_LESION_MM

    def is_named(self, wanted: str) -> bool:
        return names_match(wanted, self.name, self.key)

    @property
    def title(self) -> str:
        return f"'{self.name}' of {self.source}" if self.source else f"'{self.name}'"


def names_match(wanted: str, name: str, key: str) -> bool:
    """Whether a user's word is this name or key, in any letter case."""
    # A spreadsheet may have turned the label 2 into 2.0.
    spellings = {wanted.casefold(), wanted.removesuffix(".0").removesuffix(",0")}
    return bool(wanted) and not spellings.isdisjoint({name.casefold(), key.casefold()})


def compact(voxels: np.ndarray, grid: Grid) -> Mask:
    """A mask of these voxels, trimmed and copied to free the large array.

    An empty mask has one voxel.
    """
    mask = Mask(voxels, grid)
    if mask.is_empty:
        return empty_mask(grid)
    mask = mask.trimmed()
    return Mask(mask.voxels.copy(), mask.grid)


def empty_mask(grid: Grid) -> Mask:
    return Mask(np.zeros((1, 1, 1), dtype=bool), grid.cropped((slice(0, 1),) * 3))


def layered(contours: Sequence[Contour]) -> list[Contour]:
    """Give layers to a source that has none, so that contours which overlap lie in two."""
    layers = assign_layers([contour.mask for contour in contours])
    return [replace(contour, layer=layer) for contour, layer in zip(contours, layers, strict=True)]


def required_ct(ct: Volume | None, path: Path) -> Volume:
    if ct is None:
        raise InputError(
            f"{path} holds outlines without voxels, so it needs its CT (", Setting("image"), ")"
        )
    return ct


def require_inside(contour: Contour, grid: Grid) -> None:
    """Refuse a contour that is not within the CT on `grid`, give or take half a voxel."""

    def is_outside(lps_mm: np.ndarray) -> np.ndarray:
        index = grid.to_index(lps_mm)
        return ((index <= -1 + 0.01) | (index >= np.array(grid.shape) - 0.01)).any(axis=1)

    if not is_outside(contour.mask.grid.corners_lps_mm()).any():  # The surface is slow to find.
        return
    outside = is_outside(surface_lps_mm(contour.mask))
    if outside.any():
        corners = grid.corners_lps_mm()
        raise InputError(
            f"The mask {contour.title} lies {'' if outside.all() else 'partly '}outside the CT: "
            f"its centre is at {point_text(contour.mask.center_lps_mm)}, and the CT runs from "
            f"{point_text(corners.min(axis=0))} to {point_text(corners.max(axis=0))} (LPS mm). "
            "Check that it was drawn on this scan, and saved with its origin and spacing"
        )
