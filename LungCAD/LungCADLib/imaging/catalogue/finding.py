"""Finding the scans under some paths, and a reason for all else that is there."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from LungCADLib import __version__
from LungCADLib.imaging.catalogue.entries import Entry, Found, PassedOver, Store, digest
from LungCADLib.imaging.catalogue.survey import (
    Piece,
    Remainder,
    Stack,
    Survey,
    files_stamp,
    survey_paths,
    survey_series,
)
from LungCADLib.imaging.catalogue.walking import Folder, walk
from LungCADLib.imaging.dicom.headers import read_header
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile
from LungCADLib.imaging.patients import PatientKeys

# Like `map`, with a third argument that gives the result for a job that kills its worker.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any], Callable[[Any], Any]], Iterable[Any]]

# Two folders that share more of a series' images than this hold copies of it, not parts.
_MAX_SHARED = 0.1
_SURVEY_FORMAT = 2
_DIED = "Reading the headers of its files killed a worker, perhaps for lack of memory"


@dataclass
class _Tree:
    """What is known so far of one root. `uid` is set where the root is one slice of a series."""

    root: Path
    base: Path
    uid: str | None = None
    found: Found = field(default_factory=Found)
    surveys: dict[str, Path] = field(default_factory=dict)
    series: list[list[Piece]] = field(default_factory=list)
    remainders: dict[str, list[Remainder]] = field(default_factory=lambda: defaultdict(list))

    def name(self, path: Path | str) -> str:
        path = Path(path)
        if path == self.base:
            return path.name
        return (path.relative_to(self.base) if path.is_relative_to(self.base) else path).as_posix()

    def fail(self, path: Path | str, problem: str) -> None:
        self.found.entries.append(Entry(self.name(path), problem=problem))

    def pass_over(self, path: Path | str, reason: str) -> None:
        self.found.passed_over.append(PassedOver(self.name(path), reason))


def search_roots(roots: Sequence[Path], base: Path, store: Store, mapper: Mapper) -> list[Found]:
    """Find what each of `roots` holds, named from `base`. Headers in `store` are not read again."""

    def survey(work: Callable[[Any], Any], jobs: Iterable[tuple[str, Any]]) -> None:
        unknown = (job for job in jobs if not _is_settled(store.get(job[0])))
        for key, (contents, lists) in mapper(work, unknown, lambda job: (job[0], (None, {}))):
            store.update({key: contents, **lists})

    trees = [_Tree(root, base) for root in roots]
    survey(survey_paths, (job for tree in trees for job in _walk_tree(tree)))
    for tree in trees:
        _gather(tree, store)
    spread = (pieces for tree in trees for pieces in tree.series if len(pieces) > 1)
    survey(
        survey_series,
        ((_key(some), files_of([piece["key"] for piece in some], store)) for some in spread),
    )
    for tree in trees:
        _add_series(tree, store)
    return [tree.found for tree in trees]


def files_of(keys: Iterable[str], store: Store) -> list[SourceFile]:
    lists = (store.get(key)["files"] for key in keys)
    return [SourceFile(Path(path), member) for files in lists for path, member in files]


def are_unchanged(keys: Iterable[str], store: Store) -> bool:
    """Whether the files under these keys are still as they were when their headers were read."""
    return all(
        files_stamp(file.path for file in files_of([key], store)) == store.get(key)["stamp"]
        for key in keys
    )


def _is_settled(survey: Survey | None) -> bool:
    """Whether a stored survey can be kept. Not with damage, which the network may have caused."""
    return (
        survey is not None
        and not any(rest["damaged"] for rest in survey["remainders"])
        and not any(stack["problem"] for piece in survey["pieces"] for stack in piece["stacks"])
    )


def _key(pieces: list[Piece]) -> str:
    return digest([piece["key"] for piece in pieces])


def _walk_tree(tree: _Tree) -> Iterator[tuple[str, list[Path]]]:
    """Note what needs no header, and yield a job for the rest."""
    for folder in _folders(tree):
        for path, files in folder.images.items():
            tree.found.entries.append(Entry(tree.name(path), files_stamp(files), path=path))
        for path, problem in folder.unreadable.items():
            tree.fail(path, problem)
        for path, reason in folder.skipped.items():
            tree.pass_over(path, reason)
        for paths in folder.groups:
            key = digest(__version__, _SURVEY_FORMAT, paths[0].parent, files_stamp(paths))
            tree.surveys[key] = paths[0] if len(paths) == 1 else paths[0].parent
            yield key, paths


def _folders(tree: _Tree) -> Iterable[Folder]:
    """Walk a root. A DICOMDIR stands for its folder, and one slice for its series."""
    root = tree.root
    if root.name.upper() == "DICOMDIR" and root.is_file():
        return walk(root.parent)
    if root.is_file():
        with FileOpener() as opener:
            header = read_header(SourceFile(root), opener)
        if header and header.series and len(header.slices) == 1:
            tree.uid = header.series.uid
            return [Folder(groups=next(walk(root.parent)).groups)]
    return walk(root)


def _gather(tree: _Tree, store: Store) -> None:
    by_series: dict[tuple[str, PatientKeys], dict[str, list[Piece]]] = defaultdict(dict)
    for key, path in tree.surveys.items():
        survey: Survey | None = store.get(key)
        if survey is None:
            tree.fail(path, _DIED)
            continue
        if not survey["pieces"] and not survey["remainders"]:
            tree.pass_over(path, "an empty archive")
        for piece in survey["pieces"]:
            if tree.uid in (None, piece["uid"]):
                folders = by_series[piece["uid"], PatientKeys(*piece["patient"])]
                folders.setdefault(piece["folder"], []).append(piece)
        for rest in survey["remainders"]:
            tree.remainders[rest["folder"]].append(rest)
    for folders in by_series.values():
        tree.series += _copies(list(folders.values()), store)


def _copies(folders: list[list[Piece]], store: Store) -> list[list[Piece]]:
    """Group one series' pieces by copy. An export may split one copy over several folders."""
    if len(folders) == 1:
        return folders
    copies: list[list[Piece]] = []
    seen: set[str] = set()
    for pieces in folders:
        images = {image for piece in pieces for image in store.get(piece["key"])["images"]}
        if images and seen and len(images & seen) <= _MAX_SHARED * min(len(images), len(seen)):
            copies[-1] += pieces
            seen |= images
        else:
            copies.append(pieces)
            seen = images
    return copies


def _add_series(tree: _Tree, store: Store) -> None:
    with_scans: set[str] = set()
    for pieces in tree.series:
        folders = list(dict.fromkeys(piece["folder"] for piece in pieces))
        place = next(
            folder
            for folder in (Path(folders[0]), *Path(folders[0]).parents)
            if all(Path(other).is_relative_to(folder) for other in folders)
        )
        survey = {"pieces": pieces} if len(pieces) == 1 else store.get(_key(pieces))
        if not survey or len(survey["pieces"]) != 1:
            tree.fail(place, "Its files changed or ran a worker out of memory; run again")
            continue
        strays = [rest for folder in folders for rest in tree.remainders[folder] if rest["damaged"]]
        if _add_stacks(tree.found, tree.name(place), survey["pieces"][0], strays):
            with_scans.update(folders)

    for folder, remainders in tree.remainders.items() if tree.uid is None else ():
        if damaged := sum(rest["damaged"] for rest in remainders):
            problem = next(filter(None, (rest["problem"] for rest in remainders)))
            problem += f", as are {damaged - 1} more" if damaged > 1 else ""
            (tree.pass_over if folder in with_scans else tree.fail)(folder, problem)
        if others := sum(rest["others"] for rest in remainders):
            endings = " ".join(sorted({end for rest in remainders for end in rest["endings"]}))
            reason = f"{others} file(s) that are not DICOM images, NRRD, NIfTI or MetaImage"
            tree.pass_over(folder, f"{reason} ({endings})" if endings else reason)


def _add_stacks(found: Found, name: str, piece: Piece, strays: list[Remainder]) -> bool:
    """Add a series' stacks to `found`, and say whether any is a scan. A damaged one might be."""

    def entry(stack: Stack) -> Entry:
        return Entry(
            name,
            stamp=digest(piece["stamp"], [rest["stamp"] for rest in strays]),
            problem=stack["problem"],
            file_keys=(piece["key"], *(rest["key"] for rest in strays)),
            series=stack["key"],
            series_names=tuple(stack["names"]),
            description=stack["description"],
            patient=PatientKeys(*piece["patient"]),
            study_date=date.fromisoformat(stack["study_date"]) if stack["study_date"] else None,
            thickness_mm=stack["thickness_mm"],
            beside_chest=stack["beside_chest"],
        )

    stacks = piece["stacks"]
    scans = [stack for stack in stacks if stack["passed_over"] is None]
    scans = scans or [stack for stack in stacks[:1] if stack["problem"]]
    found.entries += map(entry, scans)
    found.passed_over += [
        PassedOver(
            name,
            str(stack["passed_over"]),
            stack["key"],
            stack["description"],
            entry(stack) if stack["readable"] else None,
        )
        for stack in stacks
        if stack not in scans
    ]
    return bool(scans)
