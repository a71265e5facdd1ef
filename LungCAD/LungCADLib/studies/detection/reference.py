"""What readers marked on each scan, from LUNA16's tables or LIDC's XML."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from LungCADLib.cohorts.lidc_readings import find_readings, sole_reading
from LungCADLib.errors import InputError
from LungCADLib.fusion import group_contours
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.lidc_xml import lidc_contours
from LungCADLib.studies.cache import digest
from LungCADLib.studies.detection.settings import DataSettings
from LungCADLib.studies.froc import UNKNOWN_DIAMETER_MM, Annotation
from LungCADLib.studies.learning.luna16 import read_annotations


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
    """One scan's XML. It counts in pixels, so it becomes a reference only with the scan."""

    uid: str
    readers: int
    stamp: str
    paths: list[Path] = field(repr=False)

    def on(self, volume: Volume) -> Reference:
        """LUNA16's rule: a nodule is what enough readers outlined; other marks are excluded."""
        path = sole_reading(self.paths, volume)
        reference = Reference()
        for nodule in group_contours(lidc_contours(path, volume, self.uid)):
            center = np.mean([mask.center_lps_mm for mask in nodule.masks], axis=0)
            diameter_mm = np.mean([ball_diameter_mm(mask.volume_mm3) for mask in nodule.masks])
            kind = reference.nodules if len(nodule.readers) >= self.readers else reference.excluded
            kind.append(Annotation(self.uid, center, float(diameter_mm)))
        points = _points_lps_mm(path, volume.reoriented().grid)
        reference.excluded.extend(Annotation(self.uid, point, -1.0) for point in points)
        return reference


def read_references(data: DataSettings) -> dict[str, Reference] | dict[str, XmlReading]:
    """The annotations by scan. The tables need not name a scan that has no finding."""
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
    """The annotations as rows of x, y, z and diameter."""
    return np.reshape(
        [[*annotation.center_lps_mm, annotation.diameter_mm] for annotation in annotations], (-1, 4)
    )


def from_rows(uid: str, rows: np.ndarray) -> list[Annotation]:
    return [Annotation(uid, tuple(row[:3]), row[3]) for row in rows.tolist()]


def _readings(folder: Path, readers: int) -> dict[str, XmlReading]:
    return {
        uid: XmlReading(uid, readers, digest(*(digest(path.read_bytes()) for path in own)), own)
        for uid, own in find_readings(folder).items()
    }


def _points_lps_mm(path: Path, grid: Grid) -> Iterator[tuple[float, float, float]]:
    """Nodules under 3 mm and non-nodules, which readers marked without an outline."""
    root = ElementTree.parse(path).getroot()
    for mark in (*root.iterfind(".//{*}roi"), *root.iterfind(".//{*}nonNodule")):
        points = [*mark.iterfind("{*}edgeMap"), *mark.iterfind("{*}locus")]
        if len(points) == 1:
            row, column = (float(points[0].findtext(f"{{*}}{axis}Coord", "")) for axis in "yx")
            x_mm, y_mm, _ = grid.to_lps([0, row, column])
            yield x_mm, y_mm, float(mark.findtext("{*}imageZposition", ""))
