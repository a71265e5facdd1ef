"""Sending a result to a PACS. Slicer's Sign, `lungcad send` and the listener all do it here."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from LungCADLib.errors import InputError
from LungCADLib.findings.stored_ct import read_ct
from LungCADLib.imaging.dicom.headers import quiet_pydicom
from LungCADLib.imaging.reading import read_scan
from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.statuses import Answer, PacsError
from LungCADLib.reports.dicom_files import (
    PDF_OBJECT_FILE,
    SEG_FILE,
    SENT_FILE,
    SR_FILE,
    SentNote,
    read_sent_note,
    stored_objects,
)
from LungCADLib.reports.dicom_identity import with_text_as_bytes
from LungCADLib.reports.dicom_versions import read_object
from LungCADLib.reports.key_images import key_images
from LungCADLib.results.folder import CT_FILE, read_analysis, read_findings, read_source

_KEY_IMAGES = "key images"
_NAMES = {SEG_FILE: "outlines (SEG)", SR_FILE: "measurements (SR)", PDF_OBJECT_FILE: "report (PDF)"}


@dataclass(frozen=True)
class Delivery:
    """The PACS's answer for each object of a result, by a name such as "outlines (SEG)"."""

    destination: Destination
    answers: Sequence[tuple[str, Answer]]

    @property
    def is_complete(self) -> bool:
        return all(answer.outcome == "stored" for _, answer in self.answers)

    @property
    def is_settled(self) -> bool:
        """Whether the PACS has stored everything but the kinds of object that it never takes."""
        outcomes = {answer.outcome for _, answer in self.answers}
        return "stored" in outcomes and "failed" not in outcomes

    @property
    def summary(self) -> str:
        """What was stored, and why the rest was not."""
        return self.describe(with_comments=True)

    def describe(self, with_comments: bool) -> str:
        """The summary. Without the PACS's own comments, it is fit for a log."""
        groups: dict[Answer, dict[str, None]] = defaultdict(dict)
        for name, answer in self.answers:
            groups[answer][name] = None
        stored = groups.pop(Answer("stored"), {})
        sentences = [f"Sent to {self.destination}: {', '.join(stored)}."] if stored else []
        for answer, names in groups.items():
            start = f"Not stored: {', '.join(names)}"
            if not stored and len(groups) == 1:
                start = f"Nothing was stored at {self.destination}"
            sentences.append(f"{start}, because {answer.reason}.")
            if with_comments and answer.comment:
                sentences.append(f"It says: “{answer.comment}”.")
        return " ".join(sentences)


def send_result(folder: Path, destination: Destination, only_missing: bool = False) -> Delivery:
    """Make a result's key images, and store them with its other DICOM objects.

    A PACS that is down or refuses is no error: the delivery says so. With `only_missing`, objects
    that this PACS is known to have are not sent again.
    """
    read_findings(folder)  # It says best what is wrong with a folder.
    if not (folder / SR_FILE).exists():
        raise InputError(
            f"{folder} has no {SR_FILE}, so there is nothing to send. Only a CT that was read from "
            "DICOM files gives DICOM objects. If this one was, analyse or export it again"
        )
    with quiet_pydicom():
        files = {path.name: read_object(path) for path in stored_objects(folder)}
        report_uid, note = files[SR_FILE].SOPInstanceUID, read_sent_note(folder)
        is_known = note and (note.report_uid, note.to) == (report_uid, str(destination))
        known = note.stored if note and is_known and only_missing else ()
        delivery, stored = _deliver(folder, files, destination, known)
    if stored:
        note = SentNote(
            report_uid=report_uid,
            to=str(destination),
            stored=stored,
            is_settled=delivery.is_settled,
        )
        # A note that is missing or torn only has the result sent again, which does no harm.
        with suppress(OSError):
            (folder / SENT_FILE).write_text(note.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return delivery


def is_sent(folder: Path) -> bool:
    """Whether a PACS has stored the folder's present objects, as far as it takes their kinds."""
    note = read_sent_note(folder)
    with suppress(InputError):
        if note and note.is_settled:
            return note.report_uid == read_object(folder / SR_FILE).SOPInstanceUID
    return False


def _deliver(
    folder: Path, files: dict[str, Dataset], destination: Destination, known: Collection[str]
) -> tuple[Delivery, tuple[str, ...]]:
    """The delivery, and the UIDs of what the PACS now has. Those `known` are not sent."""
    objects = [(_NAMES[name], with_text_as_bytes(dataset)) for name, dataset in files.items()]
    kinds = [SecondaryCaptureImageStorage, *(dataset.SOPClassUID for _, dataset in objects)]
    answers, stored, left = [], list(known), [_KEY_IMAGES, *(name for name, _ in objects)]
    try:
        with _storing(destination, kinds) as store:
            # They are drawn only now, since a PACS that is down is tried many times.
            images = _key_images(folder, files[SR_FILE].SOPInstanceUID)
            objects = [*((_KEY_IMAGES, image) for image in images), *objects]
            left = [name for name, _ in objects]
            for _, dataset in objects:
                is_there = dataset.SOPInstanceUID in known
                answer = Answer("stored") if is_there else store(dataset)
                answers.append((left.pop(0), answer))
                if answer.outcome == "stored" and not is_there:
                    stored.append(dataset.SOPInstanceUID)
    except PacsError as error:
        answers += [(name, Answer("failed", str(error))) for name in left]
    return Delivery(destination, answers), tuple(stored)


def _storing(
    destination: Destination, sop_classes: Sequence[str]
) -> AbstractContextManager[Callable[[Dataset], Answer]]:
    if destination.url:
        from LungCADLib.pacs import web

        return web.storing(destination)
    from LungCADLib.pacs import dimse

    return dimse.storing(destination, sop_classes)


def _key_images(folder: Path, report_uid: str) -> list[Dataset]:
    analysis = read_analysis(folder)
    # A scan in which no lungs were found has no copy in its result.
    has_copy = (folder / CT_FILE).exists()
    volume = read_ct(folder / CT_FILE) if has_copy else read_scan(*read_source(folder)).volume
    report = read_object(folder / SR_FILE)
    if report.SOPInstanceUID != report_uid:
        raise InputError(f"{folder} was replaced while it was being sent; send it again")
    return key_images(volume, analysis, report)
