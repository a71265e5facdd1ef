"""The patient and the exam, as the heading of the page and of the text."""

from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.wording import NOTICE, plain_text


def identity(scan: Scan, findings: Findings) -> dict[str, str]:
    """The patient and the exam, by label. What is not known is left out."""
    series, patient = scan.series, findings.known_patient
    facts = {
        **(_patient(scan) if series else {"Scan": findings.scan.name}),
        "Age": patient.age_years and f"{patient.age_years:.0f}",
        "Sex": patient.sex,
        "Date": findings.scan.study_date,
        "Series": series and f"{series.number or ''} {series.description}",
        "Slices": f"{scan.slice_thickness_mm:g} mm",
    }
    lines = {label: " ".join(str(value or "").split()) for label, value in facts.items()}
    return {label: value for label, value in lines.items() if value}


def report_text(scan: Scan, findings: Findings) -> str:
    """The whole report as text, under the patient and the date."""
    heading = ". ".join(f"{label}: {value}" for label, value in identity(scan, findings).items())
    return f"{heading}.\n\n{plain_text(findings)}\n\n{NOTICE}"


def _patient(scan: Scan) -> dict[str, object]:
    from LungCADLib.imaging.dicom.headers import quiet_pydicom, read_source_datasets

    assert scan.series
    try:
        source = read_source_datasets(scan.series.files[:1])[0]
    except OSError:  # A scene can outlive its DICOM files.
        return {"Scan": scan.series.uid}
    with quiet_pydicom():
        return {
            "Patient": ", ".join(filter(None, str(source.get("PatientName") or "").split("^"))),
            "ID": source.get("PatientID"),
            "Accession": source.get("AccessionNumber"),
        }
