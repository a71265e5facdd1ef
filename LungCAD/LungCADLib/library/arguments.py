"""Taking the library's arguments in, and naming them in its errors and warnings."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from LungCADLib.errors import InputError, NeedsOptionError
from LungCADLib.geometry.volume import Volume

# A scan or a mask: a file, a SimpleITK image, or a mask that the library gave.
Image: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume

_OPTION = re.compile(r"(?<![^ (])--([a-z]+(?:-[a-z]+)*)")


def file_or_image(value: Image, argument: str) -> Path | sitk.Image:
    if isinstance(value, sitk.Image):
        return value
    if isinstance(value, Volume):
        return value.to_sitk()
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    hint = ". An array has no place in the patient; give it one with lungcad.from_array"
    raise InputError(
        f"`{argument}` must be a path or a SimpleITK image, not {type(value).__name__}"
        + hint * hasattr(value, "shape")
    )


def warn(message: str) -> None:
    warnings.warn(_with_arguments(message), stacklevel=2)


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Where an error's remedy is an option such as --interval-days, name the argument instead."""
    try:
        yield
    except InputError as error:
        error.args = (_with_arguments(error.args[0]),)
        if isinstance(error, NeedsOptionError):
            error.remedy = _with_arguments(error.remedy)
        raise


def _with_arguments(message: str) -> str:
    return _OPTION.sub(lambda option: f"`{option[1].replace('-', '_')}`", message)
