"""The one way to tell whether two spellings name the same patient."""

import re
import unicodedata


def patient_code(text: str) -> str:
    """A patient's ID in one spelling, so that "LIDC-IDRI-0001" and "lidc_idri 1" are equal.

    Letter case, separators and what a spreadsheet does to a number (0012 to 12, or to 12.0) make
    no difference. "1-12" and "11-2" stay apart. A blank ID gives an empty code.
    """
    text = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", text).casefold().strip())
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    return "-".join(part.lstrip("0") or "0" for part in parts) or text
