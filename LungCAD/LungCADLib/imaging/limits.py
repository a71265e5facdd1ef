"""The largest image that is read."""

from collections.abc import Iterable
from math import prod

from LungCADLib.errors import InputError

# Nearly four times a scan of 2,000 slices of 1024 × 1024.
MAX_VOXELS = 8_000_000_000


def check_voxel_count(shape: Iterable[int], source: object) -> None:
    count = prod(int(size) for size in shape)
    if count > MAX_VOXELS:
        raise InputError(f"{source} claims {count:,} voxels, over the limit of {MAX_VOXELS:,}")
