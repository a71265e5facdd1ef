"""Slicer's DICOM database, and its settings for reaching a PACS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ctk
import slicer

from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.patients import patient_code
from LungCADLib.pacs.destination import OWN_TITLE, Destination
from LungCADLib.pacs.tls import Tls
from LungCADLib.review.identity import Identity, read_identity

_MODALITY, _DESCRIPTION = "0008,0060", "0008,103e"
# Fewer are a localiser, a dose report or key images.
_FEWEST_IMAGES = 20


@dataclass(frozen=True)
class StoredSeries:
    """A CT in the database."""

    identity: Identity
    description: str
    files: tuple[Path, ...]

    @property
    def title(self) -> str:
        return f"{self.identity.study_date} · {self.description} ({len(self.files)} images)"


def earlier_cts(today: Identity) -> list[StoredSeries]:
    """The same patient's CTs of earlier days, the latest and then the finest first."""
    database, found = slicer.dicomDatabase, []
    if not (database and database.isOpen and today.patient_id):
        return []
    # A patient whose name was spelt in two ways has two entries.
    for patient in database.patients():
        stored_id = database.fieldForPatient("PatientID", patient)
        if patient_code(stored_id) != patient_code(today.patient_id):
            continue
        for study in database.studiesForPatient(patient):
            for files in map(database.filesForSeries, database.seriesForStudy(study)):
                if len(files) < _FEWEST_IMAGES or database.fileValue(files[0], _MODALITY) != "CT":
                    continue
                identity = read_identity(SourceFile(Path(files[0])))
                if identity and identity.is_earlier_exam_of(today):
                    description = database.fileValue(files[0], _DESCRIPTION) or "CT"
                    found.append(StoredSeries(identity, description, tuple(map(Path, files))))
    return sorted(found, key=lambda ct: (ct.identity.study_date, len(ct.files)), reverse=True)


def add_to_database(files: Sequence[Path]) -> bool:
    """Copy DICOM files into the database, if there is one. It holds each object once."""
    database = slicer.dicomDatabase
    if not (database and database.isOpen):
        return False
    indexer = ctk.ctkDICOMIndexer()
    indexer.addListOfFiles(database, [str(file) for file in files], True)
    indexer.waitForImportFinished()
    return True


def destination(address: str, called_title: str, own_title: str) -> Destination:
    """The site's PACS, with the login and the TLS files of Slicer's own DICOM settings."""
    from DICOMLib.DICOMProcesses import DICOMProcessTLSMixin
    from DICOMLib.DICOMUtils import getGlobalDICOMAuth

    # CTK is the title that Slicer calls when none is set.
    pacs = Destination.parse(address, called_title or "CTK", own_title or OWN_TITLE)
    if pacs.url:
        auth = None if pacs.login else getGlobalDICOMAuth()
        return replace(pacs, login=(auth.username, auth.password)) if auth else pacs
    files = DICOMProcessTLSMixin()
    files.tlsSettingsKeyPrefix = "Client"
    if not files.tlsEnabled:
        return pacs
    trusted = tuple(map(Path, files.caCertFiles))
    # Like Slicer's own sender, this trusts a certificate whatever host it names.
    tls = Tls(Path(files.tlsCertFile), Path(files.tlsPrivateKey), trusted, check_name=False)
    return replace(pacs, tls=tls)
