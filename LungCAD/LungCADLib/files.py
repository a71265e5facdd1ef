"""Writing files and folders whole or not at all, even if the power fails."""

import errno
import glob
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from LungCADLib.errors import InputError

# The folder being written, the one that it replaces, and the lock on both.
_ROLES = ("partial", "replaced", "lock")
# Long enough for a run that was just killed to let go.
LOCK_WAIT_SECONDS = 3.0
# On Windows, an antivirus or an indexer holds a new file for a moment, and nothing may move it.
RENAME_WAIT_SECONDS = 5.0
# File managers leave these in any folder that was looked at.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def is_litter(name: str) -> bool:
    """Whether a file manager made this file. On a foreign disk, macOS adds a "._" twin to each."""
    return name in _LITTER or name.startswith("._")


def free_name(path: Path, label: str) -> Path:
    """A path beside `path` that is not taken, such as summary.edited-1.csv."""
    stem, ending = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    names = (path.with_name(f"{stem}.{label}-{number}{ending}") for number in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `target` if the block ends normally."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _hidden_sibling(target, f"writing-{uuid.uuid4().hex[:8]}")
    try:
        yield partial
        force_to_disk(partial)
        with _kept_if_refused(partial, target):
            move_patiently(partial.replace, target)
        force_to_disk(target.parent)
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_unfinished(target: Path) -> None:
    """Remove what killed runs of `whole_file(target)` have left."""
    for partial in target.parent.glob(f".writing-????????-{glob.escape(target.name)}"):
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `target` if the block ends normally.

    The caller decides beforehand whether what is in `target` may be replaced.
    """
    target = target.resolve()
    partial, replaced, lock = (_hidden_sibling(target, role) for role in _ROLES)
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock, target):
        try:
            _settle(target)
            yield (folder := _new_place_in(partial, make=True))
            for path in (*folder.rglob("*"), folder):
                force_to_disk(path)
            with _kept_if_refused(folder, target):
                if target.exists():
                    move_patiently(target.rename, replaced)
                move_patiently(folder.rename, target)
            force_to_disk(target.parent)
        finally:
            with suppress(OSError):  # The next run will try again.
                _settle(target)


def recover_folder(target: Path) -> None:
    """Undo what a killed run of `whole_folder(target)` has left. A live run is left alone."""
    target = target.resolve()
    if any(_hidden_sibling(target, role).exists() for role in _ROLES):
        with suppress(InputError, OSError), locked(_hidden_sibling(target, "lock"), target):
            _settle(target)


def recover_folders(parent: Path) -> None:
    """Call `recover_folder` for every folder in `parent` that needs it."""
    starts = tuple(f".{role}-" for role in _ROLES)
    left = [path.name for path in parent.iterdir() if path.name.startswith(starts)]
    for name in {name.partition("-")[2] for name in left} - {""}:
        recover_folder(parent / name)


@contextmanager
def locked(lock: Path, target: Path, wait_seconds: float | None = None) -> Iterator[None]:
    """Keep other runs from `target`. The system frees the lock however its holder ends."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock, wait_seconds or LOCK_WAIT_SECONDS))
        except Timeout:
            raise InputError(f"Another run is writing to {target}") from None
        except OSError:
            if not lock.exists():  # Otherwise it is a cluster file system that has no locks.
                raise
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, filelock removes it.
                lock.unlink()


def move_patiently(move: Callable[[Path], object], target: Path) -> None:
    """Call a path's `rename` or `replace`, and try again for a while if that is refused."""
    deadline = time.monotonic() + RENAME_WAIT_SECONDS
    while True:
        try:
            move(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.1)


def remove_folder(folder: Path) -> None:
    """Remove as much of a folder as can be removed, read-only files included."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for path in [folder, *folder.rglob("*")]:
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def force_to_disk(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, would survive a power cut."""
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and no file that is read-only.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network disks can't do it.
            raise
    finally:
        os.close(descriptor)


def _hidden_sibling(target: Path, role: str) -> Path:
    # The name keeps its ending, from which image writers take the format.
    return target.with_name(f".{role}-{target.name}")


def _new_place_in(partial: Path, make: bool = False) -> Path:
    """A new path in `partial`, so that what an earlier run could not remove is not in the way."""
    place = partial / uuid.uuid4().hex[:6]
    (place if make else partial).mkdir(parents=True, exist_ok=True)
    return place


@contextmanager
def _kept_if_refused(finished: Path, target: Path) -> Iterator[None]:
    """If finished work can't be put in place, copy it beside its place and say where it is."""
    try:
        yield
    except PermissionError as error:
        kept = free_name(target, "new")
        (shutil.copytree if finished.is_dir() else shutil.copyfile)(finished, kept)
        raise PermissionError(
            f"{target} could not be replaced: another program has it open, or it is read-only. "
            f"The finished result is kept as {kept}"
        ) from error


def _settle(target: Path) -> None:
    """Remove the unfinished folder, and the earlier one. If nothing replaced that, put it back."""
    partial, replaced, _ = (_hidden_sibling(target, role) for role in _ROLES)
    if replaced.exists():
        # Renamed before it is removed, so that a half-removed folder is never brought back.
        move_patiently(replaced.rename, _new_place_in(partial) if target.exists() else target)
    remove_folder(partial)
