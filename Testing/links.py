"""Symbolic links, which Windows lets only some users make, and Wine nobody."""

from contextlib import suppress

import pytest


def link(path, target):
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("symbolic links can't be made here")
