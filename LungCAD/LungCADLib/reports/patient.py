"""Whose exam a report is of."""

from contextlib import suppress
from datetime import date

from LungCADLib.errors import InputError
from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import DicomSeries, Scan
from LungCADLib.reports.template import Wording, one_line


def identity(findings: Findings, scan: Scan | None, say: Wording) -> dict[str, str]:
    """The patient and the exam, by label. What is not known is left out."""
    patient = findings.known_patient
    facts: dict[str, object] = {}
    if scan:
        facts = _from_header(scan.series) if scan.series else {"Scan": findings.scan.name}
    facts["Age"] = patient.age_years and f"{patient.age_years:.0f}"
    facts["Sex"] = patient.sex and say.word(patient.sex)
    facts["Exam date"] = findings.scan.study_date
    return {
        say.word(label): say.text("day", value) if isinstance(value, date) else one_line(str(value))
        for label, value in facts.items()
        if value
    }


def _from_header(series: DicomSeries) -> dict[str, object]:
    from LungCADLib.imaging.dicom.headers import quiet_pydicom, read_source_datasets

    try:
        source = read_source_datasets(series.files[:1])[0]
    except InputError:  # A scene can outlive its DICOM files.
        return {"Scan": series.uid}
    with quiet_pydicom():
        name, born = str(source.get("PatientName") or ""), None
        if not source.get("SpecificCharacterSet"):
            with suppress(UnicodeError):  # Some systems write UTF-8 without saying so.
                name = name.encode("latin-1").decode()
        with suppress(ValueError):
            born = date.fromisoformat(str(source.get("PatientBirthDate")))
        return {
            "Patient": _readable(name),
            "ID": source.get("PatientID"),
            "Born": born,
            "Accession": source.get("AccessionNumber"),
        }


def _readable(name: str) -> str:
    """A DICOM name as people write it: "Doe^Jo^Ann" as "Doe, Jo Ann", in each of its scripts."""
    spellings = []
    for spelling in name.split("="):
        family, _, rest = spelling.partition("^")
        spellings.append(", ".join(filter(None, (family.strip(), rest.replace("^", " ").strip()))))
    return " / ".join(filter(None, spellings))
