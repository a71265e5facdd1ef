"""A report's PDF as a DICOM object, which an archive files under the CT's study."""

from datetime import datetime
from pathlib import Path

from highdicom.sr import CodedConcept
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, generate_uid

from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import DicomSeries
from LungCADLib.reports.dicom_sources import source_images

_SERIES_NUMBER = 9003


def write_pdf_object(path: Path, pdf: bytes, series: DicomSeries, findings: Findings) -> None:
    """Write an Encapsulated PDF. The same findings get the same UIDs, so no archive keeps two."""
    sources = source_images(series, [0], findings.scan.slice_thickness_mm)
    content = findings.model_dump_json(exclude={"seconds"})
    made = findings.signed.at if findings.signed else datetime.now()
    document = Dataset()
    values: dict = {
        "SOPClassUID": EncapsulatedPDFStorage,
        "SOPInstanceUID": generate_uid(entropy_srcs=[series.uid, content, "PDF"]),
        "SeriesInstanceUID": generate_uid(entropy_srcs=[series.uid, content, "PDF series"]),
        "Modality": "DOC",
        "SeriesNumber": _SERIES_NUMBER,
        "SeriesDescription": "LungCAD report",
        "InstanceNumber": 1,
        "Manufacturer": "LungCAD",
        "ConversionType": "WSD",
        "ContentDate": made.strftime("%Y%m%d"),
        "ContentTime": made.strftime("%H%M%S"),
        "AcquisitionDateTime": "",
        "BurnedInAnnotation": "YES",
        "DocumentTitle": "Lung nodule report",
        "ConceptNameCodeSequence": [CodedConcept("18748-4", "LN", "Diagnostic imaging study")],
        "VerificationFlag": "VERIFIED" if findings.signed else "UNVERIFIED",
        "MIMETypeOfEncapsulatedDocument": "application/pdf",
        "EncapsulatedDocument": pdf + b"\0" * (len(pdf) % 2),
        "EncapsulatedDocumentLength": len(pdf),
    }
    document.update(values)
    sources.patient_and_study.add_to(document)
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    document.save_as(path, enforce_file_format=True)
