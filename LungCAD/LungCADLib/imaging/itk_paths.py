"""Paths that ITK can open.

On Windows, ITK reports a file with a non-ASCII path as missing unless the interpreter was built
for UTF-8. Python copies such a file to or from a scratch folder with a plain name.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ITK_NEEDS_ASCII = os.name == "nt"


def itk_can_open(path: Path | str) -> bool:
    # A name in a legacy encoding holds surrogates, which are not printable and fail everywhere.
    return str(path).isascii() if ITK_NEEDS_ASCII else str(path).isprintable()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that ITK can open. The usual one has the user's name in its path."""
    parent = None if itk_can_open(tempfile.gettempdir()) else os.environ.get("PROGRAMDATA")
    with tempfile.TemporaryDirectory(prefix="lungcad-", dir=parent) as folder:
        yield Path(folder)
