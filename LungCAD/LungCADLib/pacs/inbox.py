"""The images that the listener has received, in a folder for each study.

Folders and files are named by digests of UIDs, so no received value ever becomes a path.
"""

import filecmp
import hashlib
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pydicom

from LungCADLib.errors import InputError
from LungCADLib.files import force_to_disk, move_patiently, remove_folder, whole_file
from LungCADLib.imaging.dicom.attributes import text
from LungCADLib.imaging.dicom.headers import reporting_damage
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.pacs.queue import Queue
from LungCADLib.pacs.settings import NodeSettings

STUDIES_FOLDER = "studies"
_UIDS = ["StudyInstanceUID", "SOPInstanceUID"]


class NoRoomError(Exception):
    """An image would fill the disk, or take its study past the size limit."""


def study_name(study_uid: str) -> str:
    return f"study-{_digest(study_uid)}"


class Inbox:
    """The studies under `root`, and the `queue` of those with images that are not yet analysed."""

    def __init__(self, root: Path, settings: NodeSettings) -> None:
        self.studies, self._notes = root / STUDIES_FOLDER, root / "results"
        self._scratch = root / "scratch"
        remove_folder(self._scratch)
        for folder in (self.studies, self._notes, self._scratch):
            folder.mkdir(parents=True, exist_ok=True)
        self.queue = Queue(root / "to-analyse", settings.quiet_seconds)
        self._settings, self._lock = settings, threading.Lock()
        self._bytes: dict[str, int] = {}
        self._unqueued: set[str] = set()

    def store(self, parts: Iterable[bytes | memoryview], size: int) -> None:
        """Keep a DICOM file, given in `parts`. When this returns, it is on the disk and queued."""
        if shutil.disk_usage(self._scratch).free - size < self._settings.min_free_gb * 1e9:
            raise NoRoomError(f"Less than {self._settings.min_free_gb:g} GB of disk would be free")
        arrived = self._scratch / uuid.uuid4().hex
        try:
            with arrived.open("wb") as file:
                file.writelines(parts)
            study_uid, image_uid = _uids(arrived)
            force_to_disk(arrived)
            study = study_name(study_uid)
            with self._lock:
                self._file(arrived, self.studies / study / f"{_digest(image_uid)}.dcm")
                if study not in self._unqueued:
                    self.queue.put(study)
            force_to_disk(self.studies / study)
        finally:
            arrived.unlink(missing_ok=True)

    @contextmanager
    def not_queueing(self, study: str) -> Iterator[None]:
        """Keep a study's images without queueing it, as for one that we asked for ourselves."""
        self._unqueued.add(study)
        try:
            yield
        finally:
            self._unqueued.remove(study)

    def knows(self, study: str) -> bool:
        """Whether a study waits to be analysed, or has been."""
        return study in self.queue or (self._notes / study).exists()

    def note_results(self, study: str, folders: list[str] | None) -> None:
        """Note a study's result folders. None is for one that failed, whose images must stay."""
        note = self._notes / study
        if folders is None:
            note.unlink(missing_ok=True)
            return
        known = note.read_text(encoding="utf-8").split() if note.exists() else []
        with whole_file(note) as partial:
            partial.write_text("\n".join(dict.fromkeys([*known, *folders])), encoding="utf-8")

    def analysed_before(self, timestamp: float) -> Iterator[tuple[str, list[str]]]:
        """The studies that were last analysed before this time, each with its result folders."""
        for study in self.studies.iterdir():
            note = self._notes / study.name
            if note.exists() and note.stat().st_mtime < timestamp:
                yield study.name, note.read_text(encoding="utf-8").split()

    def delete(self, study: str) -> bool:
        """Delete a study's images, unless more have come that are not yet analysed."""
        with self._lock:
            if study in self.queue:
                return False
            self._bytes.pop(study, None)
            (self._notes / study).unlink()
            gone = (self.studies / study).rename(self._scratch / uuid.uuid4().hex)
        remove_folder(gone)
        return True

    def _file(self, arrived: Path, target: Path) -> None:
        """Move an image into its study. A repeat changes nothing, so its result still stands."""
        if target.exists() and filecmp.cmp(arrived, target, shallow=False):
            return
        study = target.parent
        if study.name not in self._bytes:  # Sizes are remembered only while studies arrive.
            self._bytes = {name: size for name, size in self._bytes.items() if name in self.queue}
            self._bytes[study.name] = sum(path.stat().st_size for path in study.glob("*.dcm"))
        replaced = target.stat().st_size if target.exists() else 0
        total = self._bytes[study.name] + arrived.stat().st_size - replaced
        if total > self._settings.max_study_gb * 1e9:
            raise NoRoomError(f"The study is over the limit of {self._settings.max_study_gb:g} GB")
        if not study.exists():
            study.mkdir()
            force_to_disk(self.studies)
        move_patiently(arrived.replace, target)
        self._bytes[study.name] = total


def _uids(path: Path) -> list[str]:
    with reporting_damage(SourceFile(path)):
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_UIDS))
        uids = [text(header, keyword) for keyword in _UIDS]
    if not all(uids):
        raise InputError("The image has no study UID, or no SOP instance UID")
    return uids


def _digest(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:24]
