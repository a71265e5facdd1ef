"""Finding the series in a folder tree, and saying which are CT volumes of a chest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, starmap
from pathlib import Path

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.dicom.headers import (
    PASS_LABELS,
    FileHeader,
    SeriesHeader,
    Slice,
    derived_uid,
    read_header,
)
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile, list_files
from LungCADLib.imaging.patients import same_patient
from LungCADLib.imaging.stacking import plane_grid

SAME_POSITION_MM = 0.02

_FEW_SLICES = 10
_AXIAL_COSINE = np.cos(np.radians(40))
_OTHER_BODY_PARTS = {"HEAD", "BRAIN", "SKULL", "PELVIS", "HIP", "KNEE", "ANKLE", "FOOT", "HAND"}


@dataclass(frozen=True)
class Series:
    """A DICOM series, or one `part` (from 1) of a series that holds several stacks of slices.

    `passed_over` says why it is not a chest CT to analyse, and is None if it is. One that is
    passed over yet `readable`, such as a coronal reformat, can be asked for by name.
    `problems` are its own unusable files; `strays`, those beside it whose series is unknown.
    """

    header: SeriesHeader
    slices: tuple[Slice, ...]
    part: int | None = None
    detail: str = ""
    passed_over: str | None = None
    readable: bool = True
    problems: tuple[str, ...] = ()
    strays: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The name that selects it, unique among the series of a tree."""
        return self.header.uid + self._suffix

    @property
    def short_key(self) -> str:
        """A shorter name, by series number. Another study in the tree may share it."""
        return self.key if self.header.number is None else f"{self.header.number}{self._suffix}"

    @property
    def names(self) -> set[str]:
        """Every name by which a user may ask for this series."""
        return {self.key, self.short_key, self.header.uid, self.short_key.partition(":")[0]}

    @property
    def _suffix(self) -> str:
        return f":{self.part}" if self.part else ""

    def describe(self) -> str:
        """Describe the series in one line, without patient details."""
        thickness_mm = self.slices[0].thickness_mm if self.slices else None
        count = f"{len(self.slices)} image{'s' * (len(self.slices) != 1)}"
        facts = [
            f'"{self.header.description}"' if self.header.description else "",
            count if self.slices else "",
            f"{thickness_mm:g} mm" if thickness_mm else "",
            self.detail,
        ]
        return ", ".join(filter(None, facts)) or "no description"


@dataclass(frozen=True)
class Inventory:
    """The series found, and a message for each file that is too damaged to tell its series."""

    series: tuple[Series, ...]
    strays: tuple[str, ...]

    def uid_of(self, file: SourceFile) -> str | None:
        """The UID of the series that has an image in this file."""
        holders = (one for one in self.series if any(image.file == file for image in one.slices))
        return next((series.header.uid for series in holders), None)


def find_series(path: Path) -> Inventory:
    """The series in a folder tree, a zip archive or a file. No pixels are read."""
    return series_in(list_files(path))


def series_in(files: Iterable[SourceFile]) -> Inventory:
    with FileOpener() as opener:
        return series_of((file, read_header(file, opener)) for file in files)


def series_of(read: Iterable[tuple[SourceFile, FileHeader | None]]) -> Inventory:
    """Sort files into series by their headers."""
    headers: dict[str, SeriesHeader] = {}
    slices: dict[str, list[Slice]] = defaultdict(list)
    problems: dict[str, list[str]] = defaultdict(list)
    strays = defaultdict(list)
    folders, patients = defaultdict(set), defaultdict(set)
    for file, found in read:
        if found is None:
            continue
        if found.series is None:
            strays[file.location.parent].append(str(found.problem))
            continue
        uid = found.series.uid
        headers.setdefault(uid, found.series)
        slices[uid] += found.slices
        problems[uid] += [found.problem] if found.problem else []
        folders[uid].add(file.location.parent)
        patients[uid].add(found.series.patient_keys)

    series: list[Series] = []
    without_uid = [header for uid, header in headers.items() if slices[uid] and not header.has_uid]
    for uid, header in headers.items():
        if not all(starmap(same_patient, combinations(filter(None, patients[uid]), 2))):
            problems[uid].append("The images of one series name different patients")
        beside = [stray for folder in sorted(folders[uid]) for stray in strays.get(folder, [])]
        if header.has_uid:
            # Images of this series that lost their UID are missing from it.
            beside += [
                f"{slices[other.uid][0].file} has no series UID, unlike the images beside it"
                for other in without_uid
                if other.number == header.number and folders[other.uid] <= folders[uid]
            ]
        elif slices[uid]:
            # A name that stays when the folder is moved, and that no other patient's scan has.
            images = {(s.instance_uid, s.position_lps_mm, s.pixel_mm) for s in slices[uid]}
            header = replace(header, uid=derived_uid(header.number, sorted(images)))
        whole = Series(header, (), problems=tuple(problems[uid]), strays=tuple(beside))
        series += _parts(whole, slices[uid])
    series.sort(key=lambda part: (part.header.number or 0, part.header.uid, part.part or 0))
    return Inventory(tuple(series), tuple(stray for some in strays.values() for stray in some))


def plane_of(image: Slice) -> Grid:
    # DICOM gives the direction along a row first, but the spacing between rows first.
    axes = np.reshape(image.orientation, (2, 3))[::-1].T
    return plane_grid(image.shape, np.array(image.pixel_mm), axes)


def heights_mm(slices: Sequence[Slice]) -> np.ndarray:
    """How far along their common normal the slices lie."""
    return plane_of(slices[0]).to_index([image.position_lps_mm for image in slices])[:, 0]


def _parts(whole: Series, slices: list[Slice]) -> list[Series]:
    by_fault = defaultdict(list)
    for image in slices:
        by_fault[_why_not_a_slice(image)].append(image)
    parts = [
        _classified(replace(whole, slices=tuple(stack), detail=detail))
        for same_plane in _by_plane(by_fault.pop(None, []))
        for detail, stack in _by_pass(same_plane)
    ]
    # An order that the files' names do not change, as the parts are selected by number.
    parts.sort(key=lambda part: (not part.readable, min(s.image_number or 0 for s in part.slices)))
    for fault in sorted(by_fault, key=str):
        parts.append(
            replace(whole, slices=tuple(by_fault[fault]), passed_over=fault, readable=False)
        )
    if not parts:
        modality = whole.header.modality or "not given"
        reason = "no images" if modality == "CT" else f"not CT (its modality is {modality})"
        return [replace(whole, passed_over=next(iter(whole.problems), reason), readable=False)]
    if len(parts) == 1:
        return parts
    return [replace(stack, part=number) for number, stack in enumerate(parts, start=1)]


def _why_not_a_slice(image: Slice) -> str | None:
    if image.not_plain_ct:
        return image.not_plain_ct
    if not (image.position_lps_mm and image.orientation and image.pixel_mm):
        return "no position, orientation or pixel spacing, as in a dose report or screen capture"
    along, down = image.orientation[:3], image.orientation[3:]
    skew = sum(a * b for a, b in zip(along, down, strict=True))
    lengths = [sum(value**2 for value in axis) for axis in (along, down)]
    if min(image.pixel_mm) <= 0 or max(abs(skew), *(abs(length - 1) for length in lengths)) > 0.02:
        return "an impossible orientation or pixel spacing"
    return None


def _by_plane(slices: list[Slice]) -> list[list[Slice]]:
    """Group the slices that have one matrix, pixel size and orientation, to within rounding."""
    groups: list[list[Slice]] = []
    for image in slices:
        group = next((group for group in groups if _same_plane(group[0], image)), None)
        if group is None:
            groups.append([image])
        else:
            group.append(image)
    return groups


def _same_plane(first: Slice, second: Slice) -> bool:
    pairs = zip(
        first.orientation + first.pixel_mm, second.orientation + second.pixel_mm, strict=True
    )
    return first.shape == second.shape and all(abs(a - b) < 1e-3 for a, b in pairs)


def _by_pass(slices: list[Slice]) -> Iterator[tuple[str, list[Slice]]]:
    """Split contrast phases and reconstructions, but not the slabs of one step-and-shoot pass."""
    for column, label in enumerate(PASS_LABELS):
        groups = defaultdict(list)
        for image in slices:
            groups[image.pass_values[column]].append(image)
        if len(groups) == 1:
            continue
        covered_mm = sum(np.ptp(heights_mm(group)) for group in groups.values())
        if covered_mm > 1.1 * np.ptp(heights_mm(slices)):
            for value, group in sorted(groups.items()):
                for detail, stack in _by_pass(group):
                    yield ", ".join(filter(None, [f"{label} {value}", detail])), stack
            return
    yield "", slices


def _classified(series: Series) -> Series:
    count = 1 + np.count_nonzero(np.diff(np.sort(heights_mm(series.slices))) > SAME_POSITION_MM)
    if count == 1:
        return replace(series, passed_over="a single slice position", readable=False)
    if abs(plane_of(series.slices[0]).direction[2, 0]) < _AXIAL_COSINE:
        return replace(series, passed_over="a reformat that is not axial")
    if series.header.body_part in _OTHER_BODY_PARTS:
        return replace(series, passed_over=f"not a chest ({series.header.body_part.lower()})")
    if count < _FEW_SLICES:
        return replace(series, passed_over=f"only {count} slices")
    if series.slices[0].described_as_projection:
        return replace(series, passed_over="described as an intensity projection (MIP)")
    return series
