"""The report as a DICOM measurement report (TID 1500), which points at the nodules' segments."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import Comprehensive3DSRStorage

from LungCADLib import __version__
from LungCADLib.findings.doubt import UNSCORED
from LungCADLib.findings.measures import Point
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.terminology import KINDS, LOBES, LUNG, SIDES
from LungCADLib.findings.timeline import derived_uid
from LungCADLib.findings.types import SignOff
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.reports.content import Report
from LungCADLib.reports.dicom_items import PRODUCT, code, dicom_text, item, reference
from LungCADLib.reports.dicom_sources import SourceImages

_SCHEME = "99LUNGCAD"
_CONTEXT, _MODIFIER, _EVIDENCE = "HAS OBS CONTEXT", "HAS CONCEPT MOD", "INFERRED FROM"
_FINDING, _FINDING_SITE = "DCM^121071^Finding", "SCT^363698007^Finding Site"
_OBSERVER_TYPE, _SOURCE = "DCM^121005^Observer Type", "SCT^260753009^Source"
_GROUP = "DCM^125007^Measurement Group"
_SECTION_CODES = {
    "indication": "DCM^121109^Indications for Procedure",
    "technique": "DCM^121065^Procedure Description",
    "lung_findings": _FINDING,
    "comment": "DCM^121106^Comment",
    "impression": "DCM^121073^Impression",
}
_HU = "[hnsf'U]"
_UNIT_NAMES = {
    "mm": "millimeter",
    "mm3": "cubic millimeter",
    "mL": "milliliter",
    "d": "day",
    "%": "percent",
    "1": "no units",
    _HU: "Hounsfield unit",
}
# The numbers that a nodule may lack: each one's name, its field and its unit.
_OPTIONAL = (("Brock risk", "brock", "1"), ("Doubling time", "doubling_days", "d"))


def measurement_report(report: Report, sources: SourceImages, seg: Dataset | None) -> Dataset:
    """The SR's content, evidence and flags. The caller adds the patient, the series and the UIDs.

    `seg` has a segment for each of the report's nodules, and is None if there is no nodule.
    """
    signed, language = report.findings.signed, report.say.language
    groups = _nodule_groups(report, sources, seg) if seg else [_no_nodule_group(sources)]
    content = [
        _coded(
            "DCM^121049^Language of Content Item and Descendants",
            f"RFC5646^{language}^{language}",
            _MODIFIER,
        ),
        *_observers(signed),
        _coded("DCM^121058^Procedure reported", "LN^25045-6^CT unspecified body region", _MODIFIER),
        _container("DCM^126010^Imaging Measurements", groups),
        _container("UMLS^C0034375^Qualitative Evaluations", _statements(report)),
    ]
    document = _container("DCM^126000^Imaging Measurement Report", content, template="1500")
    del document.RelationshipType
    document.update(
        item(
            SOPClassUID=Comprehensive3DSRStorage,
            Modality="SR",
            CodingSchemeIdentificationSequence=[
                item(CodingSchemeDesignator=_SCHEME, CodingSchemeName=PRODUCT)
            ],
            ReferencedPerformedProcedureStepSequence=[],
            PerformedProcedureCodeSequence=[],
            CurrentRequestedProcedureEvidenceSequence=[_evidence(sources, seg)],
            CompletionFlag="PARTIAL" if report.findings.is_provisional else "COMPLETE",
            PreliminaryFlag="FINAL" if signed else "PRELIMINARY",
            VerificationFlag="VERIFIED" if signed else "UNVERIFIED",
        )
    )
    if signed:
        document.VerifyingObserverSequence = [
            item(
                VerifyingObserverName=_person_name(signed.name),
                VerifyingObserverIdentificationCodeSequence=[],
                VerifyingOrganization=dicom_text(signed.organization, 64) or "Not given",
                VerificationDateTime=f"{signed.at:%Y%m%d%H%M%S%z}",
            )
        ]
    return document


def _observers(signed: SignOff | None) -> Iterator[Dataset]:
    if signed:
        yield _coded(_OBSERVER_TYPE, "DCM^121006^Person", _CONTEXT)
        name = _person_name(signed.name)
        yield _node("PNAME", "DCM^121008^Person Observer Name", _CONTEXT, PersonName=name)
    yield _coded(_OBSERVER_TYPE, "DCM^121007^Device", _CONTEXT)
    uid = derived_uid(f"{PRODUCT} {__version__}")
    yield _node("UIDREF", "DCM^121012^Device Observer UID", _CONTEXT, UID=uid)
    yield _text("DCM^121013^Device Observer Name", PRODUCT, _CONTEXT)


def _person_name(name: str) -> str:
    """A typed name as a DICOM person name. Without "^" in it, all of it is the family name."""
    text = dicom_text(name.replace("=", " "), 63)
    return text if 0 < text.count("^") < 5 else f"{text.replace('^', ' ')}^"


def _evidence(sources: SourceImages, seg: Dataset | None) -> Dataset:
    series = [
        item(
            SeriesInstanceUID=objects[0].SeriesInstanceUID,
            ReferencedSOPSequence=[reference(dataset) for dataset in objects],
        )
        for objects in (sources.datasets, [seg] if seg else [])
        if objects
    ]
    study_uid = sources.datasets[0].StudyInstanceUID
    return item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)


def _statements(report: Report) -> Iterator[Dataset]:
    """The report's text by section, and then the other findings as codes and numbers."""
    yield _text(_own("Status"), report.status)
    for section in report.sections:
        name = _SECTION_CODES.get(section.key) or _own(section.key.replace("_", " ").capitalize())
        yield _text(name, "\r\n".join(section.lines))
    if due := report.findings.conclusion.due_date:
        yield _node("DATE", "DCM^111054^Recommended Follow-up Date", Date=f"{due:%Y%m%d}")
    # They are no measurement groups, as Slicer would put their numbers in the nodules' columns.
    yield from map(_other_finding, report.findings.reported_other_findings)
    if notice := report.say.text("notice"):
        yield _text(_own("Notice"), notice)


def _other_finding(other: OtherFinding) -> Dataset:
    details = [_coded(_FINDING_SITE, other.site_code, _MODIFIER)]
    if other.grade:
        details.append(_coded(_own("Grade"), _own(other.grade), _MODIFIER))
    for name, value, unit in other.measurements:
        # A code has 16 characters at most, and many of these names begin alike.
        concept = f"{_SCHEME}^M{crc32(name.encode()):08X}^{name}"
        details.append(_number(concept, value, unit, _EVIDENCE))
    finding = _coded(_FINDING, other.code)
    finding.ContentSequence = details
    return finding


def _nodule_groups(report: Report, sources: SourceImages, seg: Dataset) -> Iterator[Dataset]:
    """A volumetric measurement group (TID 1411) for each segment, in the segments' order."""
    nodules = {nodule.id: nodule for nodule in report.nodules}
    # Slicer fills its table by position, so every group must have the same measurements.
    common = {
        field
        for _, field, _ in _OPTIONAL
        if all(getattr(nodule, field) is not None for nodule in report.nodules)
    }
    if not (report.findings.signed or any(n.confidence == UNSCORED for n in report.nodules)):
        common.add("confidence")
    series_uid = sources.datasets[0].SeriesInstanceUID
    for segment in seg.SegmentSequence:
        nodule = nodules[segment.TrackingID]
        outline = reference(seg, ReferencedSegmentNumber=segment.SegmentNumber)
        content = [
            *_tracking(segment.TrackingID, segment.TrackingUID),
            _coded(_FINDING, KINDS[nodule.kind]),
            _node("IMAGE", "DCM^121191^Referenced Segment", ReferencedSOPSequence=[outline]),
            _node("UIDREF", "DCM^121232^Source Series for Segmentation", UID=series_uid),
            _site(nodule),
            *_measurements(nodule, sources, common),
            *_evaluations(nodule, report),
        ]
        yield _container(_GROUP, content, template="1411")


def _no_nodule_group(sources: SourceImages) -> Dataset:
    """A count of zero, since Slicer fails to load a report that has no measurement group."""
    content = [
        *_tracking("Lungs", derived_uid(f"{sources.datasets[0].SeriesInstanceUID} lungs")),
        _coded(_FINDING_SITE, LUNG, _MODIFIER),
        _number(_own("Nodules reported"), 0, "1"),
    ]
    return _container(_GROUP, content, template="1501")


def _tracking(id: str, uid: str) -> Iterator[Dataset]:
    yield _text("DCM^112039^Tracking Identifier", id, _CONTEXT)
    yield _node("UIDREF", "DCM^112040^Tracking Unique Identifier", _CONTEXT, UID=uid)


def _site(nodule: Nodule) -> Dataset:
    site = _coded(_FINDING_SITE, LOBES[nodule.lobe] if nodule.lobe else LUNG, _MODIFIER)
    if nodule.side:
        site.ContentSequence = [_coded("SCT^272741003^Laterality", SIDES[nodule.side], _MODIFIER)]
    return site


def _measurements(nodule: Nodule, sources: SourceImages, common: set[str]) -> Iterator[Dataset]:
    """A nodule's numbers, with the size that the text gives."""
    size, said, drawn = nodule.size, nodule.decision, nodule.calipers
    yield _number("SCT^118565006^Volume", nodule.volume_mm3, "mm3")
    # An axis that the reader typed in has no ends.
    long_ends = drawn.long_ends_lps_mm if size.long_mm == drawn.long_mm else None
    short_ends = drawn.short_ends_lps_mm if size.short_mm == drawn.short_mm else None
    for name, length_mm, ends in (
        ("SCT^103339001^Long axis", size.long_mm, said.long_ends_lps_mm or long_ends),
        ("SCT^103340004^Short axis", size.short_mm, said.short_ends_lps_mm or short_ends),
    ):
        axis = _number(name, length_mm, "mm")
        if ends:  # TID 1411's own way, a further group for the lines, breaks Slicer's import.
            axis.ContentSequence = [_line(ends, sources)]
        yield axis
    yield _number("SCT^81827009^Diameter", size.mean_mm, "mm")
    yield _number(_own("Solid part"), size.solid_mm, "mm")
    yield _number("DCM^112031^Attenuation Coefficient", nodule.mean_hu, _HU)
    if "confidence" in common:
        yield _number(_own("Confidence"), nodule.confidence, "1")
    yield _number(_own("Suspicion score"), nodule.suspicion, "1")
    for name, field, unit in _OPTIONAL:
        if field in common:
            yield _number(_own(name), getattr(nodule, field), unit)
        elif (value := getattr(nodule, field)) is not None:
            yield _text(_own(name), f"{value:g}")


def _evaluations(nodule: Nodule, report: Report) -> Iterator[Dataset]:
    category = "Provisional Lung-RADS" if report.findings.is_provisional else "Lung-RADS"
    words = {
        "Density": nodule.density,
        "Review": nodule.decision.state,
        "Change": nodule.change,
        category: nodule.lung_rads,
    }
    yield from (_coded(_own(name), _own(value)) for name, value in words.items() if value)
    yield _text(_own("Description"), report.line(nodule.id))


def _line(ends_lps_mm: Sequence[Point], sources: SourceImages) -> Dataset:
    """An axis on the image that holds it or, if it crosses images, in the frame of reference."""
    first = sources.planes[0]
    levels = first.to_index([plane.origin_lps_mm for plane in sources.planes])[:, 0]
    distances = np.abs(levels[:, None] - first.to_index(ends_lps_mm)[:, 0]).max(axis=1)
    if distances.min() >= 0.25:
        return _node(
            "SCOORD3D",
            _SOURCE,
            _EVIDENCE,
            GraphicType="POLYLINE",
            GraphicData=np.ravel(ends_lps_mm).tolist(),
            ReferencedFrameOfReferenceUID=sources.datasets[0].FrameOfReferenceUID,
        )
    at = int(distances.argmin())
    # DICOM counts from the first pixel's corner, with the column first.
    pixels = sources.planes[at].to_index(ends_lps_mm)[:, :0:-1] + 0.5
    image = _node("IMAGE", _SOURCE, "SELECTED FROM", ReferencedSOPSequence=[sources.reference(at)])
    return _node(
        "SCOORD",
        _SOURCE,
        _EVIDENCE,
        GraphicType="POLYLINE",
        GraphicData=pixels.ravel().tolist(),
        ContentSequence=[image],
    )


def _container(name: str, content: Iterable[Dataset], template: str = "") -> Dataset:
    # Viewers run the items of a CONTINUOUS container together, and drop their names.
    container = _node("CONTAINER", name, ContinuityOfContent="SEPARATE")
    container.ContentSequence = list(content)
    if template:
        container.ContentTemplateSequence = [
            item(MappingResource="DCMR", TemplateIdentifier=template)
        ]
    return container


def _text(name: str, text: str, relationship: str = "CONTAINS") -> Dataset:
    return _node("TEXT", name, relationship, TextValue=text)


def _coded(name: str, value: str, relationship: str = "CONTAINS") -> Dataset:
    return _node("CODE", name, relationship, ConceptCodeSequence=[code(value)])


def _number(name: str, value: float, unit: str, relationship: str = "CONTAINS") -> Dataset:
    measured = item(
        NumericValue=f"{value:.8g}",
        MeasurementUnitsCodeSequence=[code(f"UCUM^{unit}^{_UNIT_NAMES.get(unit, unit)}")],
    )
    return _node("NUM", name, relationship, MeasuredValueSequence=[measured])


def _node(kind: str, name: str, relationship: str = "CONTAINS", **value: Any) -> Dataset:
    """One item of the content tree."""
    return item(
        RelationshipType=relationship, ValueType=kind, ConceptNameCodeSequence=[code(name)], **value
    )


def _own(meaning: str) -> str:
    """A code of LungCAD's own scheme, for what the standard's schemes lack."""
    return f"{_SCHEME}^{meaning.upper().replace(' ', '_')[:16]}^{meaning}"
