"""A volume node as a scan, with the DICOM images that it was loaded from."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.scan import DicomSeries, Scan
from LungCADLib.imaging.thickness import thickness_warnings
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene

# The file of a SOP Instance UID, or nothing: `slicer.dicomDatabase.fileForInstance`.
FileForInstance = Callable[[str], str]

_INSTANCES = "DICOM.instanceUIDs"
_SOURCE, _PATH = "LungCAD.Source", "LungCAD.Path"
_WARPED = (
    "The volume is under a non-linear transform, as a series with missing, uneven or tilted "
    "slices is. It was resampled, and lung between its slices is unseen."
)


class _Source(Frozen):
    format: Literal[1] = 1
    series: DicomSeries
    slice_thickness_mm: float


def node_from_scan(scene: Scene, scan: Scan, name: str) -> Node:
    """A volume node that remembers its DICOM images, without Slicer's database."""
    node = nodes.node_from_volume(scene, scan.volume, name)
    if scan.series:
        files = tuple(replace(file, path=file.path.resolve()) for file in scan.series.files)
        series = replace(scan.series, files=files)
        source = _Source(series=series, slice_thickness_mm=scan.slice_thickness_mm)
        node.SetAttribute(_SOURCE, source.model_dump_json())
    return node


def scan_from_node(volume: Node, file_for_instance: FileForInstance | None = None) -> Scan:
    """A volume node's CT, where it lies in the world."""
    hu = as_hounsfield(nodes.volume_from_node(volume), overwrite=True)
    spacing_mm, warped = float(hu.grid.spacing_mm.max()), nodes.is_warped(volume)
    source = None
    if file_for_instance and volume.GetAttribute(_INSTANCES):
        paths = [file_for_instance(uid) for uid in volume.GetAttribute(_INSTANCES).split()]
        source = _read_source(paths, hu.grid if warped else nodes.own_grid(volume), warped)
    elif volume.GetAttribute(_SOURCE):
        source = _Source.model_validate_json(volume.GetAttribute(_SOURCE))
    if source and len(source.series.files) != hu.grid.shape[0]:  # A cropped copy keeps attributes.
        source = None
    thickness_mm = source.slice_thickness_mm if source else spacing_mm
    warnings = (*thickness_warnings(thickness_mm, spacing_mm), *[_WARPED] * warped)
    if source:
        return Scan(hu, source.series.uid, thickness_mm, source.series, warnings)
    return Scan(hu, volume.GetName(), thickness_mm, warnings=warnings)


def remember_path(volume: Node, path: Path, series: str | None) -> None:
    volume.SetAttribute(_PATH, json.dumps([str(path), series]))


def path_of(volume: Node, scan: Scan) -> tuple[Path, str | None] | None:
    """What `read_scan` would take to read this CT again, if that is known."""
    if volume.GetAttribute(_PATH):
        path, series = json.loads(volume.GetAttribute(_PATH))
        return Path(path), series
    if scan.series:
        return scan.series.files[0].path.parent, scan.series.uid
    stored = volume.GetStorageNode() and volume.GetStorageNode().GetFileName()
    return (Path(stored), None) if stored else None


def is_from_dicom(volume: Node) -> bool:
    return bool(volume.GetAttribute(_INSTANCES) or volume.GetAttribute(_SOURCE))


def _read_source(paths: list[str], grid: Grid, resampled: bool) -> _Source | None:
    """Each slice's image is found by its position, whatever the order of the list."""
    from LungCADLib.imaging.dicom.series import series_in

    files = [SourceFile(Path(path)) for path in dict.fromkeys(paths) if path]
    found = series_in(files).series if all(paths) else ()
    if len(found) != 1 or found[0].problems or not found[0].readable:
        return None
    header, images = found[0].header, found[0].slices
    levels = grid.to_index([image.position_lps_mm for image in images])[:, 0]
    off = np.abs(levels - np.arange(grid.shape[0])[:, None])
    if not resampled and off.min(axis=1).max() > 0.5:
        return None
    nearest = [(at, images[at]) for at in off.argmin(axis=1).tolist()]
    series = DicomSeries(
        uid=header.uid,
        number=header.number,
        description=header.description,
        study_date=header.study_date,
        files=tuple(image.file for _, image in nearest),
        image_numbers=tuple(
            at + 1 if image.image_number is None else image.image_number for at, image in nearest
        ),
        frame_numbers=tuple(image.frame + 1 for _, image in nearest),
        patient_key=header.patient_key,
        resampled=resampled,
    )
    thickness_mm = images[0].thickness_mm or float(grid.spacing_mm[0])
    return _Source(series=series, slice_thickness_mm=thickness_mm)
