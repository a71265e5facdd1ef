"""Checks that an image file holds the voxels its header claims.

ITK reads these without a word: a truncated NIfTI file, NaN in one (as 0, which is soft tissue),
and a compressed NRRD or MetaImage file that fails its checksum.
"""

from __future__ import annotations

import os
import re
import zlib
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Self

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.imaging.nifti import NiftiHeader, is_packed, open_nifti

_CHUNK_BYTES = 1 << 20
_MAX_DEFLATE_RATIO = 1032
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}

# A NRRD header ends at an empty line, and a MetaImage one with the name of its data file.
_NRRD_HEADER = re.compile(rb"NRRD.*?(\n\r?\n|\Z)", re.DOTALL)
_META_HEADER = re.compile(rb".*?^ElementDataFile[^\n]*\n?", re.DOTALL | re.MULTILINE)
# ITK crashes on a number of dimensions that is negative or missing.
_META_DIMENSIONS = re.compile(rb"^\s*NDims\s*[=:]\s*[1-9]\s*$", re.MULTILINE)
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *([^\r\n]*)", re.MULTILINE)
_SPACING = re.compile(rb"^\s*(space directions|spacings|ElementSpacing|ElementSize)", re.M | re.I)
_NRRD_SIZES = re.compile(rb"^sizes: ([\d \t]{1,200})\r?$", re.MULTILINE)
_COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *[Tt1])", re.MULTILINE)


@dataclass(frozen=True)
class TextHeader:
    """The header of a NRRD or MetaImage file. `data_path` is None for a file per slice."""

    path: Path
    text: bytes
    data_path: Path | None

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            start = file.read(_CHUNK_BYTES)
        header = _NRRD_HEADER.match(start) or _META_HEADER.match(start)
        if not header or not (start.startswith(b"NRRD") or _META_DIMENSIONS.search(header[0])):
            raise InputError(f"{path} is truncated, damaged or not an image")
        field = _DATA_FILE.search(header[0])
        name = field[1].decode(errors="surrogateescape").strip() if field else "LOCAL"
        if name.upper() == "LOCAL":
            return cls(path, header[0], path)
        if (path.parent / name).is_file():
            return cls(path, header[0], path.parent / name)
        if name.startswith("LIST") or "%" in name:
            return cls(path, header[0], None)
        raise InputError(f"{path} keeps its voxels in {name}, which is missing")

    @property
    def has_spacing(self) -> bool:
        return bool(_SPACING.search(self.text))

    @property
    def nrrd_sizes(self) -> tuple[int, ...]:
        """The length of each axis, or nothing where only ITK can tell."""
        field = _NRRD_SIZES.search(self.text) if self.text.startswith(b"NRRD") else None
        return tuple(map(int, field[1].split())) if field else ()

    def with_data_file(self, name: str) -> bytes:
        return _DATA_FILE.sub(
            lambda field: field[0].removesuffix(field[1]) + name.encode(), self.text
        )

    def check_size(self, shape: tuple[int, ...]) -> None:
        """Refuse a file far too short before memory is set aside for it. ITK finds the rest."""
        ratio = _MAX_DEFLATE_RATIO if _COMPRESSED.search(self.text) else 1
        if self.data_path and self.data_path.stat().st_size * ratio < prod(shape):
            raise _truncated(self.data_path)

    def check_checksum(self, voxels: np.ndarray) -> None:
        if not self.data_path or not _COMPRESSED.search(self.text):
            return
        is_nrrd = self.text.startswith(b"NRRD")
        trailer = _last_bytes(self.data_path, 8)
        # The voxels in memory are nearly always the stream's bytes, which saves unpacking it again.
        if is_nrrd and zlib.crc32(voxels.data) == int.from_bytes(trailer[:4], "little"):
            return
        if not is_nrrd and zlib.adler32(voxels.data) == int.from_bytes(trailer[4:], "big"):
            return
        unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)  # Takes gzip and zlib streams.
        with self.data_path.open("rb") as file:
            file.seek(len(self.text) if self.data_path == self.path else 0)
            try:
                while not unpacker.eof and (chunk := file.read(1 << 16)):
                    unpacker.decompress(chunk)
            except zlib.error as error:
                raise _truncated(self.data_path) from error
        if not unpacker.eof:
            raise _truncated(self.data_path)


def check_nifti(nifti: NiftiHeader, shape: tuple[int, ...], header: sitk.ImageFileReader) -> None:
    """Refuse a NIfTI file that lacks voxels, or that holds NaN."""
    path, packed = nifti.path, is_packed(nifti.path)
    start = int(float(header.GetMetaData("vox_offset")))
    size = start + prod(shape) * int(header.GetMetaData("bitpix")) // 8
    float_type = _NIFTI_FLOATS.get(header.GetMetaData("datatype"))
    if not packed and path.stat().st_size < size:
        raise _truncated(path)
    # A whole gzip stream ends with its unpacked size.
    if not float_type and (
        not packed or _last_bytes(path, 4) == (size % 2**32).to_bytes(4, "little")
    ):
        return
    with open_nifti(path) as stream:
        stream.seek(start)
        while chunk := stream.read(_CHUNK_BYTES):
            if float_type:
                values = np.frombuffer(
                    chunk[: len(chunk) // 8 * 8], nifti.fields.endianness + float_type
                )
                if not np.isfinite(values).all():
                    raise InputError(f"{path} holds NaN or infinite values")
        if stream.tell() < size:
            raise _truncated(path)


def _last_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(-count, os.SEEK_END)
        return file.read()


def _truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged: it lacks voxels that its header claims")
