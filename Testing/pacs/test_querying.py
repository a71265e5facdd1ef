from datetime import date

import pytest
from pynetdicom import AE, evt
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind

from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.querying import earlier_chest_studies, fetch
from LungCADLib.pacs.statuses import PacsError
from LungCADLib.reports.dicom_items import item
from pacs.nodes import HOST

# Each study's UID, with its patient, date, modality and description.
STUDIES = {
    "1.1": ("P1", "20200101", "CT", "CT Chest"),
    "1.2": ("P1", "20210101", "CT", "TC TORAX"),
    "1.3": ("P1", "20220101", "CT", "Protocol 7"),
    "1.4": ("P1", "20220601", "CR", "Chest PA"),
    "1.5": ("P1", "20230101", "CT", "CT Abdomen"),
    "1.6": ("P2", "20230601", "CT", "CT Chest"),
    "1.7": ("P1", "20240305", "CT", "CT Chest"),
}


@pytest.fixture(scope="module")
def pacs():
    """A PACS that ignores what is asked of a study, and offers no retrieving."""

    def find(event):
        asked = event.identifier
        if asked.QueryRetrieveLevel == "SERIES":
            yield 0xFF00, item(Modality=STUDIES[asked.StudyInstanceUID][2])
            return
        for uid, (patient, day, _, words) in STUDIES.items():
            study = item(StudyInstanceUID=uid, PatientID=patient, StudyDescription=words)
            study.StudyDate, study.IssuerOfPatientID = day, "NORTH"
            yield 0xFF00, study

    node = AE("ARCHIVE")
    node.add_supported_context(StudyRootQueryRetrieveInformationModelFind)
    server = node.start_server((HOST, 0), False, evt_handlers=[(evt.EVT_C_FIND, find)])
    yield Destination("ARCHIVE", HOST, server.server_address[1])
    node.shutdown()


@pytest.mark.parametrize(
    ("patient", "today", "wanted"),
    [
        ({"PatientID": "P1"}, date(2024, 3, 5), ["1.2", "1.3"]),
        ({"PatientID": "P1"}, date(2021, 6, 1), ["1.2"]),
        ({"PatientID": "P1"}, date(2020, 1, 1), []),
        ({"PatientID": "P1", "IssuerOfPatientID": "SOUTH"}, date(2024, 3, 5), []),
        ({"PatientID": "P*"}, date(2024, 3, 5), []),
    ],
)
def test_it_finds_this_patients_last_chest_and_a_later_ct_that_may_be_one(
    pacs, patient, today, wanted
):
    assert earlier_chest_studies(pacs, item(**patient), today) == wanted


def test_a_pacs_that_does_not_retrieve_says_so(pacs):
    with pytest.raises(PacsError, match="none of the services"):
        fetch(pacs, "1.2")
