"""Reading a DICOM attribute as it is written. Skipping pydicom's conversion halves the time."""

from collections.abc import Sequence
from functools import lru_cache
from math import isfinite
from typing import Any

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

_tag = lru_cache(maxsize=None)(Tag)


def text(dataset: Dataset, keyword: str) -> str:
    """An ASCII attribute, with backslashes between its values. Empty if it is missing."""
    element = dataset.get_item(_tag(keyword))
    value: Any = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def label(dataset: Dataset, keyword: str) -> str:
    """A free text, decoded by the file's character set, without unprintable characters."""
    return "".join(filter(str.isprintable, str(dataset.get(keyword) or ""))).strip()


def decimals(dataset: Dataset, keyword: str) -> list[float]:
    """An attribute's numbers. Some programs write them with their locale's decimal comma."""
    written = text(dataset, keyword)
    try:
        values = [float(part.replace(",", ".")) for part in written.split("\\") if written]
    except ValueError:
        raise ValueError(f"{keyword} is {written[:60]}") from None
    if not all(map(isfinite, values)):
        raise ValueError(f"{keyword} is not finite")
    return values


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...]:
    """An attribute that should hold `count` numbers, or nothing if it does not."""
    try:
        values = decimals(dataset, keyword)
    except ValueError:
        if count > 1 and "," in text(dataset, keyword):
            raise
        return ()
    return tuple(values) if len(values) == count else ()


def integer(dataset: Dataset, keyword: str) -> int | None:
    return next(map(int, numbers(dataset, keyword, 1)), None)


def unsigned(dataset: Dataset, keyword: str, default: int | None = None) -> int:
    """An attribute's 16 bits, as in Rows. Without a default, it must be there."""
    element = dataset.get_item(_tag(keyword))
    if isinstance(element, RawDataElement) and element.value and len(element.value) == 2:
        return int.from_bytes(element.value, "little" if element.is_little_endian else "big")
    value: Any = None if element is None else dataset[element.tag].value
    return default if value is None and default is not None else int(value) & 0xFFFF


def items(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    """The items of a sequence, which are none if it is missing."""
    element = dataset.get(_tag(keyword))
    return (element and element.value) or ()
