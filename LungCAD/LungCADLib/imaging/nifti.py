"""What a NIfTI header says of where the voxels lie.

It may say so twice, in a qform and an sform. Where the two differ, ITK silently takes the qform,
though most programs write and obey the sform. It also refuses an sform a hair from square.
"""

from __future__ import annotations

import gzip
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError

if TYPE_CHECKING:
    from nibabel import Nifti1Header

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and microns, in the low bits of `xyzt_units`.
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
    fields: Nifti1Header

    @classmethod
    def read(cls, path: Path) -> Self:
        from nibabel import Nifti1Header, Nifti2Header  # Other formats are spared this import.

        with open_nifti(path) as stream:
            data = stream.read(Nifti2Header.sizeof_hdr)
        if Nifti2Header.may_contain_header(data):
            raise InputError(f"{path} is NIfTI-2, which is not read. Save it as NIfTI-1 or NRRD")
        if len(data) >= Nifti1Header.sizeof_hdr:
            # nibabel's check would mend the very faults that are to be judged here.
            fields = Nifti1Header(data[: Nifti1Header.sizeof_hdr], check=False)
            if fields["sizeof_hdr"] == Nifti1Header.sizeof_hdr:
                return cls(path, fields)
        raise InputError(f"{path} is truncated, damaged or not an image")

    @property
    def is_skewed(self) -> bool:
        """Whether the sform's axes are far enough from square that ITK may refuse them."""
        if (sform := self._sform()) is None:
            return False
        axes = sform[:, :3] / _spacing_mm(sform)
        return bool(np.abs(axes.T @ axes - np.eye(3)).max() > 1e-5)

    def copy_without_sform(self, target: Path) -> None:
        fields = self.fields.copy()
        fields["sform_code"] = 0
        with open_nifti(self.path) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            copy.write(fields.binaryblock)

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
        stated_mm = self.fields["pixdim"][1:4] * self._mm_per_unit
        same_size = np.allclose(_spacing_mm(sform), np.abs(stated_mm), rtol=0.01)
        if qform is None:
            if not same_size and not np.allclose(stated_mm, 1):
                warn("The NIfTI file's sform and pixdim disagree on the size; the sform was used.")
            return sform
        if _distance_mm(qform, sform, size) <= 0.5 * _spacing_mm(sform).min():
            return sform
        # An sform that leads to an atlas, or that was left at 1 mm, does not give the true size.
        is_bare = not same_size and np.allclose(_spacing_mm(sform), 1)
        use_qform = is_bare or self.fields["sform_code"] >= _FIRST_TEMPLATE_CODE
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
        return _MM_PER_UNIT.get(int(self.fields["xyzt_units"]) & 7, 1.0)

    def _sform(self) -> np.ndarray | None:
        return self._in_lps_mm(self.fields.get_sform()[:3], int(self.fields["sform_code"]))

    def _qform(self) -> np.ndarray | None:
        from nibabel.spatialimages import HeaderDataError

        fields = self.fields.copy()
        # The standard reads a handedness of 0 as 1, and nibabel refuses it.
        fields["pixdim"][0] = -1 if fields["pixdim"][0] < 0 else 1
        try:
            return self._in_lps_mm(fields.get_qform()[:3], int(fields["qform_code"]))
        except (HeaderDataError, ValueError):  # A negative size, or no rotation.
            return None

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
