"""What is known of an exam before it is read: from its files, and from the clinician."""

from datetime import date
from typing import Literal

from LungCADLib.findings.measures import Point
from LungCADLib.guidelines.choice import GuidelineName
from LungCADLib.guidelines.facts import Category, Frozen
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


class Exam(Frozen):
    """Facts about one exam.

    `guideline` replaces the one that its `purpose` calls for. `incomplete` makes the exam
    Lung-RADS 0, and `other_finding` adds the S. `indication` says why the exam was done.
    """

    purpose: Literal["screening", "incidental"] | None = None
    guideline: GuidelineName | None = None
    round: Literal["baseline", "follow-up"] | None = None
    prior_category: Category | None = None
    incomplete: Literal["prior-awaited", "unreadable", "infection"] | None = None
    other_finding: bool = False
    lungs_read: bool = False
    indication: str = ""
