"""What is known of an exam before it is read: from its files, and from the clinician."""

from datetime import date
from typing import Literal

from LungCADLib.findings.measures import Point
from LungCADLib.guidelines.facts import Exam as Exam
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.imaging.patients import PatientKeys
from LungCADLib.imaging.scan import Technique


class ScanFacts(Frozen):
    """What the scan's own files say of it.

    `patient_key` tells patients apart without naming them, and `signature` tells scans apart.
    `age_years` and `sex` count where the clinician gave none.
    """

    name: str
    signature: str
    center_lps_mm: Point
    slice_thickness_mm: float
    series_uid: str | None = None
    study_date: date | None = None
    patient_key: str | None = None
    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    whole_lungs: bool = False
    technique: Technique = Technique()
    patient_keys: PatientKeys = PatientKeys()

    @property
    def patient(self) -> PatientKeys:
        """Who the patient is. Results before 0.3.0 have only `patient_key`."""
        return self.patient_keys or PatientKeys(self.patient_key or "")
