"""What a NIfTI header says of where the voxels lie.

It may say so twice, in a qform and an sform. Where the two differ, ITK silently takes the qform,
though most programs write and obey the sform. It also refuses an sform a hair from square.
"""

import gzip
import shutil
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError

_HEADER_BYTES, _NIFTI_2_HEADER_BYTES = 348, 540
# Offsets in the header, from nifti1.h.
_PIXDIM, _UNITS, _CODES, _QUATERNION, _SROW = 76, 123, 252, 256, 280
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_FIRST_TEMPLATE_CODE = 3
_RAS_TO_LPS = np.array([[-1.0], [-1.0], [1.0]])


class TransformConflict(str):
    """The warning that a file has two places, so a mask may have been drawn on the other one."""


def open_nifti(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open the file unpacked, whatever its name says."""
    return gzip.open(path) if is_packed(path) else path.open("rb")


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@dataclass(frozen=True)
class NiftiHeader:
    """A NIfTI-1 header. Each transform is a 3 × 4 matrix from (column, row, slice) to LPS mm."""

    path: Path
    data: bytes
    byte_order: str

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_nifti(path) as stream:
            data = stream.read(_HEADER_BYTES)
        for byte_order in "<>" if len(data) == _HEADER_BYTES else "":
            (length,) = struct.unpack_from(f"{byte_order}i", data)
            if length == _HEADER_BYTES:
                return cls(path, data, byte_order)
            if length == _NIFTI_2_HEADER_BYTES:
                raise InputError(
                    f"{path} is NIfTI-2, which is not read. Save it as NIfTI-1 or NRRD"
                )
        raise InputError(f"{path} is truncated, damaged or not an image")

    @property
    def is_skewed(self) -> bool:
        """Whether the sform's axes are far enough from square that ITK may refuse them."""
        if (sform := self._sform()) is None:
            return False
        axes = sform[:, :3] / _spacing_mm(sform)
        return bool(np.abs(axes.T @ axes - np.eye(3)).max() > 1e-5)

    def copy_without_sform(self, target: Path) -> None:
        with open_nifti(self.path) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(_CODES + 2)
            copy.write(bytes(2))

    def place(self, image: sitk.Image, warn: Callable[[str], None]) -> None:
        """Give the image that ITK read from this file the transform that is to be believed."""
        transform, size = self._believed(image.GetSize(), warn), image.GetDimension()
        if transform is None or size < 3:
            return
        direction = np.reshape(image.GetDirection(), (size, size))
        spacing_mm, origin_mm = np.array(image.GetSpacing()), np.array(image.GetOrigin())
        read = np.c_[direction[:3, :3] * spacing_mm[:3], origin_mm[:3]]
        if _distance_mm(transform, read, image.GetSize()) > 0.01:
            spacing_mm[:3], origin_mm[:3] = _spacing_mm(transform), transform[:, 3]
            direction[:3, :3] = transform[:, :3] / spacing_mm[:3]
            image.SetSpacing(spacing_mm.tolist())
            image.SetOrigin(origin_mm.tolist())
            image.SetDirection(direction.ravel().tolist())

    def _believed(self, size: tuple[int, ...], warn: Callable[[str], None]) -> np.ndarray | None:
        qform, sform = self._qform(), self._sform()
        if sform is None:
            if qform is None:
                warn(
                    "The NIfTI file has neither a qform nor an sform, so left and right, and "
                    "front and back, are a guess."
                )
            return qform
        stated_mm = self._floats(_PIXDIM, 4)[1:] * self._mm_per_unit
        same_size = np.allclose(_spacing_mm(sform), np.abs(stated_mm), rtol=0.01)
        if qform is None:
            if not same_size and not np.allclose(stated_mm, 1):
                warn("The NIfTI file's sform and pixdim disagree on the size; the sform was used.")
            return sform
        if _distance_mm(qform, sform, size) <= 0.5 * _spacing_mm(sform).min():
            return sform
        # An sform that leads to an atlas, or that was left at 1 mm, does not give the true size.
        is_bare = not same_size and np.allclose(_spacing_mm(sform), 1)
        use_qform = is_bare or self._codes()[1] >= _FIRST_TEMPLATE_CODE
        mirrored = np.linalg.det(qform[:, :3]) * np.linalg.det(sform[:, :3]) < 0
        subject = "left and right" if mirrored else "the position" if same_size else "the size"
        message = (
            f"The NIfTI file's qform and sform disagree on {subject}; the "
            f"{'qform' if use_qform else 'sform'} was used. Check that against the original scan."
        )
        warn(TransformConflict(message))
        return qform if use_qform else sform

    @property
    def _mm_per_unit(self) -> float:
        return _MM_PER_UNIT.get(self.data[_UNITS] & 7, 1.0)

    def _codes(self) -> tuple[int, ...]:
        return struct.unpack_from(f"{self.byte_order}2h", self.data, _CODES)

    def _floats(self, offset: int, count: int) -> np.ndarray:
        return np.array(struct.unpack_from(f"{self.byte_order}{count}f", self.data, offset))

    def _sform(self) -> np.ndarray | None:
        return self._in_lps_mm(self._floats(_SROW, 12).reshape(3, 4), self._codes()[1])

    def _qform(self) -> np.ndarray | None:
        vector, offset = self._floats(_QUATERNION, 6).reshape(2, 3)
        handedness, *spacing = self._floats(_PIXDIM, 4)
        # Near half a turn, rounding would tilt the axes; NIfTI's own library cuts off here too.
        rest = 1 - vector @ vector
        scalar = np.sqrt(rest) if rest > 1e-7 else 0.0
        cross = np.cross(np.eye(3), vector)
        rotation = np.eye(3) + 2 * (scalar * cross + cross @ cross)
        steps = rotation * spacing * [1, 1, -1 if handedness < 0 else 1]
        return self._in_lps_mm(np.c_[steps, offset], self._codes()[0])

    def _in_lps_mm(self, matrix: np.ndarray, code: int) -> np.ndarray | None:
        """None for a transform that is switched off, or that holds zeros or NaN."""
        if code <= 0 or not np.isfinite(matrix).all():
            return None
        if abs(np.linalg.det(matrix[:, :3])) <= 0.1 * _spacing_mm(matrix).prod():
            return None
        return matrix * _RAS_TO_LPS * self._mm_per_unit


def _spacing_mm(transform: np.ndarray) -> np.ndarray:
    return np.linalg.norm(transform[:, :3], axis=0)


def _distance_mm(first: np.ndarray, second: np.ndarray, size: tuple[int, ...]) -> float:
    """At most how far two transforms put a voxel apart."""
    return float((np.abs(first - second) @ [*(*size, 1)[:3], 1]).max())
