"""The CT images that our DICOM objects refer to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, generate_uid

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.dicom.attributes import numbers, text
from LungCADLib.imaging.dicom.headers import Slice, read_header, read_source_datasets
from LungCADLib.imaging.dicom.series import plane_of
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile
from LungCADLib.imaging.scan import DicomSeries
from LungCADLib.reports.dicom_identity import PatientAndStudy
from LungCADLib.reports.dicom_items import item, reference


@dataclass(frozen=True)
class SourceImages:
    """Some images of a CT, with the UIDs of each in `datasets`.

    `planes` has a grid for each slice in them. For each plane, `frames` has its dataset and, if
    that is a multi-frame image, its frame number. `first` tells how the slices were acquired.
    """

    datasets: list[Dataset]
    planes: list[Grid]
    frames: list[tuple[Dataset, int | None]]
    first: Slice
    patient_and_study: PatientAndStudy

    def reference(self, at: int) -> Dataset:
        """An item that points at the image or frame of `planes[at]`."""
        image, number = self.frames[at]
        return reference(image, ReferencedFrameNumber=number) if number else reference(image)


def source_images(series: DicomSeries, levels: Sequence[int], spacing_mm: float) -> SourceImages:
    """The images that hold these slices of the scan."""
    files = list(dict.fromkeys(series.files[level] for level in levels))
    first, headers = _slices(files[0])[0], read_source_datasets(files)
    shared = {
        keyword: _uid(text(headers[0], keyword), series.uid, keyword)
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    }
    plane = plane_of(first)
    plane = replace(plane, spacing_mm=np.array([spacing_mm, *plane.spacing_mm[1:]]))
    datasets, planes, frames = [], [], []
    for file, header in zip(files, headers, strict=True):
        if "PerFrameFunctionalGroupsSequence" in header:
            positions = [frame.position_lps_mm for frame in _slices(file)]
        else:
            positions = [numbers(header, "ImagePositionPatient", 3)]
        uid = text(header, "SOPInstanceUID") or header.file_meta.get("MediaStorageSOPInstanceUID")
        kind = text(header, "SOPClassUID")
        if not kind.startswith(f"{CTImageStorage}."):
            kind = EnhancedCTImageStorage if len(positions) > 1 else CTImageStorage
        uid = _uid(uid, series.uid, str(positions[0]))
        datasets.append(item(SOPClassUID=kind, SOPInstanceUID=uid, **shared))
        for number, position in enumerate(positions, 1):
            planes.append(replace(plane, origin_lps_mm=np.array(position)))
            frames.append((datasets[-1], number if len(positions) > 1 else None))
    identity = PatientAndStudy(headers[0], shared["StudyInstanceUID"])
    return SourceImages(datasets, planes, frames, first, identity)


def _slices(file: SourceFile) -> tuple[Slice, ...]:
    with FileOpener() as opener:
        header = read_header(file, opener)
    if not (header and header.slices):
        raise InputError("The CT's DICOM files can no longer be read")
    return header.slices


def _uid(value: object, *seed: str) -> str:
    """The UID, even if faulty, as archives go by it. A missing one is derived from `seed`."""
    return str(value or generate_uid(entropy_srcs=list(seed)))
