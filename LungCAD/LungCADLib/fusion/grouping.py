"""Which contours are of the same nodule."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations, starmap

import numpy as np
import scipy

from LungCADLib.errors import InputError
from LungCADLib.fusion.likeness import SURE_OVERLAP, are_alike
from LungCADLib.geometry.islands import gap_mm, nearby_pairs, split_far_islands
from LungCADLib.geometry.overlay import shared_mm3, unite
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.contours.contour import compact

MOST_OUTLINES = 1000
ONE_READER_NOTE = "drawn by one reader only"

# Below this share of the smaller, two contours are neighbours that touch.
_LEAST_OVERLAP = 0.02
# A speck beside a much larger outline is a slip of the pen or a spicule's tip, not a nodule.
_SPECK_MM3 = 30.0
_SPECK_SHARE = 0.05
_SPECK_GAP_MM = 10.0

# For each pair of contours that overlap, the share of the smaller that lies in the larger.
_Links = dict[frozenset[Contour], float]


@dataclass(frozen=True)
class DrawnNodule:
    """A nodule as drawn: one contour for each of its `readers`, and the `parts` that make them."""

    readers: tuple[Contour, ...]
    parts: tuple[Contour, ...]
    notes: tuple[str, ...] = ()

    @property
    def masks(self) -> list[Mask]:
        return [contour.mask for contour in self.readers]


def group_contours(contours: Sequence[Contour]) -> list[DrawnNodule]:
    """Sort contours into nodules by position, in the order in which they first appear.

    A contour with islands far apart is several nodules. Where one reader's nodule is another's
    two, the majority decides, and a tie gives one nodule. Structures that overlap but are unlike
    stay apart. No voxel is dropped.
    """
    if not contours:
        return []
    wholes = {
        replace(contour, mask=mask): contour
        for contour in contours
        for mask in _pieces(contour.mask)
    }
    parts = list(wholes)
    _check_count(len(parts))
    links, unlike = _links(wholes)
    groups = [[part] for part in parts]
    for pair in (pair for pair, share in links.items() if share >= SURE_OVERLAP):
        _join(groups, pair, always=True)
    # Contours that only graze are of one nodule unless some reader drew both nodules.
    for pair in sorted(links, key=lambda pair: -links[pair]):
        _join(groups, pair, always=False)
    position = {part: n for n, part in enumerate(parts)}
    groups = [sorted(group, key=position.__getitem__) for group in groups]
    return [
        _with_overlap_note(nodule, unlike)
        for group in groups
        for nodule in _nodules_of(group, links)
    ]


def join_nodules(nodules: Sequence[DrawnNodule]) -> DrawnNodule:
    """Take several nodules as the pieces of one."""
    return _nodule([part for nodule in nodules for part in nodule.parts])


def is_speck(volume_mm3: float, beside_mm3: float) -> bool:
    return volume_mm3 < min(_SPECK_MM3, _SPECK_SHARE * beside_mm3)


def _pieces(mask: Mask) -> list[Mask]:
    clusters = split_far_islands(mask)
    _check_count(len(clusters))
    pieces = {n: [cluster] for n, cluster in enumerate(clusters)}
    for larger, smaller in nearby_pairs(clusters, _SPECK_GAP_MM):
        if {larger, smaller} <= pieces.keys() and _is_speck_of(clusters[larger], clusters[smaller]):
            pieces[larger] += pieces.pop(smaller)
    return [unite(piece) for piece in pieces.values()]


def _check_count(outlines: int) -> None:
    if outlines > MOST_OUTLINES:
        raise InputError(
            f"There are {outlines:,} separate outlines, over the limit of {MOST_OUTLINES:,}; "
            "give one scan's nodules at a time, without specks of noise"
        )


def _is_speck_of(bulk: Mask, cluster: Mask) -> bool:
    return is_speck(cluster.volume_mm3, bulk.volume_mm3) and gap_mm(bulk, cluster) <= _SPECK_GAP_MM


def _links(wholes: dict[Contour, Contour]) -> tuple[_Links, dict[Contour, list[Contour]]]:
    """The overlaps between readers, and for each piece the unlike structures that it overlaps.

    `wholes` gives the contour that each piece came from.
    """
    parts = list(wholes)
    links: _Links = {}
    dice: _Links = defaultdict(float)
    unlike = defaultdict(list)
    for m, n in nearby_pairs([part.mask for part in parts], 0):
        first, second = parts[m], parts[n]
        if first.reader == second.reader:
            continue
        volumes_mm3 = first.mask.volume_mm3, second.mask.volume_mm3
        common_mm3 = shared_mm3(first.mask, second.mask)
        if (share := common_mm3 / min(volumes_mm3)) < _LEAST_OVERLAP:
            continue
        wholes_mm3 = wholes[first].mask.volume_mm3, wholes[second].mask.volume_mm3
        if are_alike(first, second, share, wholes_mm3):
            links[frozenset((first, second))] = share
            dice[frozenset((first, second))] = 2 * common_mm3 / sum(volumes_mm3)
        else:
            unlike[first].append(second)
            unlike[second].append(first)

    def has_better_match(part: Contour, other: Contour) -> bool:
        """Whether a structure nested with `part`, in its file, is closer in shape to `other`."""
        rivals = (rival for rival in unlike[part] if rival.source == part.source != other.source)
        return any(
            dice[frozenset((rival, other))] > dice[frozenset((part, other))] for rival in rivals
        )

    kept = (pair for pair in links if not any(starmap(has_better_match, permutations(pair))))
    return {pair: links[pair] for pair in kept}, unlike


def _with_overlap_note(nodule: DrawnNodule, unlike: dict[Contour, list[Contour]]) -> DrawnNodule:
    others = [other for part in nodule.parts for other in unlike.get(part, [])]
    names = dict.fromkeys(repr(other.name) for other in others if other not in nodule.parts)
    if not names:
        return nodule
    note = f"it overlaps {', '.join(names)}, too unlike it to count as a reader"
    return replace(nodule, notes=(*nodule.notes, note))


def _join(groups: list[list[Contour]], pair: frozenset[Contour], always: bool) -> None:
    first, *others = (group for group in groups if not pair.isdisjoint(group))
    if others and (always or _readers(first).isdisjoint(_readers(others[0]))):
        first.extend(others[0])
        groups.remove(others[0])


def _readers(parts: Sequence[Contour]) -> set[tuple[str, int]]:
    return {part.reader for part in parts}


def _nodules_of(group: list[Contour], links: _Links) -> list[DrawnNodule]:
    """Cut up the contours that span several nodules, if most readers kept those apart."""
    sure = {pair for pair, share in links.items() if share >= SURE_OVERLAP}
    twins = [(a, b) for a, b in combinations(group, 2) if a.reader == b.reader]
    spanning = [
        part
        for part in group
        if any({frozenset((part, a)), frozenset((part, b))} <= sure for a, b in twins)
    ]
    cores = [[part] for part in group if part not in spanning]
    for pair in links:
        if pair in sure and pair <= set(group) - set(spanning):
            _join(cores, pair, always=True)
    splitters = {a.reader for a, _ in twins} - _readers(spanning)
    if len(cores) < 2 or len(splitters) <= len(_readers(spanning)):
        return [_nodule(group)]

    unions = [unite([part.mask for part in core]) for core in cores]
    trees = [scipy.spatial.KDTree(union.grid.to_lps(np.argwhere(union.voxels))) for union in unions]
    notes: list[list[str]] = [[] for _ in cores]
    for part in spanning:
        inside = part.mask.grid.to_lps(np.argwhere(part.mask.voxels))
        nearest = np.full(part.mask.grid.shape, -1)
        nearest[part.mask.voxels] = np.argmin([tree.query(inside)[0] for tree in trees], axis=0)
        for n in np.unique(nearest[part.mask.voxels]):
            cores[n].append(replace(part, mask=compact(nearest == n, part.mask.grid)))
            notes[n].append(f"{part.title} spans nodules that most readers kept apart, and was cut")
    return [_nodule(core, core_notes) for core, core_notes in zip(cores, notes, strict=True)]


def _nodule(parts: list[Contour], notes: Sequence[str] = ()) -> DrawnNodule:
    notes, readers = list(notes), []
    for reader in dict.fromkeys(part.reader for part in parts):
        own = [part for part in parts if part.reader == reader]
        name = " + ".join(dict.fromkeys(part.name for part in own))
        readers.append(replace(own[0], name=name, mask=unite([part.mask for part in own])))
        if len(own) > 1:
            notes.append(f"{readers[-1].title} was drawn as {len(own)} pieces, counted as one")
    if len(readers) == 1:
        notes.append(ONE_READER_NOTE)
    return DrawnNodule(tuple(readers), tuple(parts), tuple(notes))
