"""Choosing the one nodule to measure, from masks that may hold more."""

from collections.abc import Sequence
from dataclasses import replace

from LungCADLib.errors import InputError
from LungCADLib.fusion.grouping import DrawnNodule, group_contours, is_speck, join_nodules
from LungCADLib.fusion.likeness import is_of_plan
from LungCADLib.geometry.islands import split_far_islands
from LungCADLib.geometry.overlay import unite
from LungCADLib.imaging.contours import Contour

# Unless the label is asked for by name, its pieces are one nodule only this near to each other.
_PIECES_GAP_MM = 10.0
# Less than a ball of 3 mm, the smallest nodule, is a speck even where it has its own label.
_SMALLEST_NODULE_MM3 = 14.0
_MOST_LISTED = 8


class SegmentError(InputError):
    """The masks and the segment that was named do not come to one nodule."""


def choose_nodule(contours: Sequence[Contour], segment: str = "", default: str = "") -> DrawnNodule:
    """The only nodule or the one that `segment` names, with its readers and without specks.

    `segment` is a name, id or label value. "1:2" is the second largest piece of label 1.
    Nothing else of its file is fused with it, unless the file holds several nodules and is no
    treatment plan: then the name picks a nodule with all its readers.
    `default` picks a nodule where no segment is named, if the masks have one of that name.
    """
    has_default = any(contour.is_named(default) for contour in contours)
    name, piece = _split_segment(contours, segment or (default if has_default else ""))
    named = [contour for contour in contours if name and contour.is_named(name)]
    if name and not named:
        raise SegmentError(
            f"the mask has no segment {segment!r}, only {_listed([[c] for c in contours])}"
        )
    # Beside a named tumour, a plan's organs would only take time.
    contours = [c for c in contours if not named or c in named or not c.is_organ_sized]
    sources = {contour.source for contour in named}
    beside = [c for c in contours if c.source in sources and c not in named]
    if beside and (
        any(map(is_of_plan, named + beside)) or (segment and len(group_contours(contours)) == 1)
    ):
        contours = [contour for contour in contours if contour not in beside]
    nodules = group_contours(contours)
    if name:
        nodules = [
            _with_readers_named(nodule, name, sources)
            for nodule in nodules
            if any(part.is_named(name) for part in nodule.parts)
        ]
    if piece:
        if piece > len(nodules):
            raise SegmentError(f"{name!r} has only {len(nodules)} piece(s)")
        return sorted(nodules, key=_volume_mm3, reverse=True)[piece - 1]

    largest = max(nodules, key=_volume_mm3)
    specks = [nodule for nodule in nodules if _is_stray(nodule, largest)]
    nodules = [nodule for nodule in nodules if nodule not in specks]
    notes = [f"a stray speck of {speck.readers[0].title} is left out" for speck in specks]
    if len(nodules) > 1:
        notes.append(_check_one_label(nodules, name))
    chosen = join_nodules(nodules) if len(nodules) > 1 else nodules[0]
    return replace(chosen, notes=(*chosen.notes, *dict.fromkeys(notes)))


def _with_readers_named(nodule: DrawnNodule, name: str, sources: set[str]) -> DrawnNodule:
    """The nodule, with a note of any other segments of these files that count as its readers."""
    others = [part for part in nodule.parts if part.source in sources and not part.is_named(name)]
    if not others:
        return nodule
    note = f"{name!r} is fused with its other readers, {_listed([others])}"
    return replace(nodule, notes=(*nodule.notes, note))


def _split_segment(contours: Sequence[Contour], segment: str) -> tuple[str, int]:
    """A segment's name, and the number of the piece that is wanted or else 0."""
    name, _, piece = segment.rpartition(":")
    if name and piece.isdecimal() and not any(contour.is_named(segment) for contour in contours):
        return name, int(piece)
    return segment, 0


def _check_one_label(nodules: list[DrawnNodule], name: str) -> str:
    """Refuse several nodules, unless they are pieces of one label. Then give a note of that."""
    shared = set.intersection(*map(_labels, nodules))
    if not shared:
        listed = _listed([nodule.parts for nodule in nodules])
        raise SegmentError(
            f"{name!r} is in {len(nodules)} separate nodules; write {name}:1 for the largest, "
            f"{name}:2 for the next"
            if name
            else f"the mask holds {len(nodules)} separate nodules or structures ({listed}); "
            "name one as the segment"
        )
    pieces = [part for nodule in nodules for part in nodule.parts if _label(part) == min(shared)]
    key = pieces[0].key or pieces[0].name
    choice = f"{key}:1 for its largest piece, {key}:2 for the next"
    if not name and len(split_far_islands(unite([p.mask for p in pieces]), _PIECES_GAP_MM)) > 1:
        raise SegmentError(
            f"the mask holds {len(nodules)} separate nodules under {pieces[0].name!r}; as the "
            f"segment, write {choice}, or {key} for all as one"
        )
    return f"to measure the pieces apart, give the segment as {choice}"


def _is_stray(nodule: DrawnNodule, largest: DrawnNodule) -> bool:
    volume_mm3, largest_mm3 = _volume_mm3(nodule), _volume_mm3(largest)
    if volume_mm3 < min(_SMALLEST_NODULE_MM3, largest_mm3 / 4):
        return True
    return is_speck(volume_mm3, largest_mm3) and _labels(nodule) <= _labels(largest)


def _label(part: Contour) -> tuple[str, int, str, str]:
    return *part.reader, part.key, part.name


def _labels(nodule: DrawnNodule) -> set[tuple[str, int, str, str]]:
    return set(map(_label, nodule.parts))


def _volume_mm3(nodule: DrawnNodule) -> float:
    return max(mask.volume_mm3 for mask in nodule.masks)


def _listed(groups: Sequence[Sequence[Contour]]) -> str:
    names = [", ".join(dict.fromkeys(repr(part.name) for part in parts)) for parts in groups]
    return "; ".join(names[:_MOST_LISTED]) + ("; ..." if len(names) > _MOST_LISTED else "")
