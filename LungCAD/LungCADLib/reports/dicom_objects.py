"""Writing a result's DICOM objects: the outlines (SEG), the measurements (SR) and the PDF."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.uid import EncapsulatedPDFStorage
from scipy.spatial import distance

from LungCADLib import __version__
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.dicom.headers import quiet_pydicom
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.content import Report, build_report
from LungCADLib.reports.dicom_files import PDF_OBJECT_FILE, SEG_FILE, SR_FILE
from LungCADLib.reports.dicom_items import code, item, reference
from LungCADLib.reports.dicom_segmentation import segmentation
from LungCADLib.reports.dicom_sources import SourceImages, source_images
from LungCADLib.reports.dicom_versions import next_version
from LungCADLib.reports.measurement_report import measurement_report
from LungCADLib.reports.text import as_text
from LungCADLib.reports.wording import NOTICE


def write_objects(
    folder: Path,
    scan: Scan,
    analysis: Analysis,
    earlier: Path | None = None,
    pdf: bytes | None = None,
) -> None:
    """Write the objects of a scan that was read from DICOM.

    There is a SEG if a nodule is reported, and a PDF object if `pdf` is given. `earlier` is the
    result folder that this one will replace.
    """
    findings, report = analysis.findings, build_report(analysis.findings, scan)
    masks = [analysis.masks[nodule.id] for nodule in report.nodules]
    with quiet_pydicom():
        sources = _images_under(scan, masks)
        version = next_version(_content(report, masks, sources), findings, earlier)
        objects = {}
        if report.nodules:
            nodules = sorted(report.nodules, key=lambda nodule: int(nodule.id[1:]))
            seg = segmentation(nodules, analysis.masks, findings, sources)
            seg.ContentDescription = NOTICE
            objects[SEG_FILE] = version.label(seg, "nodules")
        sr = measurement_report(report, sources, objects.get(SEG_FILE))
        objects[SR_FILE] = version.label(sr, "measurements")
        if pdf:
            objects[PDF_OBJECT_FILE] = version.label(_document(pdf, sr), "report")
        for name, dataset in objects.items():
            sources.patient_and_study.add_to(dataset)
            dataset.save_as(folder / name, enforce_file_format=True)


def _images_under(scan: Scan, masks: Sequence[Mask]) -> SourceImages:
    """The CT's images that these outlines lie on. Without an outline, it is the first image."""
    assert scan.series is not None
    grid = scan.volume.grid
    boxes = [grid.box_around(mask.trimmed().grid.corners_lps_mm())[0] for mask in masks]
    levels = sorted({level for box in boxes for level in range(box.start, box.stop)}) or [0]
    sources = source_images(scan.series, levels, float(grid.spacing_mm[0]))
    first = grid.cropped((slice(levels[0], levels[0] + 1), *(slice(0, n) for n in grid.shape[1:])))
    # By their corners, since an image may run either way through its pixels.
    is_in_place = any(
        distance.cdist(first.corners_lps_mm(), plane.corners_lps_mm()).min(axis=1).max() < 1
        for plane in sources.planes
    )
    if not (is_in_place or scan.series.resampled):
        raise InputError("The CT has been moved from where its DICOM images lie")
    return sources


def _content(report: Report, masks: Sequence[Mask], sources: SourceImages) -> str:
    """A digest of all that the objects say, and of whom they say it."""
    facts = (
        __version__,
        report.findings.model_dump_json(exclude={"seconds", "weak_marks"}),
        as_text(report),
        sources.patient_and_study.fingerprint,
        [(image.SeriesInstanceUID, image.SOPInstanceUID) for image in sources.datasets],
    )
    digest = hashlib.sha256(ascii(facts).encode())
    for mask in masks:
        digest.update(mask.reoriented().trimmed().voxels.tobytes())
    return digest.hexdigest()


def _document(pdf: bytes, sr: Dataset) -> Dataset:
    return item(
        SOPClassUID=EncapsulatedPDFStorage,
        Modality="DOC",
        ConversionType="WSD",
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",
        DocumentTitle="Lung nodule report",
        ConceptNameCodeSequence=[code("LN^18748-4^Diagnostic imaging study")],
        VerificationFlag=sr.VerificationFlag,
        SourceInstanceSequence=[reference(sr)],
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + b"\0" * (len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
