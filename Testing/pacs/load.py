"""Many studies from several senders at once, while the listener is killed."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
from pynetdicom import AE

from dicom_files import ct_slices
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.folder import read_source
from LungCADLib.tables import read_table
from pacs.nodes import HOST
from pacs.studies import chest


def push(port, images, title="CT1", tls=None):
    """Send images until one gets no answer. It gives the status of each that did."""
    sender, statuses = AE(title), []
    sender.add_requested_context(images[0].SOPClassUID, images[0].file_meta.TransferSyntaxUID)
    link = sender.associate(HOST, port, ae_title="LUNGCAD", tls_args=tls and (tls, HOST))
    with suppress(RuntimeError):  # The connection is gone.
        for image in images:
            if "Status" not in (status := link.send_c_store(image)):
                break
            statuses.append(status)
        link.release()
    return statuses


def _send_study(port, number):
    """As a scanner does: an image that was confirmed is never sent again."""
    images = ct_slices(chest(12), PatientID=f"MRN-{number}")
    study_uid = images[0].StudyInstanceUID
    while images := images[sum(status.Status == 0 for status in push(port, images)) :]:
        time.sleep(0.3)
    return study_uid


def run_load(listener, pacs, studies, senders):
    """Kill the listener once as images arrive, and once as results leave.

    It gives the study UIDs, and the memory of the listener and its worker by number of results.
    """
    memory_mb = {}

    def results():
        process, count = psutil.Process(listener.process.pid), len(listener.results())
        with suppress(psutil.Error):
            sizes = [one.memory_info().rss / 1e6 for one in (process, *process.children())]
            memory_mb.setdefault(count, (sizes[0], sum(sizes[1:])))
        return count

    chest(12)
    with ThreadPoolExecutor(senders) as pool:
        sent = pool.map(lambda number: _send_study(listener.port, number), range(studies))
        listener.until(lambda: len(list(listener.out.glob(".received/studies/*/*"))) > 20)
        listener.kill()
        listener.start()
        listener.until(lambda: results() > studies // 5 and pacs.of("OT"), 3000)
        listener.kill()
        listener.start()
        listener.until(lambda: results() == studies, 3000)
        study_uids = list(sent)
    listener.until(listener.is_idle, 3000)
    return study_uids, memory_mb


def assert_none_lost_or_doubled(listener, pacs, study_uids):
    """A repeat under the same UID is no double: a PACS stores it once."""
    objects = {one.SOPInstanceUID: one for one in pacs.received}.values()
    assert {one.StudyInstanceUID for one in objects} == set(study_uids)
    for modality in ("SR", "SEG", "OT"):
        series = {
            (o.StudyInstanceUID, o.SeriesInstanceUID) for o in objects if o.Modality == modality
        }
        assert Counter(study for study, _ in series) == Counter(study_uids), listener.log
    assert len(listener.results()) == len(study_uids)
    for folder in listener.results():
        assert read_scan(*read_source(folder)).volume.grid.shape == chest(12).grid.shape

    def statuses():
        return [row.get("status") for row in read_table(listener.out / "summary.csv", [])]

    listener.until(lambda: statuses() == ["ok"] * len(study_uids))
