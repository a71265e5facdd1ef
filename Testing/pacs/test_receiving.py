import socket
import ssl
import subprocess
from contextlib import contextmanager

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from dicom_files import ct_slices, enhanced, save, small_ct
from LungCADLib.imaging.reading import read_scan
from LungCADLib.pacs.inbox import Inbox
from LungCADLib.pacs.receiving import receiving
from LungCADLib.pacs.settings import NodeSettings
from pacs.load import push
from pacs.nodes import HOST, program, storescu

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR")


@contextmanager
def node(folder, **options):
    settings = NodeSettings(**{"min_free_gb": 0} | options)
    inbox = Inbox(folder / "inbox", settings)
    with receiving(settings, HOST, inbox) as port:
        yield port, inbox


def files(inbox):
    return sorted(inbox.studies.glob("*/*"))


@pytest.mark.parametrize(
    ("tool", "proposal"),
    [
        ("dcmconv +ti", "-xi"),
        ("dcmconv +tb", "-xb"),
        ("dcmconv +td", "-xd"),
        ("dcmcrle", "-xr"),
        ("dcmcjpeg +e1", "-xs"),
        ("dcmcjpls", "-xt"),
    ],
)
def test_a_series_in_any_encoding_reads_as_it_was_sent(tmp_path, tool, proposal):
    if not program("storescu"):
        pytest.skip("DCMTK is not installed")
    volume, (name, *options) = small_ct(shape=(3, 24, 32)), tool.split()
    for path in save(ct_slices(volume), tmp_path / "ct").iterdir():
        subprocess.run([program(name), *options, path, path], check=True)
    with node(tmp_path) as (port, inbox):
        assert storescu(port, tmp_path / "ct", proposal).returncode == 0
    syntaxes = [pydicom.dcmread(one).file_meta.TransferSyntaxUID for one in (path, files(inbox)[0])]
    assert syntaxes[0] == syntaxes[1]
    assert np.array_equal(read_scan(inbox.studies).volume.voxels, volume.voxels)


def test_a_lossy_encoding_is_taken_only_if_no_other_is_offered(tmp_path):
    sender = AE("CT1")
    sender.add_requested_context(uid.CTImageStorage, [uid.JPEG2000, uid.ExplicitVRLittleEndian])
    others = [uid.JPEGExtended12Bit, uid.HTJ2KLossless, "1.2.840.10008.1.2.8.1"]
    for syntax in others:
        sender.add_requested_context(uid.CTImageStorage, syntax)
    sender.add_requested_context(uid.CTImageStorage, uid.MPEG2MPML)
    with node(tmp_path) as (port, _):
        link = sender.associate(HOST, port)
        taken = [context.transfer_syntax[0] for context in link.accepted_contexts]
        link.release()
    assert taken == [uid.ExplicitVRLittleEndian, *others]


def test_a_repeat_leaves_the_files_alone_and_a_restart_finds_the_queue(tmp_path):
    images = ct_slices(small_ct())[:3]
    with node(tmp_path) as (port, inbox):
        push(port, images)
        (turn,) = inbox.queue.turns()
        stamps = [path.stat().st_mtime_ns for path in files(inbox)]
        assert [status.Status for status in push(port, images)] == [0, 0, 0]
    assert [path.stat().st_mtime_ns for path in files(inbox)] == stamps
    inbox.queue.done(turn)  # Its work began before the repeat came, so that does not count.
    with node(tmp_path) as (_, again):
        assert turn.name in again.queue
        assert not again.queue.due()


def test_no_received_value_becomes_a_path(tmp_path):
    images = ct_slices(small_ct(), StudyInstanceUID="../../study", SeriesInstanceUID="a/b")[:1]
    images[0].SOPInstanceUID = "../image"
    with node(tmp_path / "deep") as (port, inbox):
        assert push(port, images)[0].Status == 0
    assert list(tmp_path.rglob("*.dcm")) == files(inbox)
    assert "image" not in files(inbox)[0].name


@pytest.mark.parametrize(
    ("limit", "kept", "comment"),
    [
        ({"min_free_gb": 1e9}, 0, "of disk would be free"),
        ({"max_study_gb": 6e-6}, 2, "study is over the limit"),
        ({"max_image_mb": 0.001}, 0, "image is over the limit"),
    ],
)
def test_past_a_limit_it_is_out_of_resources(tmp_path, limit, kept, comment):
    with node(tmp_path, **limit) as (port, inbox):
        statuses = push(port, ct_slices(small_ct())[:4])
    assert [status.Status for status in statuses] == [0] * kept + [0xA700] * (4 - kept)
    assert comment in statuses[-1].ErrorComment
    assert len(files(inbox)) == kept


def test_an_image_that_is_dropped_for_its_size_does_not_spoil_the_next(tmp_path):
    large, small = (enhanced(ct_slices(small_ct(shape=(n, 256, 256)))) for n in (28, 2))
    with node(tmp_path, max_image_mb=1.5) as (port, inbox):
        assert [status.Status for status in push(port, [large, small])] == [0xA700, 0]
    assert pydicom.dcmread(*files(inbox)).PixelData == small.PixelData


def test_an_image_without_a_study_is_refused(tmp_path):
    with node(tmp_path) as (port, inbox):
        assert push(port, ct_slices(small_ct(), StudyInstanceUID="")[:1])[0].Status == 0xC000
    assert not files(inbox)


def test_only_named_callers_get_in(tmp_path, caplog):
    images = ct_slices(small_ct())[:1]
    with node(tmp_path, callers=["CT1"]) as (port, _):
        assert not push(port, images, "CT2")
        assert push(port, images, "CT1")
    assert "Refused a call from 'CT2'" in caplog.text


def test_with_tls_only_a_trusted_caller_gets_in_and_a_silent_one_holds_nobody_up(
    tmp_path, certificates
):
    def calling_as(name):
        context = ssl.create_default_context(cafile=certificates["us"][0])
        context.load_cert_chain(*certificates[name])
        return context

    ours, key = certificates["us"]
    tls = {"certificate": ours, "key": key, "trusted": certificates["pacs"][0]}
    images = ct_slices(small_ct())[:1]
    with node(tmp_path, tls=tls) as (port, inbox), socket.create_connection((HOST, port)):
        assert not push(port, images)
        assert not push(port, images, tls=calling_as("stranger"))
        assert not files(inbox)
        assert push(port, images, tls=calling_as("pacs"))[0].Status == 0
