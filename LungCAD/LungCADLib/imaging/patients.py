"""The one rule for whether two exams are of the same patient."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True)
class PatientKeys:
    """Pseudonyms that tell patients apart without naming them. Unknown ones are empty.

    `code` stands for the ID however it is spelled, and `birth` for that with the birth date.
    `listed` stands for the ID that a batch's list gave. `written` stands for the ID and the birth
    date exactly as the header has them: it is all that versions before 0.3 stored.
    """

    written: str = ""
    code: str = ""
    birth: str = ""
    listed: str = ""

    def __bool__(self) -> bool:
        return bool(self.written or self.listed)

    @property
    def known(self) -> set[str]:
        """The keys that are not empty. Two exams of one patient share at least one."""
        return {self.written, self.code, self.birth, self.listed} - {""}

    @property
    def pseudonym(self) -> str:
        """The one key to show for this patient, or to group exams by."""
        return self.listed or self.birth or self.code or self.written

    def listed_as(self, patient_id: str) -> "PatientKeys":
        """These keys, for a patient whom a list calls `patient_id`."""
        return replace(self, listed=patient_keys(patient_id).code)


def patient_code(text: str) -> str:
    """A patient's ID in one spelling, so that "LIDC-IDRI-0001" and "lidc_idri 1" are equal.

    Letter case, separators and what a spreadsheet does to a number (0012 to 12, or to 12.0) make
    no difference. "1-12" and "11-2" stay apart. A blank ID gives an empty code.
    """
    text = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFKC", text).casefold().strip())
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    return "-".join(part.lstrip("0") or "0" for part in parts) or text


@lru_cache(maxsize=256)
def patient_keys(patient_id: str, birth_date: str = "") -> PatientKeys:
    """The keys for an ID and a birth date, which is written as in DICOM or left empty."""
    code, born = patient_code(patient_id), re.sub(r"\D", "", birth_date)
    if not code:
        return PatientKeys()
    return PatientKeys(_key(patient_id, birth_date), _key(code, ""), born and _key(code, born))


def same_patient(first: PatientKeys, second: PatientKeys) -> bool:
    """Whether the IDs have one `patient_code`, and the birth dates, where both are known, agree.

    A list's word counts above the headers'. Two exams that name nobody are not the same patient.
    """
    if first.listed and second.listed:
        return first.listed == second.listed
    if first.code and first.code == second.code:
        return first.birth == second.birth or not (first.birth and second.birth)
    return bool(first.known & second.known)


def are_different_patients(first: PatientKeys, second: PatientKeys) -> bool:
    """Whether both exams name somebody, and not the same patient."""
    return bool(first and second) and not same_patient(first, second)


def _key(patient: str, birth_date: str) -> str:
    # A slow hash, since the key is stored with results and hospital numbers are short.
    return hashlib.pbkdf2_hmac("sha256", patient.encode(), birth_date.encode(), 10_000)[:8].hex()
