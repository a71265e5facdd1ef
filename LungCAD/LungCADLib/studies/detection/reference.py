"""What readers marked on each scan, from LUNA16's tables or LIDC's XML."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.fusion import group_contours
from LungCADLib.geometry.grid import AXIAL, Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.lidc_xml import lidc_contours
from LungCADLib.studies.cache import digest
from LungCADLib.studies.data.luna16 import read_annotations
from LungCADLib.studies.detection.settings import DataSettings
from LungCADLib.studies.froc import UNKNOWN_DIAMETER_MM, Annotation


@dataclass(frozen=True)
class Reference:
    """One scan's nodules, and its findings that count neither way."""

    nodules: list[Annotation] = field(default_factory=list)
    excluded: list[Annotation] = field(default_factory=list)

    def on(self, volume: Volume) -> "Reference":
        if not all(volume.grid.contains(nodule.center_lps_mm) for nodule in self.nodules):
            raise InputError("a reference nodule lies outside it; positions must be LPS mm")
        return self


@dataclass(frozen=True)
class XmlReading:
    """One scan's XML, which becomes a reference once the scan's pixels have a place."""

    uid: str
    readers: int
    stamp: str
    paths: list[Path] = field(repr=False)

    def on(self, volume: Volume) -> Reference:
        """LUNA16's rule: a nodule is what enough readers outlined; other marks are excluded."""
        path, *copies = self.paths
        if others := [copy for copy in copies if not filecmp.cmp(path, copy, shallow=False)]:
            raise InputError(f"{path} and {others[0]} are different readings of it; remove one")
        if not np.allclose(volume.grid.direction[:, 1:], AXIAL[:, 1:], atol=0.1):
            raise InputError(
                "its rows or columns are flipped, so the XML's pixels could lie on either side"
            )
        reference = Reference()
        for nodule in group_contours(lidc_contours(path, volume, self.uid)):
            center = np.mean([mask.center_lps_mm for mask in nodule.masks], axis=0)
            diameter_mm = np.mean([np.cbrt(6 / np.pi * mask.volume_mm3) for mask in nodule.masks])
            kind = reference.nodules if len(nodule.readers) >= self.readers else reference.excluded
            kind.append(Annotation(self.uid, center, float(diameter_mm)))
        points = _points_lps_mm(path, volume.reoriented().grid)
        reference.excluded.extend(Annotation(self.uid, point, -1.0) for point in points)
        return reference


def read_references(data: DataSettings) -> dict[str, Reference] | dict[str, XmlReading]:
    """By scan. The tables need not name a scan that has no finding."""
    if data.lidc_xml:
        return _readings(data.lidc_xml, data.readers)
    assert data.reference
    references: dict[str, Reference] = defaultdict(Reference)
    for nodule in read_annotations(data.reference):
        if nodule.diameter_mm <= 0:
            nodule = replace(nodule, diameter_mm=UNKNOWN_DIAMETER_MM)
        references[nodule.scan].nodules.append(nodule)
    for finding in read_annotations(data.excluded) if data.excluded else []:
        references[finding.scan].excluded.append(finding)
    return dict(references)


def as_rows(annotations: Sequence[Annotation]) -> np.ndarray:
    """x, y, z and diameter."""
    return np.reshape(
        [[*annotation.center_lps_mm, annotation.diameter_mm] for annotation in annotations], (-1, 4)
    )


def from_rows(uid: str, rows: np.ndarray) -> list[Annotation]:
    return [Annotation(uid, tuple(row[:3]), row[3]) for row in rows.tolist()]


def _readings(folder: Path, readers: int) -> dict[str, XmlReading]:
    paths = defaultdict(list)
    for path in sorted(folder.rglob("*.[xX][mM][lL]")):
        if uid := _series_read(path):
            paths[uid].append(path)
    if not paths:
        raise InputError(f"data.lidc_xml: {folder} is not a folder with LIDC's XML files in it")
    return {
        uid: XmlReading(uid, readers, digest(*(digest(path.read_bytes()) for path in own)), own)
        for uid, own in paths.items()
    }


def _series_read(path: Path) -> str:
    """From the head of the file. Empty for other XML, such as LIDC's readings of radiographs."""
    with path.open("rb") as file:
        try:
            for _, element in ElementTree.iterparse(file):
                if element.tag.rpartition("}")[2] == "SeriesInstanceUid":
                    return (element.text or "").strip()
        except ElementTree.ParseError:
            pass  # Its scan is then reported as having no reading.
    return ""


def _points_lps_mm(path: Path, grid: Grid) -> Iterator[tuple[float, float, float]]:
    """Nodules under 3 mm and non-nodules, which readers marked without an outline."""
    root = ElementTree.parse(path).getroot()
    for mark in (*root.iterfind(".//{*}roi"), *root.iterfind(".//{*}nonNodule")):
        points = [*mark.iterfind("{*}edgeMap"), *mark.iterfind("{*}locus")]
        if len(points) == 1:
            row, column = (float(points[0].findtext(f"{{*}}{axis}Coord", "")) for axis in "yx")
            x_mm, y_mm, _ = grid.to_lps([0, row, column])
            yield x_mm, y_mm, float(mark.findtext("{*}imageZposition", ""))
