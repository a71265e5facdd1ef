"""Writing results whole or not at all."""

import glob
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from LungCADLib.errors import InputError

# The folder being written, the one that it replaces, and the lock on both.
_ROLES = ("partial", "replaced", "lock")
# Long enough for a run that was just killed to let go.
LOCK_WAIT_SECONDS = 3.0


def _hidden_sibling(target: Path, role: str) -> Path:
    # The name keeps its ending, from which image writers take the format.
    return target.with_name(f".{role}-{target.name}")


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `target` if the block ends normally."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _hidden_sibling(target, f"writing-{uuid.uuid4().hex[:8]}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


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
            partial.mkdir()
            yield partial
            if target.exists():
                target.rename(replaced)
            partial.rename(target)
        finally:
            _settle(target)


def recover_folder(target: Path) -> None:
    """Undo what a killed run of `whole_folder(target)` has left. A live run is left alone."""
    target = target.resolve()
    with suppress(InputError, OSError), locked(_hidden_sibling(target, "lock"), target):
        _settle(target)


def recover_folders(parent: Path) -> None:
    """`recover_folder` for every folder in `parent` that needs it."""
    starts = tuple(f".{role}-" for role in _ROLES)
    left = [path.name for path in parent.iterdir() if path.name.startswith(starts)]
    for name in {name.partition("-")[2] for name in left} - {""}:
        recover_folder(parent / name)


def _settle(target: Path) -> None:
    partial, replaced, _ = (_hidden_sibling(target, role) for role in _ROLES)
    shutil.rmtree(partial, ignore_errors=True)
    if replaced.exists():
        # Renamed before it is removed, so that a half-removed folder is never brought back.
        replaced.rename(partial if target.exists() else target)
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def locked(lock: Path, target: Path) -> Iterator[None]:
    """Keep other runs from `target`. The system frees the lock however its holder ends."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while (descriptor := _take(lock)) is None:
        if time.monotonic() > deadline:
            raise InputError(f"Another run is writing to {target}")
        time.sleep(0.1)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)


def _take(lock: Path) -> int | None:
    # Windows lets an open file be removed only if it is temporary.
    descriptor = os.open(lock, os.O_CREAT | os.O_RDWR | getattr(os, "O_TEMPORARY", 0), 0o666)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file between our opening and locking it.
        taken = os.path.samestat(os.fstat(descriptor), lock.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        taken = False
    except OSError:  # Some cluster file systems have no locks.
        taken = True
    if taken:
        return descriptor
    os.close(descriptor)
    return None
