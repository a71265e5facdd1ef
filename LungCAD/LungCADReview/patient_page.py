"""The Patient tab: facts about the exam and the patient."""

from typing import Any, get_args

from LungCADLib.findings.exam import Exam
from LungCADLib.guidelines.facts import Category, Patient
from LungCADReview.fields import NOT_SAID, YES_NO, Choices, Fields, titled, value_of
from LungCADReview.session import Session
from LungCADReview.site import EXAM_CHOICES

_CHOICES: Choices = {
    **EXAM_CHOICES,
    "round": titled(NOT_SAID, "baseline", "follow-up"),
    "prior_category": titled(NOT_SAID, *get_args(Category)),
    "incomplete": {
        None: "No",
        "prior-awaited": "A prior is awaited",
        "unreadable": "Part can't be read",
        "infection": "Infection or inflammation",
    },
    "sex": titled(NOT_SAID, "female", "male"),
    "risk": titled(NOT_SAID, "low", "high"),
    **dict.fromkeys(("family_history", "emphysema", "known_cancer", "immunosuppressed"), YES_NO),
}


class PatientPage:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._forms = [
            Fields(holder, "fact_", _CHOICES, self._set)
            for holder in (ui.examBox, ui.patientBox, ui.searchRow)
        ]

    def refresh(self) -> None:
        findings = self._session.findings
        exam, patient = (findings.exam, findings.patient) if findings else (Exam(), Patient())
        age_years = findings and findings.scan.age_years
        hints = {"age_years": f"{age_years:g}, from the scan"} if age_years else {}
        for form in self._forms:
            form.show(dict(exam) | dict(patient), hints)

    def _set(self, name: str, value: Any) -> None:
        self._session.do(
            "Rating again", lambda review: review.set_facts(**{name: value_of(name, value)})
        )
