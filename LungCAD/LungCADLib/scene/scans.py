"""A volume node as a scan. One that was loaded from DICOM is read as the command reads it."""

import json
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.scan import DicomSeries, Scan
from LungCADLib.imaging.thickness import thickness_warnings
from LungCADLib.review.identity import KEYWORDS, Identity, read_identity
from LungCADLib.review.waiting import Wait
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
# Slicer resamples a tilted or uneven series in its own way, to about the same extent.
_RESAMPLED_SLACK_MM = 10


class _Source(Frozen):
    """What a scan's files said, kept on a node that LungCAD loaded itself."""

    format: Literal[2] = 2
    series: DicomSeries
    slice_thickness_mm: float
    warnings: tuple[str, ...] | None = None


def node_from_scan(scene: Scene, scan: Scan, name: str) -> Node:
    """A volume node that remembers its DICOM images, without Slicer's database."""
    node = nodes.node_from_volume(scene, scan.volume, name)
    if scan.series:
        files = tuple(replace(file, path=file.path.absolute()) for file in scan.series.files)
        source = _Source(
            series=replace(scan.series, files=files),
            slice_thickness_mm=scan.slice_thickness_mm,
            warnings=scan.warnings,
        )
        node.SetAttribute(_SOURCE, source.model_dump_json())
    return node


def scan_from_node(
    volume: Node, file_for_instance: FileForInstance | None = None, wait: Wait = operator.call
) -> Scan:
    """A volume node's CT, where it lies in the world.

    Its DICOM files, if they are there, go through the command's reader, with the same warnings
    and refusals. A volume that was since filtered, cropped or moved keeps its own voxels.
    """
    paths = _instance_paths(volume, file_for_instance)
    read = wait(read_series, paths) if paths and all(map(Path.is_file, paths)) else None
    if read and read.series and read.series.resampled and _is_about_at(volume, read.volume.grid):
        return read
    hu = as_hounsfield(nodes.volume_from_node(volume), overwrite=True)
    if read and (turned := hu.reoriented(read.volume.grid.direction)).grid.matches(
        read.volume.grid, 0.1
    ):
        return read if _looks_alike(turned, read.volume) else replace(read, volume=turned)

    source = _source_of(volume)
    if source and len(source.series.files) != hu.grid.shape[0]:  # A cropped copy keeps attributes.
        source = None
    spacing_mm = float(hu.grid.spacing_mm.max())
    thickness_mm = source.slice_thickness_mm if source else spacing_mm
    known = read.warnings if read else source.warnings if source else None
    warnings = thickness_warnings(thickness_mm, spacing_mm) if known is None else known
    warnings = (*warnings, *[_WARPED] * nodes.is_warped(volume))
    if source:
        return Scan(hu, source.series.uid, thickness_mm, source.series, warnings)
    return Scan(hu, volume.GetName(), thickness_mm, warnings=warnings)


def identity_of(volume: Node, file_for_instance: FileForInstance | None = None) -> Identity:
    """Whose CT it is, by its first DICOM file or else by Slicer's subject hierarchy."""
    if source := _source_of(volume):
        series, identity = source.series, read_identity(source.series.files[0])
        if identity and identity.series_uid == series.uid:  # Another scan may lie there by now.
            return identity
        return Identity(study_date=series.study_date, series_uid=series.uid)
    paths = _instance_paths(volume, file_for_instance, most=1)
    if paths and (identity := read_identity(SourceFile(paths[0]))):
        return identity
    hierarchy = volume.GetScene().GetSubjectHierarchyNode()
    item, name = hierarchy.GetItemByDataNode(volume), hierarchy.GetAttributeFromItemAncestor
    return Identity.from_dicom(*(name(item, f"DICOM.{key}") if item else "" for key in KEYWORDS))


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


def _source_of(volume: Node) -> _Source | None:
    if not (text := volume.GetAttribute(_SOURCE)):
        return None
    stored = json.loads(text)
    if stored["format"] == 1:  # Up to 0.2.0, a patient had one key.
        stored["series"]["patient_keys"] = {"written": stored["series"].pop("patient_key", "")}
    return _Source.model_validate(stored | {"format": 2})


def _instance_paths(
    volume: Node, file_for_instance: FileForInstance | None, most: int | None = None
) -> list[Path]:
    """The files that Slicer loaded the volume from, or none unless it knows them all."""
    uids = (volume.GetAttribute(_INSTANCES) or "").split()[:most]
    names = [file_for_instance(uid) for uid in uids] if file_for_instance else []
    return [Path(name) for name in dict.fromkeys(names)] if all(names) else []


def read_series(paths: Sequence[Path]) -> Scan:
    """The scan that these DICOM files make, by the command's own reader."""
    from LungCADLib.imaging.dicom.choosing import choose_series
    from LungCADLib.imaging.dicom.loading import load_series
    from LungCADLib.imaging.dicom.series import series_in

    return load_series(choose_series(series_in(map(SourceFile, paths)), None, "The volume"))


def _is_about_at(volume: Node, grid: Grid) -> bool:
    bounds, corners = np.zeros(6), nodes.lps_to_ras(grid.corners_lps_mm())
    volume.GetRASBounds(bounds)
    wanted = np.c_[corners.min(axis=0), corners.max(axis=0)].ravel()
    return bool(np.abs(bounds - wanted).max() <= _RESAMPLED_SLACK_MM)


def _looks_alike(first: Volume, second: Volume) -> bool:
    """Whether the voxels agree, but for rounding and what lies outside the field of view."""
    ours, theirs = (ct.voxels[:, ::4, ::4].clip(-1000, 1000) for ct in (first, second))
    return bool(np.abs(ours - theirs.astype(np.float32)).max() <= 1)
