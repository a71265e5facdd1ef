"""Remembering, in a result's folder, what a PACS has stored."""

from contextlib import suppress
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.reports.dicom_files import SENT_FILE, SR_FILE, SentNote, read_sent_note


def is_sent(folder: Path) -> bool:
    """Whether a PACS has stored the folder's present objects, as far as it takes their kinds."""
    from LungCADLib.reports.dicom_versions import read_object

    note = read_sent_note(folder)
    with suppress(InputError):
        if note and note.is_settled:
            return note.report_uid == read_object(folder / SR_FILE).SOPInstanceUID
    return False


def write_sent_note(folder: Path, note: SentNote) -> None:
    # A note that is missing or torn only has the result sent again, which does no harm.
    with suppress(OSError):
        (folder / SENT_FILE).write_text(note.model_dump_json(indent=2) + "\n", encoding="utf-8")
