"""Going through a folder tree, without opening its files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.files import is_litter
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.image_storage import TextHeader

# A flat folder of a whole archive is read in parts, so that all cores share it.
FILES_AT_ONCE = 3000
# This marks the output of a batch, which may lie within its input.
BATCH_FOLDER = ".lungcad-batch"


@dataclass(frozen=True)
class Folder:
    """A folder's files. `groups` may be DICOM: each is one zip archive, or some other files.

    `images` has the files that make up each image. `unreadable` has what could be a scan but
    cannot be opened, and `skipped` what is not looked into.
    """

    images: dict[Path, list[Path]] = field(default_factory=dict)
    groups: list[list[Path]] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)


def walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Folder]:
    """Each folder at or below `path`, in a fixed order. Links are followed, except in a circle."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look.
        yield _sorted_out([path])
        return
    real = path.resolve()
    if real in above:
        yield Folder(skipped={path: "a link to a folder above it"})
        return
    try:
        with os.scandir(path) as listing:
            is_folder = {entry.name: _is_folder(entry) for entry in listing}
    except OSError as error:
        yield Folder(unreadable={path: f"{path} cannot be listed ({error.strerror})"})
        return
    if BATCH_FOLDER in is_folder:
        yield Folder(skipped={path: "the results of a batch"})
        return
    names = sorted(name for name in is_folder if not is_litter(name))
    yield _sorted_out([path / name for name in names if not is_folder[name]])
    for name in filter(is_folder.get, names):
        if name.startswith("."):  # Such as a file server's snapshots, which repeat everything.
            yield Folder(skipped={path / name: "a hidden folder"})
        else:
            yield from walk(path / name, (*above, real))


def image_files(image: Path) -> list[Path]:
    """An image's file and, if that is only a header, its data file."""
    with suppress(InputError, OSError):  # Its worker will say what is wrong.
        if image_suffix(image) in (".mhd", ".nhdr") and (data := TextHeader.read(image).data_path):
            return [image, data]
    return [image]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _sorted_out(files: list[Path]) -> Folder:
    folder, plain = Folder(), []
    for path in files:
        if not os.path.isfile(path):  # noqa: PTH113
            folder.unreadable[path] = f"{path} is a broken link, or not a file that can be read"
        elif path.name.lower().endswith(".seg.nrrd"):
            folder.skipped[path] = "a segmentation"
        elif image_suffix(path):
            folder.images[path] = image_files(path)
        elif path.suffix.lower() == ".zip":
            folder.groups.append([path])
        else:
            plain.append(path)
    parts = {part for parts in folder.images.values() for part in parts}
    plain = [path for path in plain if path not in parts]
    folder.groups.extend(
        plain[at : at + FILES_AT_ONCE] for at in range(0, len(plain), FILES_AT_ONCE)
    )
    return folder
