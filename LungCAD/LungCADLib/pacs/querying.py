"""Asking a PACS for a patient's last chest CT, by C-FIND and C-MOVE."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from pydicom.dataset import Dataset
from pynetdicom import Association

from LungCADLib.imaging.dicom.attributes import text
from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.dimse import associated
from LungCADLib.pacs.statuses import PacsError, meaning
from LungCADLib.reports.dicom_items import item

# The Study Root query and retrieve services.
_FIND, _MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
_CHEST = re.compile(r"CHEST|TH?ORA[XCK]|LUNG|PULM|POUMON|LDCT|CTPA|\b[CT]AP\b", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"HEAD|BRAIN|SKULL|SINUS|NECK|SPINE|ABD|PELVI|LIVER|KIDNEY|HIP|KNEE|ANKLE|FOOT|HAND|HEART",
    re.IGNORECASE,
)
_PENDING = (0xFF00, 0xFF01)
_MOST_STUDIES = 20
# A PACS may say nothing until it has fetched and sent a whole study.
_MOVE_SECONDS = 600


def earlier_chest_studies(pacs: Destination, image: Dataset, before: date) -> list[str]:
    """The UIDs of the studies that may hold the last chest CT of the patient in `image`.

    They are the latest that is described as a chest and, if there is a later one whose
    description does not tell, that one too. The oldest comes first.
    """
    patient_id = str(image.get("PatientID") or "")
    if not patient_id or re.search(r"[*?\\]", patient_id):  # Those would match other patients.
        return []
    query = item(
        QueryRetrieveLevel="STUDY",
        PatientID=patient_id,
        StudyDate=f"-{before - timedelta(days=1):%Y%m%d}",
        ModalitiesInStudy="CT",
        StudyInstanceUID="",
        StudyDescription="",
        IssuerOfPatientID="",
    )
    if not patient_id.isascii():
        query.SpecificCharacterSet = image.get("SpecificCharacterSet", "")
    found: list[str] = []
    with associated(pacs, [_FIND]) as link:
        # A PACS may ignore any key that it does not support, so its answers are checked.
        studies = [study for study in _find(link, query) if _is_earlier(study, image, before)]
        studies.sort(key=lambda study: text(study, "StudyDate"), reverse=True)
        for study in studies[:_MOST_STUDIES]:
            words = _words_on_cts(link, study)
            if words is not None and _CHEST.search(words):
                return [text(study, "StudyInstanceUID"), *found]
            if words is not None and not found and not _ELSEWHERE.search(words):
                found = [text(study, "StudyInstanceUID")]
    return found


def fetch(pacs: Destination, study_uid: str) -> None:
    """Have the PACS send a study to our own AE title, and wait until it has."""
    query = item(QueryRetrieveLevel="STUDY", StudyInstanceUID=study_uid)
    with associated(pacs, [_MOVE]) as link:
        link.dimse_timeout = _MOVE_SECONDS
        for status, _ in link.send_c_move(query, pacs.own_title, _MOVE):
            # A warning says that some objects failed, such as private ones. If it was a slice,
            # reading the series will notice the gap.
            _check(status, (*_PENDING, 0xB000))


def _is_earlier(study: Dataset, image: Dataset, before: date) -> bool:
    issuers = {str(one.get("IssuerOfPatientID") or "") for one in (study, image)} - {""}
    is_same_patient = study.get("PatientID") == image.PatientID and len(issuers) < 2
    return is_same_patient and "" < text(study, "StudyDate") < f"{before:%Y%m%d}"


def _words_on_cts(link: Association, study: Dataset) -> str | None:
    """How a study and its CT series are described. None if it has no CT."""
    query = item(
        QueryRetrieveLevel="SERIES",
        StudyInstanceUID=text(study, "StudyInstanceUID"),
        SeriesInstanceUID="",
        Modality="CT",
        BodyPartExamined="",
        SeriesDescription="",
    )
    cts = [series for series in _find(link, query) if text(series, "Modality") == "CT"]
    words = [text(one, key) for one in cts for key in ("BodyPartExamined", "SeriesDescription")]
    return " ".join([text(study, "StudyDescription"), *words]) if cts else None


def _find(link: Association, query: Dataset) -> Iterator[Dataset]:
    if not link.is_established:
        raise PacsError("the PACS ended the connection")
    for status, match in link.send_c_find(query, _FIND):
        _check(status, _PENDING)
        if match:
            yield match


def _check(status: Dataset, harmless: tuple[int, ...]) -> None:
    if "Status" not in status:
        raise PacsError("the PACS ended the connection, or did not answer in time")
    if status.Status not in (0, *harmless):
        raise PacsError(f"the PACS refused the request: {meaning(status.Status)}")
