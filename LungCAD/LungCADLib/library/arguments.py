"""Taking the library's arguments in, and giving its warnings out."""

import os
import warnings
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume

# A scan or a mask: a file, a SimpleITK image, or a mask that the library gave.
Image: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume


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
    warnings.warn(message, stacklevel=2)
