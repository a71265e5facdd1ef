"""Whose scan it is, for the reader's screen. None of this is stored with a result or logged."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Self

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.patients import PatientKeys, patient_keys, same_patient


@dataclass(frozen=True)
class Identity:
    """The patient and the exam of one CT. What its files do not say is empty."""

    name: str = ""
    patient_id: str = ""
    birth_date: date | None = None
    sex: str = ""
    study_date: date | None = None
    series_uid: str = ""

    @classmethod
    def from_dicom(
        cls, name: str, patient_id: str, birth_date: str, sex: str, study_date: str, series_uid: str
    ) -> Self:
        """From the values as DICOM writes them, such as "Doe^Jane" and "19500102"."""
        family, *given = next(filter(None, name.split("=")), "").split("^")
        name = ", ".join(filter(None, (family.strip(), " ".join(" ".join(given).split()))))
        return cls(name, patient_id.strip(), _date(birth_date), sex, _date(study_date), series_uid)

    @property
    def patient(self) -> str:
        """Such as "Doe, Jane (4217)"."""
        if self.name and self.patient_id and self.name != self.patient_id:
            return f"{self.name} ({self.patient_id})"
        return self.name or self.patient_id

    @property
    def banner(self) -> str:
        """The patient, birth date, sex and date of the exam, on one line."""
        parts = (
            self.patient or "No patient name",
            f"born {self.birth_date}" if self.birth_date else "",
            self.sex,
            f"CT of {self.study_date}" if self.study_date else "no date",
        )
        return " · ".join(filter(None, parts))

    @property
    def keys(self) -> PatientKeys:
        """What stored results know this patient by."""
        return patient_keys(self.patient_id, f"{self.birth_date:%Y%m%d}" if self.birth_date else "")

    def title(self, scan_name: str) -> str:
        """The patient, the date and the scan's own name, for a list of scans."""
        return " · ".join(filter(None, (self.patient, str(self.study_date or ""), scan_name)))

    def is_earlier_exam_of(self, today: "Identity") -> bool:
        """Whether this is known to be the same patient, on an earlier day."""
        if not (self.study_date and today.study_date):
            return False
        return same_patient(self.keys, today.keys) and self.study_date < today.study_date


# The attributes that `Identity.from_dicom` takes, in its order.
KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "SeriesInstanceUID"),
)


def read_identity(file: SourceFile) -> Identity | None:
    """The identity in one DICOM file, or None if that can't be read."""
    from LungCADLib.imaging.dicom.headers import quiet_pydicom, read_source_datasets

    with suppress(InputError, OSError), quiet_pydicom():
        (dataset,) = read_source_datasets([file])
        return Identity.from_dicom(*(str(dataset.get(keyword) or "") for keyword in KEYWORDS))
    return None


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text.strip().replace(".", ""))
    return None
