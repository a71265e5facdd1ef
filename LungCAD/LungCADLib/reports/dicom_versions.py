"""The versions of a result in a PACS: each has its own UIDs, and names the one that it replaces.

A PACS keeps whatever it is sent, and may ignore an object whose UID it knows. So the UIDs follow
from the content: the same result is never stored twice, and a changed one is never ignored.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from LungCADLib import __version__
from LungCADLib.errors import InputError
from LungCADLib.findings.timeline import derived_uid
from LungCADLib.findings.types import Findings
from LungCADLib.imaging.dicom.headers import reporting_damage
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.reports.dicom_files import SR_FILE, read_sent_note
from LungCADLib.reports.dicom_items import PRODUCT, item, reference

# The number of each series, by what its description calls it.
_SERIES = {"key images": 9000, "nodules": 9001, "measurements": 9002, "report": 9003}


@dataclass(frozen=True)
class Version:
    """One version of a result, known by its SR's UID. `status` is such as "not reviewed"."""

    report_uid: str
    status: str
    made: datetime
    predecessor: Dataset | None = None

    @classmethod
    def of_report(cls, report: Dataset, findings: Findings) -> Self:
        """The version that an SR belongs to. Those of LungCAD 0.2.0 do not state their status."""
        stated = report.SeriesDescription.partition("(")[2].removesuffix(")")
        made = datetime.strptime(report.ContentDate + report.ContentTime[:6], "%Y%m%d%H%M%S")
        return cls(report.SOPInstanceUID, stated or _status(findings), made, _predecessor(report))

    def label(self, dataset: Dataset, series: str, number: int = 1) -> Dataset:
        """Make a dataset the instance `number` of one of this version's series."""
        name = f"{self.report_uid} {series}"
        is_report = series == "measurements"
        dataset.update(
            item(
                SOPInstanceUID=self.report_uid if is_report else derived_uid(f"{name} {number}"),
                InstanceNumber=number,
                SeriesInstanceUID=derived_uid(name),
                SeriesNumber=_SERIES[series],
                SeriesDescription=f"{PRODUCT} {series} ({self.status})",
                ContentDate=self.made.strftime("%Y%m%d"),
                ContentTime=self.made.strftime("%H%M%S"),
                Manufacturer=PRODUCT,
                ManufacturerModelName=PRODUCT,
                DeviceSerialNumber="1",
                SoftwareVersions=__version__,
            )
        )
        if is_report and self.predecessor:
            dataset.PredecessorDocumentsSequence = [self.predecessor]
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return dataset


def next_version(content: str, findings: Findings, earlier: Path | None) -> Version:
    """The version that says `content`, and replaces the result in the folder `earlier`.

    Only a report that was signed or sent counts as a predecessor. A draft hands on its own.
    """
    predecessor, is_amended = None, False
    if earlier and (last := _earlier_report(earlier)):
        predecessor = _predecessor(last)
        if last.SOPInstanceUID == _report_uid(content, predecessor):
            return Version.of_report(last, findings)
        was_signed, note = last.VerificationFlag == "VERIFIED", read_sent_note(earlier)
        if was_signed or (note and note.report_uid == last.SOPInstanceUID):
            series = item(
                SeriesInstanceUID=last.SeriesInstanceUID, ReferencedSOPSequence=[reference(last)]
            )
            predecessor = item(
                StudyInstanceUID=last.StudyInstanceUID, ReferencedSeriesSequence=[series]
            )
            is_amended = was_signed or not findings.reviewed  # A first signature amends nothing.
    made = findings.signed.at if findings.signed else datetime.now()
    uid = _report_uid(content, predecessor)
    return Version(uid, _status(findings, is_amended), made, predecessor)


def read_object(path: Path) -> Dataset:
    """Read one of a result's DICOM files."""
    with reporting_damage(SourceFile(path)):
        dataset = pydicom.dcmread(path)
        # pydicom reads a file that was cut off without a word.
        last = dataset.get_item(max(dataset.keys()))
        is_cut = isinstance(last, RawDataElement) and len(last.value or b"") < last.length
        if is_cut or "SeriesInstanceUID" not in dataset:
            raise EOFError
        return dataset


def _earlier_report(folder: Path) -> Dataset | None:
    try:
        report = read_object(folder / SR_FILE)
    except InputError:
        return None
    return report if "VerificationFlag" in report else None


def _predecessor(report: Dataset) -> Dataset | None:
    return next(iter(report.get("PredecessorDocumentsSequence", ())), None)


def _report_uid(content: str, predecessor: Dataset | None) -> str:
    if predecessor:
        (series,) = predecessor.ReferencedSeriesSequence
        content += series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    return derived_uid(content)


def _status(findings: Findings, is_amended: bool = False) -> str:
    if findings.signed and findings.signed.version > 1:
        return f"signed, amended, version {findings.signed.version}"
    status = "signed" if findings.signed else "not signed" if findings.reviewed else "not reviewed"
    return f"{status}, amended" if is_amended else status
