"""Turning a cohort's images into the models' inputs, which are cached."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.fusion import fuse_masks
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.overlay import unite
from LungCADLib.geometry.volume import Mask
from LungCADLib.malignancy.cropping import CropRule, room_around, room_from_center
from LungCADLib.malignancy.descriptors import MARGIN_MM
from LungCADLib.malignancy.inputs import DescriptorInput, Fusion, PatchInput, RadiomicsInput
from LungCADLib.malignancy.patches import PATCH_SHAPE
from LungCADLib.malignancy.ranges import plain_facts, room_flags
from LungCADLib.studies.cache import Arrays, Cache, digest, row_stamp
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import CohortNodule
from LungCADLib.workflows.cohort_map import map_cohort

# A few nodules at the very edge of a whole scan must not take the margins from all the others.
_TIGHT_SHARE = 0.02
_LARGEST_OWN_VOXEL_MM = (5.0, 1.0)
_MOST_LISTED = 10
_NO_MARGIN = CropRule(in_plane_mm=0, across_mm=0)

Input = RadiomicsInput | DescriptorInput | PatchInput
# A fusion of the readers, or one reader by position.
Outline = Fusion | int


@dataclass(frozen=True)
class Survey:
    """Measures a nodule's size, for the baseline, and its image's margins, for the crop rule."""

    outline: Fusion

    def __call__(self, nodule: CohortNodule, done: dict[str, Arrays]) -> Arrays:
        drawn = unite(nodule.readers)
        room, reach = (of(nodule.volume, drawn) for of in (room_around, room_from_center))
        found: Arrays = {
            "readers": len(nodule.readers),
            "room_mm": [room.in_plane_mm, room.across_mm],
            "reach_mm": [reach.in_plane_mm, reach.across_mm],
            "warnings": "; ".join(nodule.warnings),
        }
        if mask := _mask(nodule, self.outline):
            facts = plain_facts(*_NO_MARGIN.apply(nodule.volume, mask))
            found["long_axis_mm"] = axes_in_plane(mask).long_mm
            found |= {"fact_names": list(facts), "facts": list(facts.values())}
        return found


@dataclass(frozen=True)
class InputView:
    """Computes a model's input, as `values`; nothing, if the outline is empty or missing."""

    outline: Outline
    input: Input
    crop: CropRule

    def __call__(self, nodule: CohortNodule, done: dict[str, Arrays]) -> Arrays:
        if not (mask := _mask(nodule, self.outline)):
            return {}
        crop, mask = self.crop.apply(nodule.volume, mask)
        mask_key = digest(mask.voxels, mask.grid.origin_lps_mm.round(3))
        if (key := digest(mask_key, self.input)) not in done:
            if isinstance(self.input, PatchInput):
                values = self.input.patch(crop, mask).voxels
            else:
                values = np.array(list(self.input.features(crop, mask).values()))
            done[key] = {"values": values, "mask_key": mask_key, "volume_mm3": mask.volume_mm3}
        return done[key]


# Each computes arrays from a nodule. It gets the nodule's earlier results, so as to repeat none.
Reading = Survey | InputView


@dataclass(frozen=True)
class SharedRoom:
    """How much image nearly every nodule of a cohort has, `around` its mask and from its centre."""

    around: CropRule
    from_center: CropRule

    @classmethod
    def of(cls, surveys: Sequence[Arrays], around: CropRule | None) -> Self:
        return cls(around or _least(surveys, "room_mm"), _least(surveys, "reach_mm"))

    def view(self, source: Input, outline: Outline) -> InputView:
        """Limit an input to what nearly all images hold, so their extent gives nothing away."""
        if isinstance(source, DescriptorInput):
            return InputView(outline, source, _within(self.around, MARGIN_MM, 0))
        if isinstance(source, RadiomicsInput):
            margin_mm = source.settings.margin_mm
            return InputView(outline, source, _within(self.around, margin_mm, margin_mm))
        voxel_mm = [source.spacing_mm or own_mm for own_mm in _LARGEST_OWN_VOXEL_MM]
        across_mm, in_plane_mm = np.multiply(PATCH_SHAPE[:2], voxel_mm) / 2
        spread = bool(self.from_center.across_mm < across_mm)
        field_mm = max(2 * self.from_center.in_plane_mm, 1.0)
        framed = PatchInput(spacing_mm=source.spacing_mm, field_mm=field_mm, spread=spread)
        crop = _within(self.from_center, in_plane_mm, 0 if spread else across_mm)
        return InputView(outline, framed, crop)


def is_tight(survey: Arrays, view: InputView) -> bool:
    """Whether this nodule's image ends inside what the view takes."""
    in_plane_mm, across_mm = survey["reach_mm" if isinstance(view.input, PatchInput) else "room_mm"]
    return bool(room_flags(CropRule(in_plane_mm=in_plane_mm, across_mm=across_mm), view.crop))


def _least(surveys: Sequence[Arrays], key: str) -> CropRule:
    """The margins that nearly every image has, rounded down to half a millimetre."""
    least_mm = np.quantile([survey[key] for survey in surveys], _TIGHT_SHARE, 0, method="lower")
    in_plane_mm, across_mm = (math.floor(2 * mm + 1e-3) / 2 for mm in least_mm)
    return CropRule(in_plane_mm=in_plane_mm, across_mm=across_mm)


def _within(room: CropRule, in_plane_mm: float, across_mm: float) -> CropRule:
    return CropRule(
        in_plane_mm=min(room.in_plane_mm, in_plane_mm), across_mm=min(room.across_mm, across_mm)
    )


@dataclass(frozen=True)
class Reader:
    cache: Cache

    def prepare(self, rows: Sequence[Row], readings: Iterable[Reading]) -> None:
        """Fill the cache, opening each image once. Raises InputError with the rows that fail."""
        if failures := self.attempt(rows, readings):
            heading = f"{len(failures)} rows can't be used; mend them, or empty their label:"
            lines = [f"{row.get('id')}: {error}" for row, error in failures[:_MOST_LISTED]]
            raise InputError("\n  ".join([heading, *lines]))

    def attempt(self, rows: Sequence[Row], readings: Iterable[Reading]) -> list[tuple[Row, str]]:
        """Fill the cache, and return the rows that fail, with the cause of each."""
        readings = list(dict.fromkeys(readings))
        to_do = [
            row for row in rows if any(self.cache.load(key) is None for key in _keys(row, readings))
        ]
        failures = []
        # `map_cohort` tells rows apart by their line, so it takes one table at a time.
        for table in dict.fromkeys(row.source for row in to_do):
            its_rows = [row for row in to_do if row.source == table]
            work = partial(_read_nodule, self.cache, readings)
            failures += [
                (outcome.row, outcome.error)
                for outcome in map_cohort(work, its_rows, workers=self.cache.workers)
                if outcome.error
            ]
        return failures

    def read(self, rows: Sequence[Row], reading: Reading) -> list[Arrays]:
        """This reading of each row, from the cache, which is filled first if need be."""
        for _ in range(2):
            stored = (self.cache.load(*_keys(row, [reading])) for row in rows)
            if len(found := [each for each in stored if each is not None]) == len(rows):
                return found
            self.prepare(rows, [reading])
        raise InputError("The cohort's files or the cache changed while the study was running")


def _keys(row: Row, readings: Sequence[Reading]) -> list[str]:
    files = row_stamp(row)
    return [digest(files, reading) for reading in readings]


def _read_nodule(cache: Cache, readings: Sequence[Reading], nodule: CohortNodule) -> None:
    done: dict[str, Arrays] = {}
    for key, reading in zip(_keys(nodule.row, readings), readings, strict=True):
        if cache.load(key) is None:
            cache.store(key, reading(nodule, done))


def _mask(nodule: CohortNodule, outline: Outline) -> Mask | None:
    if isinstance(outline, int):
        return nodule.readers[outline] if outline < len(nodule.readers) else None
    if outline == Fusion():
        return nodule.mask
    try:
        return fuse_masks(nodule.readers, outline.method, outline.threshold, nodule.volume.grid)
    except InputError:  # The readers overlap too little for this method.
        return None
