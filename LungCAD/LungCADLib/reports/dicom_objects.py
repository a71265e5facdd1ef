"""The nodules as a DICOM Segmentation, and their measurements as a TID 1500 report."""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code
from scipy.spatial import distance

from LungCADLib import __version__
from LungCADLib.errors import InputError
from LungCADLib.findings.terminology import KINDS, LUNG, nodule_color
from LungCADLib.findings.timeline import derived_uid, tracking_uid
from LungCADLib.findings.types import Analysis, Findings, Nodule
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.dicom.headers import quiet_pydicom
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.dicom_sources import dicom_text, source_images
from LungCADLib.reports.structured_report import PRODUCT, as_code, structured_report
from LungCADLib.reports.wording import NOTICE

_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_SEG_SERIES, _SR_SERIES = 9001, 9002


def write_dicom(seg_path: Path, sr_path: Path, scan: Scan, analysis: Analysis) -> None:
    """Write both objects. `scan` must come from DICOM, and have at least one nodule."""
    assert scan.series is not None
    grid, nodules = scan.volume.grid, analysis.findings.nodules
    masks = [analysis.masks[nodule.id] for nodule in nodules]
    boxes = [grid.box_around(mask.trimmed().grid.corners_lps_mm())[0] for mask in masks]
    levels = sorted({level for box in boxes for level in range(box.start, box.stop)})
    content = _content_digest(scan.series.uid, analysis.findings, masks)
    with quiet_pydicom(), _no_collection():
        sources = source_images(scan.series, levels, float(grid.spacing_mm[0]))
        first = grid.cropped(
            (slice(levels[0], levels[0] + 1), *(slice(0, n) for n in grid.shape[1:]))
        )
        if not (scan.series.resampled or any(_same_plane(first, at) for at in sources.planes)):
            raise InputError("The CT has been moved from where its DICOM images lie")
        segments = [
            _segment(number, nodule, analysis.findings) for number, nodule in enumerate(nodules, 1)
        ]
        seg = hd.seg.Segmentation(
            source_images=sources.datasets,
            pixel_array=_pixels(masks, sources.planes),
            segmentation_type="BINARY",
            segment_descriptions=segments,
            content_label="LUNG_NODULES",
            content_description=NOTICE,
            manufacturer_model_name=PRODUCT,
            device_serial_number="1",
            **_new_series(_SEG_SERIES, "LungCAD nodules", content),
        )
        seg.ContentCreatorName = ""
        series = _new_series(_SR_SERIES, "LungCAD measurements", content)
        report = structured_report(seg, sources, analysis.findings, series)
        for dataset, path in ((seg, seg_path), (report, sr_path)):
            dataset.SpecificCharacterSet = "ISO_IR 192"
            dataset.save_as(path)


def _same_plane(first: Grid, second: Grid) -> bool:
    """Whether two slices lie in the same place, whichever way each runs through its pixels."""
    distances_mm = distance.cdist(first.corners_lps_mm(), second.corners_lps_mm())
    return bool(distances_mm.min(axis=1).max() < 1)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector, which would double the time to load highdicom's tables."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _content_digest(series_uid: str, findings: Findings, masks: Sequence[Mask]) -> str:
    """A hash of the result. The UIDs are made from it, so that sending again is no duplicate."""
    text = series_uid + findings.model_dump_json(exclude={"seconds", "weak_marks"})
    digest = hashlib.sha256(text.encode())
    for mask in masks:
        digest.update(mask.reoriented().trimmed().voxels.tobytes())
    return digest.hexdigest()


def _new_series(number: int, description: str, content: str) -> dict[str, Any]:
    return {
        "series_instance_uid": derived_uid(f"{content} series {number}"),
        "sop_instance_uid": derived_uid(f"{content} instance {number}"),
        "series_number": number,
        "series_description": description,
        "instance_number": 1,
        "manufacturer": PRODUCT,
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
        name=PRODUCT,
        family=Code("123110", "DCM", "Artificial Intelligence"),
        version=dicom_text(f"{__version__}, {findings.versions['outliner']}", 64),
    )
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=dicom_text(nodule.name, 64) or nodule.id,
        segmented_property_category=_ABNORMAL,
        segmented_property_type=as_code(KINDS[nodule.kind]),
        algorithm_type=kind,
        algorithm_identification=None if kind == "MANUAL" else algorithm,
        tracking_id=nodule.id,
        tracking_uid=tracking_uid(nodule, findings),
        anatomic_regions=[as_code(LUNG)],
        display_color=hd.color.CIELabColor.from_rgb(
            *(round(255 * c) for c in nodule_color(nodule))
        ),
    )
