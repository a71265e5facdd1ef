"""Choosing the series to read among those that a folder holds."""

from collections import Counter
from collections.abc import Sequence

from LungCADLib.errors import InputError, Setting
from LungCADLib.imaging.dicom.series import Inventory, Series

_MAX_LISTED = 30


def choose_series(inventory: Inventory, wanted: str | None, source: object) -> Series:
    """Pick the only plausible series, or the one that `wanted` names by number or UID."""
    found = inventory.series
    if not found:
        raise InputError(
            inventory.strays[0] if inventory.strays else f"{source} holds no DICOM images"
        )
    matches = [series for series in found if wanted is None or wanted.strip() in series.names]
    if not matches:
        raise InputError(f"{source} has no series {wanted}. It holds:{_listing(found, found)}")
    readable = [series for series in matches if series.readable]
    if not readable:
        raise InputError(f"{source} holds no CT volume that can be read:{_listing(matches, found)}")
    plausible = [series for series in readable if series.passed_over is None] or readable
    if len(plausible) > 1:
        repeats = len({series.header.uid for series in plausible}) == 1
        cause = (
            f"one series with {len(plausible)} stacks of slices, such as contrast phases that "
            "repeat the same positions"
            if repeats
            else f"{len(plausible)} CT series"
        )
        raise InputError(
            f"{source} holds {cause}. Choose one with ",
            Setting("series"),
            f":{_listing(plausible, found)}",
        )
    return plausible[0]


def _listing(listed: Sequence[Series], found: Sequence[Series]) -> str:
    uses = Counter(name for series in found for name in series.names)
    lines = [
        f"\n  {series.short_key if uses[series.short_key] == 1 else series.key}"
        f"  {': '.join(filter(None, [series.describe(), series.passed_over]))}"
        for series in listed[:_MAX_LISTED]
    ]
    rest = len(listed) - len(lines)
    return "".join(lines) + (f"\n  and {rest} more" if rest else "")
