"""Writing results whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _hidden_sibling(target: Path, role: str) -> Path:
    # The name keeps its ending, from which image writers take the format.
    return target.with_name(f".{role}-{uuid.uuid4().hex[:8]}-{target.name}")


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `target` if the block ends normally."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _hidden_sibling(target, "partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `target` if the block ends normally.

    The caller decides beforehand whether what is in `target` may be replaced.
    """
    target = target.resolve()
    partial, replaced = _hidden_sibling(target, "partial"), _hidden_sibling(target, "replaced")
    partial.mkdir(parents=True)
    try:
        yield partial
        if target.exists():
            target.rename(replaced)
        partial.rename(target)
    finally:
        if replaced.exists() and not target.exists():
            replaced.rename(target)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)
