"""Which one of the series found is to be read."""

from collections import Counter
from collections.abc import Sequence

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.series import Inventory, Series

_MAX_LISTED = 30


def choose_series(inventory: Inventory, wanted: str | None, source: object) -> Series:
    """The only plausible series, or the one named by its number or UID, with ":part" if split."""
    found = inventory.series
    if not found:
        raise InputError(
            inventory.strays[0] if inventory.strays else f"{source} holds no DICOM images"
        )
    matches = [one for one in found if wanted is None or wanted.strip() in one.names]
    if not matches:
        raise InputError(f"{source} has no series {wanted}. It holds:{_listing(found, found)}")
    readable = [one for one in matches if one.readable]
    if not readable:
        raise InputError(f"{source} holds no CT volume that can be read:{_listing(matches, found)}")
    plausible = [one for one in readable if one.passed_over is None] or readable
    if len(plausible) > 1:
        repeats = len({one.header.uid for one in plausible}) == 1
        cause = (
            f"one series with {len(plausible)} stacks of slices, such as contrast phases that "
            "repeat the same positions"
            if repeats
            else f"{len(plausible)} CT series"
        )
        raise InputError(
            f"{source} holds {cause}. Choose one with --series:{_listing(plausible, found)}"
        )
    return plausible[0]


def _listing(listed: Sequence[Series], found: Sequence[Series]) -> str:
    uses = Counter(name for one in found for name in one.names)
    lines = [
        f"\n  {one.short_key if uses[one.short_key] == 1 else one.key}  {one.describe()}"
        + (f": {one.passed_over}" if one.passed_over else "")
        for one in listed[:_MAX_LISTED]
    ]
    rest = len(listed) - len(lines)
    return "".join(lines) + (f"\n  and {rest} more" if rest else "")
