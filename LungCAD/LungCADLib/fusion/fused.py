"""Fusing a scan's contours into nodules. The command and the Slicer module both come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.fusion.grouping import DrawnNodule, group_contours
from LungCADLib.fusion.methods import DEFAULT_METHOD, check_method, fuse_masks
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import Contour

_NOTABLE_VOLUME_CHANGE = 0.1
_NOTABLE_READER_RATIO = 3.0
_FUSED_COLOR = (0.95, 0.6, 0.1)
_ONE_READER_COLOR = (0.6, 0.6, 0.95)


@dataclass(frozen=True)
class FusedNodule:
    """A nodule's readers, their fusion (None if it is empty), and notes for the user."""

    number: int
    readers: tuple[Contour, ...]
    parts: tuple[Contour, ...]
    method: str
    mask: Mask | None
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"Nodule {self.number}" + (" (one reader)" if len(self.readers) == 1 else "")

    @property
    def color(self) -> tuple[float, float, float]:
        return _ONE_READER_COLOR if len(self.readers) == 1 else _FUSED_COLOR


def fuse_contours(
    contours: Sequence[Contour],
    method: str = DEFAULT_METHOD,
    threshold: float | None = None,
    lattice: Grid | None = None,
) -> list[FusedNodule]:
    """Group the contours into nodules, numbered from 1, and fuse each."""
    check_method(method, threshold)
    _check_same_scan(contours)
    return [
        _fused(number, drawn, method, threshold, lattice)
        for number, drawn in enumerate(group_contours(contours), 1)
    ]


def notes_of(nodules: Sequence[FusedNodule]) -> list[str]:
    """Every note as a line to show. Raises InputError if no nodule has a result."""
    lines = [f"Nodule {nodule.number}: {note}" for nodule in nodules for note in nodule.notes]
    if all(nodule.mask is None for nodule in nodules):
        raise InputError("\n".join(["Nothing was fused.", *lines]))
    return lines


def volume_notes(readers: Sequence[Mask], fused: Mask | None) -> list[str]:
    """Say so if the readers' volumes differ much, from each other or from the fused one."""
    notes, volumes_mm3 = [], [mask.volume_mm3 for mask in readers]
    if max(volumes_mm3) > _NOTABLE_READER_RATIO * min(volumes_mm3):
        notes.append(f"the readers' volumes differ {max(volumes_mm3) / min(volumes_mm3):.1f}-fold")
    change = fused.volume_mm3 / np.mean(volumes_mm3) - 1 if fused else 0
    if abs(change) > _NOTABLE_VOLUME_CHANGE:
        side = "above" if change > 0 else "below"
        notes.append(f"the fused volume is {abs(change):.0%} {side} the readers' mean")
    return notes


def _check_same_scan(contours: Sequence[Contour]) -> None:
    framed = [contour for contour in contours if contour.frame_uid]
    for contour in framed:
        if contour.frame_uid != framed[0].frame_uid:
            raise InputError(
                f"{framed[0].source} and {contour.source} were drawn on different scans: "
                "their frames of reference differ"
            )


def _fused(
    number: int, drawn: DrawnNodule, method: str, threshold: float | None, lattice: Grid | None
) -> FusedNodule:
    for reader in drawn.readers:
        if reader.is_organ_sized:
            raise InputError(
                f"{reader.title} is {reader.size_mm:.0f} mm across, so it is not a nodule; "
                "choose the segments to fuse"
            )
    try:
        mask, failure = fuse_masks(drawn.masks, method, threshold, lattice), []
    except InputError as error:
        mask, failure = None, [str(error)]
    notes = (*drawn.notes, *volume_notes(drawn.masks, mask), *failure)
    return FusedNodule(number, drawn.readers, drawn.parts, method, mask, notes)
