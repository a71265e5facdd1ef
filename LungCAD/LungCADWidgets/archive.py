"""Slicer's DICOM database, and sending to a PACS."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ctk
import slicer

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.review.identity import Identity, read_identity
from LungCADWidgets.status import wait

_MODALITY, _DESCRIPTION = "0008,0060", "0008,103e"
# Fewer are a localiser, a dose report or key images.
_FEWEST_IMAGES = 20
_PATIENCE_SECONDS = 20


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
        if database.fieldForPatient("PatientID", patient).casefold() != today.patient_id.casefold():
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


def send(files: Sequence[Path], address: str, ae_title: str) -> None:
    """Send to `host:port` by C-STORE, or to a URL by DICOMweb.

    It uses the tools and the settings of Slicer's DICOMSender, but not that class, which fails on
    some Qt 6 builds, and takes a PACS that is silent for 30 s to have stored the file.
    """
    if address.lower().startswith(("http://", "https://")):
        is_stored = _store_by_web(files, address)
    elif place := re.fullmatch(r"(\w[\w.-]*):(\d+)", address):
        is_stored = _store_by_dimse(files, place[1], place[2], ae_title or "CTK")
    else:
        raise InputError(f"The PACS '{address}' is neither host:port nor a DICOMweb URL")
    if not is_stored:
        raise InputError(
            "The read is saved, but the PACS did not take it. Check its address "
            "and AE title under Settings, and then press Send again on the Report tab"
        )


def _store_by_dimse(files: Sequence[Path], host: str, port: str, ae_title: str) -> bool:
    from DICOMLib import DICOMCommand

    tool = DICOMCommand("storescu", [])
    tool.tlsSettingsKeyPrefix = "Client"
    line = [tool.executable, *tool.tlsArguments(), "--required", "--call", ae_title]
    for option in ("--timeout", "--acse-timeout", "--dimse-timeout"):
        line += [option, str(_PATIENCE_SECONDS)]
    line += [host, port, *map(str, files)]
    process = slicer.util.launchConsoleProcess(line, useStartupEnvironment=False)
    wait(process.communicate)
    return process.returncode == 0


def _store_by_web(files: Sequence[Path], url: str) -> bool:
    import pydicom
    from DICOMLib.DICOMUtils import getGlobalDICOMAuth
    from dicomweb_client import DICOMwebClient
    from dicomweb_client.session_utils import create_session_from_auth

    client = DICOMwebClient(url, create_session_from_auth(getGlobalDICOMAuth()))
    with suppress(OSError):  # The client's errors are OSErrors.
        answer = wait(client.store_instances, list(map(pydicom.dcmread, files)))
        return not answer.get("FailedSOPSequence")
    return False
