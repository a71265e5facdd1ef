"""The DICOM files of a result folder, and the note of what a PACS has been given."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

SEG_FILE, SR_FILE, PDF_OBJECT_FILE = "seg.dcm", "sr.dcm", "pdf.dcm"
SENT_FILE = ".sent.json"


class SentNote(BaseModel):
    """The last version of a result of which a PACS stored anything, known by the UID of its SR.

    `stored` has the UIDs of the objects that the PACS at `to` took. The version `is_settled` if
    sending it again would store nothing more.
    """

    format: Literal[1] = 1
    report_uid: str
    to: str
    stored: tuple[str, ...]
    is_settled: bool


def stored_objects(folder: Path) -> list[Path]:
    """The DICOM objects that a result folder holds."""
    paths = [folder / name for name in (SEG_FILE, SR_FILE, PDF_OBJECT_FILE)]
    return [path for path in paths if path.exists()]


def read_sent_note(folder: Path) -> SentNote | None:
    try:
        return SentNote.model_validate_json((folder / SENT_FILE).read_bytes())
    except (OSError, ValidationError):
        return None
