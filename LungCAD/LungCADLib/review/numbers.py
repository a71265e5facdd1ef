"""A number as a reader types it into a field."""

import re

from LungCADLib.errors import InputError


def typed_number(text: str, unit: str) -> float | None:
    """The number in "12.5", "12,5" or "12.5 mm", or None if nothing was typed."""
    if not text.strip():
        return None
    number = re.fullmatch(rf"(\d+(?:[.,]\d{{0,2}})?) *(?:{unit})?", text.strip(), re.IGNORECASE)
    if number is None:
        raise InputError(f"'{text.strip()}' is not a number of {unit}")
    return float(number[1].replace(",", "."))
