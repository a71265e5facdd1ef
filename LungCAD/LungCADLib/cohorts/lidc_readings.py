"""Finding LIDC-IDRI's XML files, and the ratings in them."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.geometry.volume import Volume

RATINGS = (
    *("malignancy", "texture", "calcification", "spiculation", "subtlety"),
    *("lobulation", "margin", "sphericity", "internalStructure"),
)


def find_readings(folder: Path) -> dict[str, list[Path]]:
    """The XML files at any depth of `folder`, by the UID of the series that they read."""
    paths = defaultdict(list)
    for path in sorted(folder.rglob("*.[xX][mM][lL]")):
        if uid := _series_read(path):
            paths[uid].append(path)
    if not paths:
        raise InputError(f"{folder} is not a folder with LIDC's XML files in it")
    return dict(paths)


def sole_reading(paths: Sequence[Path], volume: Volume) -> Path:
    """The one reading among a scan's files, if its pixels can be placed on `volume`."""
    path, *copies = paths
    if others := [copy for copy in copies if not filecmp.cmp(path, copy, shallow=False)]:
        raise InputError(f"{path} and {others[0]} are different readings of it; remove one")
    if not np.allclose(volume.grid.direction[:, 1:], AXIAL[:, 1:], atol=0.1):
        raise InputError(
            "its rows or columns are flipped, so the XML's pixels could lie on either side"
        )
    return path


def read_ratings(path: Path) -> dict[tuple[int, str], dict[str, str]]:
    """Each of `RATINGS`, by the reader's number from 0 and that reader's ID for the nodule."""
    sessions = ElementTree.parse(path).getroot().iterfind("{*}readingSession")
    return {
        (reader, nodule.findtext("{*}noduleID", "").strip()): {
            name: nodule.findtext(f"{{*}}characteristics/{{*}}{name}", "").strip()
            for name in RATINGS
        }
        for reader, session in enumerate(sessions)
        for nodule in session.iterfind("{*}unblindedReadNodule")
    }


def _series_read(path: Path) -> str:
    """The UID at the head of a file. Empty for other XML, such as the readings of radiographs."""
    with path.open("rb") as file:
        try:
            for _, element in ElementTree.iterparse(file):
                if element.tag.rpartition("}")[2] == "SeriesInstanceUid":
                    return (element.text or "").strip()
        except ElementTree.ParseError:
            pass  # Its scan is then reported as having no reading.
    return ""
