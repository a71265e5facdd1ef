"""What a PACS answered for each object, in words."""

from dataclasses import dataclass
from typing import Literal, Self

# By the start of a status in hexadecimal (PS3.4 B.2.3 and C.4, and PS3.7 annex C).
_MEANINGS = {
    "A7": "it is out of resources, as when its disk is full",
    "A801": "it does not know our AE title as a destination",
    "A9": "the data does not match its kind of object",
    "C": "it could not understand or process the data",
    "0110": "its own processing failed",
    "0122": "it does not take this kind of object",
    "0124": "we are not authorised",
}
_KIND_NOT_TAKEN, _ALREADY_STORED = 0x0122, 0x0111


class PacsError(Exception):
    """A PACS could not be reached, or would not talk to us. The message names no patient."""


@dataclass(frozen=True)
class Answer:
    """What became of one object. Sending it again can help only if it has "failed".

    `comment` is the PACS's own text. It may name the patient, so it is not for a log.
    """

    outcome: Literal["stored", "not supported", "failed"]
    reason: str = ""
    comment: str = ""

    @classmethod
    def of_status(cls, status: int, comment: str = "") -> Self:
        is_warning = status >> 12 == 0xB or status in (0x0001, 0x0107, 0x0116)
        if status in (0, _ALREADY_STORED) or is_warning:
            return cls("stored")
        outcome: Literal["not supported", "failed"]
        outcome = "not supported" if status == _KIND_NOT_TAKEN else "failed"
        comment = "".join(filter(str.isprintable, comment))
        return cls(outcome, f"the PACS refused it: {meaning(status)}", comment)


NOT_SUPPORTED = Answer("not supported", "the PACS does not take this kind of object")


def meaning(status: int) -> str:
    """A failure's DICOM status in words."""
    digits = f"{status:04X}"
    words = next((words for start, words in _MEANINGS.items() if digits.startswith(start)), "")
    return f"{words} (status {digits})" if words else f"its status was {digits}"
