"""The nodules as a DICOM Segmentation, and their measurements as a TID 1500 report."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from scipy.spatial import distance

from LungCADLib import __version__
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings, Nodule
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.dicom.headers import quiet_pydicom
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.dicom_sources import plain_text, source_images
from LungCADLib.reports.wording import NOTICE, headline

# The last highdicom that suits Slicer 5.10's pydicom uses a name that numpy 2 dropped.
if hd.__version__.startswith("0.22."):
    vars(np).setdefault("float_", np.float64)

_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_NODULE = Code("27925004", "SCT", "Nodule")
_LUNG = Code("39607008", "SCT", "Lung")
_LOBES = {
    "upper": Code("45653009", "SCT", "Upper lobe of lung"),
    "middle": Code("72481006", "SCT", "Middle lobe of right lung"),
    "lower": Code("90572001", "SCT", "Lower lobe of lung"),
}
_SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
_MM, _MM3 = Code("mm", "UCUM", "millimeter"), Code("mm3", "UCUM", "cubic millimeter")
_NO_UNIT, _DAYS = Code("1", "UCUM", "no units"), Code("d", "UCUM", "day")
_SCHEME = "99LUNGCAD"
_PRODUCT = "LungCAD"
_SEG_SERIES, _SR_SERIES = 9001, 9002


def write_dicom(seg_path: Path, sr_path: Path, scan: Scan, analysis: Analysis) -> None:
    """`scan` must come from DICOM, and have at least one nodule."""
    assert scan.series is not None
    grid, nodules = scan.volume.grid, analysis.findings.nodules
    masks = [analysis.masks[nodule.id] for nodule in nodules]
    boxes = [grid.box_around(mask.trimmed().grid.corners_lps_mm())[0] for mask in masks]
    levels = sorted({level for box in boxes for level in range(box.start, box.stop)})
    with quiet_pydicom(), _no_collection():
        sources = source_images(scan.series, levels, float(grid.spacing_mm[0]))
        first = grid.cropped(
            (slice(levels[0], levels[0] + 1), *(slice(0, n) for n in grid.shape[1:]))
        )
        if not scan.series.resampled and not any(_same_plane(first, one) for one in sources.planes):
            raise InputError("The CT has been moved from where its DICOM images lie")
        segments = [
            _segment(number, one, analysis.findings) for number, one in enumerate(nodules, 1)
        ]
        seg = hd.seg.Segmentation(
            source_images=sources.datasets,
            pixel_array=_pixels(masks, sources.planes),
            segmentation_type="BINARY",
            segment_descriptions=segments,
            content_label="LUNG_NODULES",
            content_description=NOTICE,
            manufacturer_model_name=_PRODUCT,
            device_serial_number="1",
            **_new_series(_SEG_SERIES, "LungCAD nodules"),
        )
        report = _report(seg, sources.datasets, analysis.findings)
        for dataset, path in ((seg, seg_path), (report, sr_path)):
            dataset.SpecificCharacterSet = "ISO_IR 192"  # Older highdicom does not carry it over.
            dataset.save_as(path)


def _same_plane(first: Grid, second: Grid) -> bool:
    """However each runs through its pixels."""
    distances_mm = distance.cdist(first.corners_lps_mm(), second.corners_lps_mm())
    return bool(distances_mm.min(axis=1).max() < 1)


@contextmanager
def _no_collection() -> Iterator[None]:
    """highdicom loads the standard's tables, and the collector would spend longer than it does."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _new_series(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(prefix=None),
        "sop_instance_uid": generate_uid(prefix=None),
        "series_number": number,
        "series_description": description,
        "instance_number": 1,
        "manufacturer": _PRODUCT,
        "software_versions": __version__,
    }


def _pixels(masks: Sequence[Mask], planes: Sequence[Grid]) -> np.ndarray:
    """A label map or, where nodules overlap, a layer for each."""
    shape = (len(planes), *planes[0].shape[1:])
    parts: list[tuple[int, Any, np.ndarray]] = [
        (number, (at, *box[1:]), voxels[0])
        for number, mask in enumerate(masks)
        for at, box, voxels in _cuts(mask, planes)
    ]
    labels = np.zeros(shape, np.min_scalar_type(len(masks)))
    for number, where, voxels in parts:
        if labels[where][voxels].any():
            break
        labels[where][voxels] = number + 1
    else:
        return labels
    layers = np.zeros((len(masks), *shape), np.uint8)  # Pages that stay empty take no memory.
    for number, where, voxels in parts:
        layers[number][where] = voxels
    return np.moveaxis(layers, 0, -1)


def _cuts(mask: Mask, planes: Sequence[Grid]) -> list[tuple[int, tuple[slice, ...], np.ndarray]]:
    """The mask on each plane through it. One that lies between uneven slices takes the nearest."""
    mask = mask.trimmed()
    heights = planes[0].to_index([plane.origin_lps_mm for plane in planes])[:, 0]
    extent = planes[0].to_index(mask.grid.corners_lps_mm())[:, 0]
    cuts = [
        (at, *place_in_box(mask, planes[at]))
        for at in np.flatnonzero((heights > extent.min()) & (heights < extent.max())).tolist()
    ]
    if any(voxels.any() for _, _, voxels in cuts):
        return [cut for cut in cuts if cut[2].size]
    at = int(np.abs(heights - extent.mean()).argmin())
    level = planes[0].to_index(surface_lps_mm(mask))[:, 0].min()
    origin = planes[at].to_lps([level - heights[at], 0, 0])
    return [(at, *place_in_box(mask, replace(planes[at], origin_lps_mm=origin)))]


def _segment(number: int, nodule: Nodule, findings: Findings) -> hd.seg.SegmentDescription:
    if nodule.origin == "drawn":
        kind = "MANUAL"
    else:
        helped = nodule.origin == "given" or nodule.decision.outline_edited
        kind = "SEMIAUTOMATIC" if helped else "AUTOMATIC"
    algorithm = hd.AlgorithmIdentificationSequence(
        name=_PRODUCT,
        family=Code("123110", "DCM", "Artificial Intelligence"),
        version=plain_text(f"{__version__}, {findings.versions['outliner']}", 64),
    )
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=plain_text(nodule.name, 64) or nodule.id,
        segmented_property_category=_ABNORMAL,
        segmented_property_type=_NODULE,
        algorithm_type=kind,
        algorithm_identification=None if kind == "MANUAL" else algorithm,
        tracking_id=nodule.id,
        tracking_uid=generate_uid(prefix=None),
        anatomic_regions=[_LUNG],
    )


def _report(seg: hd.seg.Segmentation, images: list[Dataset], findings: Findings) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=generate_uid(entropy_srcs=[_PRODUCT, __version__]), name=_PRODUCT
    )
    observer = hd.sr.ObserverContext(hd.sr.CodedConcept("121007", "DCM", "Device"), device)
    report = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(observer_device_context=observer),
        procedure_reported=Code("25045-6", "LN", "CT unspecified body region"),
        imaging_measurements=[
            _group(seg, number, nodule, findings)
            for number, nodule in enumerate(findings.nodules, 1)
        ],
        title=Code("126000", "DCM", "Imaging Measurement Report"),
    )
    report[0].ContentSequence.append(_exam_evaluations(findings))
    return hd.sr.Comprehensive3DSR(
        evidence=[*images, seg],
        content=report[0],
        is_complete=not findings.assumptions,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(_SCHEME, name=_PRODUCT)],
        **_new_series(_SR_SERIES, "LungCAD measurements"),
    )


def _exam_evaluations(findings: Findings) -> hd.sr.ContainerContentItem:
    container = hd.sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    texts = [("Conclusion", f"{headline(findings)}. {findings.conclusion.advice}".strip())]
    texts += [("Assumption", text) for text in findings.assumptions]
    texts += [("Warning", text) for text in (*findings.warnings, NOTICE)]
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(_own(name), text, "CONTAINS") for name, text in texts]
    )
    return container


def _group(
    seg: hd.seg.Segmentation, number: int, nodule: Nodule, findings: Findings
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    segment = seg.get_segment_description(number)
    numbers = [
        (Code("118565006", "SCT", "Volume"), nodule.volume_mm3, _MM3),
        (Code("103339001", "SCT", "Long axis"), nodule.long_axis_mm, _MM),
        (Code("103340004", "SCT", "Short axis"), nodule.short_axis_mm, _MM),
        (Code("81827009", "SCT", "Diameter"), nodule.mean_diameter_mm, _MM),
        (_own("Solid part"), nodule.size.solid_mm if nodule.density == "part-solid" else None, _MM),
        (_own("Suspicion score"), nodule.suspicion, _NO_UNIT),
        (_own("Brock risk"), nodule.brock, _NO_UNIT),
        (_own("Doubling time"), nodule.doubling_days, _DAYS),
    ]
    words = {
        "Density": nodule.density,
        "Review": nodule.decision.state,
        "Change": nodule.change,
        "Provisional Lung-RADS" if findings.assumptions else "Lung-RADS": nodule.lung_rads,
    }
    series = hd.sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    site = _LOBES[nodule.lobe] if nodule.lobe else _LUNG
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(segment.tracking_uid, segment.tracking_id),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series
        ),
        finding_type=_NODULE,
        finding_sites=[hd.sr.FindingSite(site, _SIDES[nodule.side] if nodule.side else None)],
        measurements=[
            hd.sr.Measurement(name, float(value), unit)
            for name, value, unit in numbers
            if value is not None
        ],
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(_own(name), _own(value))
            for name, value in words.items()
            if value
        ],
    )


def _own(meaning: str) -> Code:
    """A code of LungCAD's own scheme, for what the standard's have none."""
    return Code(meaning.upper().replace(" ", "_")[:16], _SCHEME, meaning)
