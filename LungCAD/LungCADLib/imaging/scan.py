"""A CT as it was read, with what is known of its source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.patients import PatientKeys

# What is measured of an outline reaches no further than this beyond it.
_CLEAR_OF_GAP_MM = 10.0


@dataclass(frozen=True)
class Technique:
    """How a series was acquired. What its headers do not say is empty or None.

    `contrast` is True if they record intravenous contrast, and False if they say that there was
    none. Most headers of unenhanced scans say nothing, but so do many anonymised enhanced ones.
    `ctdi_vol_mgy` is the volume CT dose index, averaged over the slices.
    """

    manufacturer: str = ""
    model: str = ""
    kernel: str = ""
    contrast: bool | None = None
    kvp: float | None = None
    ctdi_vol_mgy: float | None = None


@dataclass(frozen=True)
class DicomSeries:
    """The source of a scan read from DICOM. The tuples have one entry per slice of the volume.

    Where the files have no series UID, `uid` is one that was derived from their images.
    `patient_keys` tell patients apart, and are empty where the files name nobody.
    `frame_numbers` count from 1 within each file. Where `resampled` is set, the volume's slices
    are not the source's, and the tuples give the nearest source image.
    """

    uid: str
    number: int | None
    description: str
    study_date: date | None
    files: tuple[SourceFile, ...]
    image_numbers: tuple[int, ...]
    frame_numbers: tuple[int, ...] = ()
    patient_keys: PatientKeys = field(default_factory=PatientKeys)
    resampled: bool = False
    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    technique: Technique = Technique()

    @property
    def patient_key(self) -> str:
        return self.patient_keys.written


@dataclass(frozen=True)
class Scan:
    """A CT in HU on its source's own grid. `name` is the series UID or the file's stem.

    Only DICOM records `slice_thickness_mm`; other formats give the slice spacing. So it is for
    display: a finding that rested on it would depend on the format.

    A series with missing slices, if it is read all the same, is interpolated across its gaps.
    `slabs` then holds the stretches between them, as they were scanned.
    """

    volume: Volume
    name: str
    slice_thickness_mm: float
    series: DicomSeries | None = None
    warnings: tuple[str, ...] = ()
    slabs: tuple[Volume, ...] = ()

    def volume_around(self, masks: Sequence[Mask]) -> Volume:
        """The voxels on which to measure `masks`. Refused if slices near them are missing."""
        if not self.slabs:
            return self.volume
        corners = np.concatenate([mask.trimmed().grid.corners_lps_mm() for mask in masks])
        for slab in self.slabs:
            levels = slab.grid.to_index(corners)[:, 0] + 0.5
            clear = _CLEAR_OF_GAP_MM / slab.grid.spacing_mm[0]
            outer = self.volume.grid.to_index(slab.grid.corners_lps_mm())[:, 0]
            # The scan's own two ends are no gaps.
            low = clear if outer.min() > 0 else -1
            high = slab.grid.shape[0] - (
                clear if outer.max() < self.volume.grid.shape[0] - 1 else -1
            )
            if low <= levels.min() and levels.max() <= high:
                return slab
        raise InputError(
            f"The series has missing slices within {_CLEAR_OF_GAP_MM:g} mm of the outline. "
            "Export the whole series again."
        )
