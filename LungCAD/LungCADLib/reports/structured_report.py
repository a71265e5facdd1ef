"""The findings as a DICOM measurement report (TID 1500), which points at the segments."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import DT

from LungCADLib import __version__
from LungCADLib.findings.measures import Point
from LungCADLib.findings.terminology import KINDS, LOBES, LUNG, SIDES
from LungCADLib.findings.types import Findings, Nodule
from LungCADLib.reports import wording
from LungCADLib.reports.dicom_sources import SourceImages, dicom_text

PRODUCT = "LungCAD"
_MM, _MM3 = Code("mm", "UCUM", "millimeter"), Code("mm3", "UCUM", "cubic millimeter")
_HU, _NO_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit"), Code("1", "UCUM", "no units")
_LONG, _SHORT = Code("103339001", "SCT", "Long axis"), Code("103340004", "SCT", "Short axis")
_SCHEME = "99LUNGCAD"
# The numbers that a nodule may lack: each one's name, its field and its unit.
_OPTIONAL = (
    ("Brock risk", "brock", _NO_UNIT),
    ("Doubling time", "doubling_days", Code("d", "UCUM", "day")),
)


def structured_report(
    seg: hd.seg.Segmentation, sources: SourceImages, findings: Findings, series: dict[str, Any]
) -> Dataset:
    """The report on the segments of `seg`. `series` has the attributes of its new series."""
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=generate_uid(entropy_srcs=[PRODUCT, __version__]), name=PRODUCT
    )
    observer = hd.sr.ObserverContext(hd.sr.CodedConcept("121007", "DCM", "Device"), device)
    # Slicer fills its table by position, so every group must have the same measurements.
    common = {
        field
        for _, field, _ in _OPTIONAL
        if all(getattr(nodule, field) is not None for nodule in findings.nodules)
    }
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(observer_device_context=observer),
        procedure_reported=Code("25045-6", "LN", "CT unspecified body region"),
        imaging_measurements=[
            _group(seg, number, nodule, findings, sources, common)
            for number, nodule in enumerate(findings.nodules, 1)
        ],
        title=Code("126000", "DCM", "Imaging Measurement Report"),
    )[0]
    # highdicom would copy and search every group, which takes longer than making them.
    measurements = content.ContentSequence[-1]
    groups, measurements.ContentSequence = measurements.ContentSequence, hd.sr.ContentSequence()
    content.ContentSequence.append(_exam_evaluations(findings))
    signed = findings.signed
    report = hd.sr.Comprehensive3DSR(
        evidence=[*sources.datasets, seg],
        content=content,
        is_complete=not findings.is_provisional,
        is_final=bool(signed),
        is_verified=bool(signed),
        verifying_observer_name=_person_name(signed.name) if signed else None,
        verifying_organization=dicom_text(signed and signed.organization, 64) or "Not given",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(_SCHEME, name=PRODUCT)],
        **series,
    )
    measurements.ContentSequence = groups
    if signed:
        report.VerifyingObserverSequence[0].VerificationDateTime = DT(signed.at)
    return report


def as_code(entry: str) -> Code:
    """One of the codes in `findings.terminology`, as pydicom takes it."""
    scheme, value, meaning = entry.split("^")
    return Code(value, scheme, meaning)


def _person_name(name: str) -> str:
    """A typed name as a DICOM person name. Without "^" in it, all of it is the family name."""
    text = dicom_text(name.replace("=", " "), 63)
    return text if 0 < text.count("^") < 5 else f"{text.replace('^', ' ')}^"


def _exam_evaluations(findings: Findings) -> hd.sr.ContainerContentItem:
    container = hd.sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    texts = [("Conclusion", wording.verdict(findings))]
    texts += [("Assumption", text) for text in findings.assumptions]
    texts += [("Note", text) for text in findings.notes]
    texts += [("Warning", text) for text in (*findings.warnings, wording.NOTICE)]
    container.ContentSequence = hd.sr.ContentSequence([_text(*pair) for pair in texts])
    return container


def _group(
    seg: hd.seg.Segmentation,
    number: int,
    nodule: Nodule,
    findings: Findings,
    sources: SourceImages,
    common: set[str],
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    segment = seg.SegmentSequence[number - 1]
    words = {
        "Density": nodule.density,
        "Review": "doubtful" if nodule.doubtful else nodule.decision.state,
        "Change": nodule.change,
        "Provisional Lung-RADS" if findings.is_provisional else "Lung-RADS": nodule.lung_rads,
    }
    series = hd.sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    site = as_code(LOBES[nodule.lobe] if nodule.lobe else LUNG)
    measurements = _measurements(nodule)
    texts = [_text("Description", wording.nodule_line(nodule))]
    for name, field, unit in _OPTIONAL:
        if field in common:
            measurements.append(hd.sr.Measurement(_own(name), getattr(nodule, field), unit))
        elif (value := getattr(nodule, field)) is not None:
            texts.append(_text(name, f"{value:g}"))
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series
        ),
        finding_type=as_code(KINDS[nodule.kind]),
        finding_sites=[
            hd.sr.FindingSite(site, as_code(SIDES[nodule.side]) if nodule.side else None)
        ],
        measurements=measurements,
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(_own(name), _own(value))
            for name, value in words.items()
            if value
        ],
    )
    # This extends TID 1411. Its own way, a further group for the lines, breaks Slicer's import.
    axes = _axis_ends(nodule)
    for item in group[0].ContentSequence:
        if ends := axes.get(item.name.value):
            item.ContentSequence = hd.sr.ContentSequence([_line(ends, sources)])
    group[0].ContentSequence.extend(texts)
    return group


def _measurements(nodule: Nodule) -> list[hd.sr.Measurement]:
    """The numbers that every nodule has, with the size that the text and the page give."""
    size = nodule.size
    numbers = [
        (Code("118565006", "SCT", "Volume"), nodule.volume_mm3, _MM3),
        (_LONG, size.long_mm, _MM),
        (_SHORT, size.short_mm, _MM),
        (Code("81827009", "SCT", "Diameter"), size.mean_mm, _MM),
        (_own("Solid part"), size.solid_mm, _MM),
        (Code("112031", "DCM", "Attenuation Coefficient"), nodule.mean_hu, _HU),
        (_own("Confidence"), nodule.confidence, _NO_UNIT),
        (_own("Suspicion score"), nodule.suspicion, _NO_UNIT),
    ]
    return [hd.sr.Measurement(name, float(value), unit) for name, value, unit in numbers]


def _axis_ends(nodule: Nodule) -> dict[str, Sequence[Point] | None]:
    """The ends of each axis, by its code. One that was typed in has none."""
    size, said, drawn = nodule.size, nodule.decision, nodule.calipers
    long_ends = drawn.long_ends_lps_mm if size.long_mm == drawn.long_mm else None
    short_ends = drawn.short_ends_lps_mm if size.short_mm == drawn.short_mm else None
    return {
        _LONG.value: said.long_ends_lps_mm or long_ends,
        _SHORT.value: said.short_ends_lps_mm or short_ends,
    }


def _line(ends_lps_mm: Sequence[Point], sources: SourceImages) -> Any:
    """An axis on the image that holds it or, if it crosses images, in the frame of reference."""
    for at, plane in enumerate(sources.planes):
        index = plane.to_index(ends_lps_mm)
        if np.abs(index[:, 0]).max() < 0.25:
            multi_frame = len(sources.planes) > len(sources.datasets)
            image = sources.datasets[0 if multi_frame else at]
            source = hd.sr.SourceImageForRegion(
                image.SOPClassUID, image.SOPInstanceUID, [at + 1] if multi_frame else None
            )
            # DICOM counts from the first pixel's corner, with the column first.
            return hd.sr.CoordinatesForMeasurement("POLYLINE", index[:, :0:-1] + 0.5, source)
    frame_uid = sources.datasets[0].FrameOfReferenceUID
    return hd.sr.CoordinatesForMeasurement3D("POLYLINE", np.array(ends_lps_mm), frame_uid)


def _text(name: str, text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(_own(name), text, "CONTAINS")


def _own(meaning: str) -> Code:
    """A code of LungCAD's own scheme, for what the standard's schemes lack."""
    return Code(meaning.upper().replace(" ", "_")[:16], _SCHEME, meaning)
