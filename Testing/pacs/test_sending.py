import json
import socket
import ssl
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from pydicom.uid import ImplicitVRLittleEndian, SegmentationStorage

from drawn_results import drawn_analysis
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.sending import is_sent, send_result
from LungCADLib.reports.dicom_items import item
from LungCADLib.results.export import export_review
from pacs.nodes import HOST, Archive, free_port


def send(folder, address, *options):
    return main(["send", str(folder), "--to", address, *map(str, options)])


def test_a_result_arrives_whole_and_with_the_same_uids_each_time(result, capsys):
    with Archive(syntaxes=[ImplicitVRLittleEndian]) as pacs:
        assert not is_sent(result)
        assert send(result, pacs.address) == 0
        assert is_sent(result)
        assert send(result, pacs.address, "--title", "CAD2") == 0
    first, again = pacs.received[:5], pacs.received[5:]
    assert [one.Modality for one in first] == ["OT", "OT", "OT", "SEG", "SR"]
    assert [one.SOPInstanceUID for one in first] == [one.SOPInstanceUID for one in again]
    assert pacs.callers == ["LUNGCAD"] * 5 + ["CAD2"] * 5
    assert len({one.StudyInstanceUID for one in first}) == 1
    for one in first:
        assert "not reviewed" in one.SeriesDescription
        for keyword in ("PatientName", "StudyDescription"):
            assert one.get_item(keyword).value.rstrip() == "王^小明".encode("gbk")
    assert "key images, outlines (SEG), measurements (SR)" in capsys.readouterr().out


def test_key_images_show_a_summary_and_then_each_nodule_with_its_axes(result):
    with Archive() as pacs:
        send(result, pacs.address)
    summary, *nodules = pacs.of("OT")
    assert [one.InstanceNumber for one in (summary, *nodules)] == [1, 2, 3]
    assert "NOT REVIEWED" in summary.ImageComments
    assert "Lung-RADS" in summary.ImageComments
    for image, id in zip(nodules, ("N1", "N2"), strict=True):
        assert f"nodule {id}" in image.ImageComments
        red, _, blue = np.moveaxis(image.pixel_array.astype(int), -1, 0)
        assert np.count_nonzero(blue - red > 100) > 50


def test_an_exam_with_no_mark_says_so(drawn, tmp_path):
    export_review(tmp_path / "negative", drawn[0], drawn_analysis(drawn[0], []))
    with Archive() as pacs:
        assert send(tmp_path / "negative", pacs.address) == 0
    assert [one.Modality for one in pacs.received] == ["OT", "SR"]
    assert "no nodule" in pacs.received[0].ImageComments


def test_a_signed_report_names_the_unread_one_that_was_sent(result, sign):
    with Archive() as pacs:
        send(result, pacs.address)
        sign(result)
        assert not is_sent(result)
        send(result, pacs.address)
    unread, signed = pacs.of("SR")
    (series,) = signed.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == unread.SOPInstanceUID
    assert signed.SeriesDescription.endswith("(signed)")
    assert pacs.of("DOC")[0].EncapsulatedDocument.startswith(b"%PDF")


def test_a_pacs_that_takes_no_seg_gets_the_rest(result, capsys):
    with Archive(refused=[SegmentationStorage]) as pacs:
        assert send(result, pacs.address) == 1
    assert {one.Modality for one in pacs.received} == {"OT", "SR"}
    assert "outlines (SEG), because the PACS does not take this kind" in capsys.readouterr().err
    assert is_sent(result)


def test_after_a_full_disk_only_what_is_missing_is_sent_again(result):
    full = item(Status=0xA700, ErrorComment="No room for Doe")
    with Archive(answer=lambda dataset: full if dataset.Modality == "SEG" else 0) as pacs:
        delivery = send_result(result, destination := Destination.parse(pacs.address))
        assert "out of resources" in delivery.summary
        assert "No room for Doe" in delivery.summary
        assert "Doe" not in delivery.describe(with_comments=False)
        assert not is_sent(result)
        pacs.answer = lambda dataset: 0
        assert send_result(result, destination, only_missing=True).is_complete
    assert [one.Modality for one in pacs.received] == ["OT", "OT", "OT", "SR", "SEG"]


def test_a_pacs_that_is_down_silent_or_does_not_know_us_is_told_apart(result):
    def summary(address):
        delivery = send_result(result, replace(Destination.parse(address), patience_seconds=0.5))
        assert not delivery.is_settled
        return delivery.summary

    assert "refused" in summary(f"ARCHIVE@{HOST}:{free_port()}").partition("reached")[2]
    with socket.create_server((HOST, 0)) as silent:
        assert "did not answer" in summary(f"ARCHIVE@{HOST}:{silent.getsockname()[1]}")
    with Archive(callers=["CT1"]) as pacs:
        delivery = send_result(result, Destination.parse(pacs.address))
    assert "as LUNGCAD to ARCHIVE: Calling AE title not recognised" in delivery.summary


def server_tls(certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificates["pacs"])
    context.load_verify_locations(certificates["us"][0])
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def tls_settings(folder, certificates, trusted):
    files = dict(zip(("certificate", "key"), certificates["us"], strict=True))
    files["trusted"] = certificates[trusted][0]
    lines = [f"{name} = '{path}'" for name, path in files.items()]
    (folder / "node.toml").write_text("\n".join(["[tls]", *lines]))
    return "--settings", folder / "node.toml"


def test_tls_sends_only_to_a_trusted_pacs(result, certificates, tmp_path, capsys):
    with Archive(tls=server_tls(certificates)) as pacs:
        assert send(result, pacs.address, *tls_settings(tmp_path, certificates, "stranger")) == 1
        assert "certificate verify failed" in capsys.readouterr().err
        assert not pacs.received
        assert send(result, pacs.address, *tls_settings(tmp_path, certificates, "pacs")) == 0


@contextmanager
def web_pacs(status, headers, body=b"", tls=None):
    """A web server that gives one answer to everything. It yields its URL and what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append((self.path, self.headers.get("Authorization")))
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(tls)}://{HOST}:{server.server_port}/dicom-web", asked
        finally:
            server.shutdown()


JSON = {"Content-Type": "application/dicom+json; charset=utf-8"}
FAILURE = json.dumps(item(FailedSOPSequence=[item(FailureReason=0xA700)]).to_json_dict()).encode()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((202, JSON, FAILURE), "out of resources"),
        ((409, JSON, FAILURE), "out of resources"),
        ((200, {"Content-Type": "text/html"}, b"<form>Log in</form>"), "login page"),
        ((200, JSON, b"<form>"), "does not confirm"),
        ((200, JSON, b'{"00081199": {"vr": "SQ"}}'), "did not keep it"),
        ((302, {"Location": "/login?token=1"}), "redirects to /login,"),
        ((401, {}), "HTTP 401"),
        ((503, {}), "HTTP 503"),
    ],
)
def test_dicomweb_counts_as_sent_only_what_is_confirmed(result, capsys, answer, reason):
    with web_pacs(*answer) as (url, asked):
        assert send(result, url.replace("//", "//user:secret@")) == 1
    said = capsys.readouterr().err
    assert reason in said
    assert "secret" not in said
    assert set(asked) == {("/dicom-web/studies", "Basic dXNlcjpzZWNyZXQ=")}
    assert not is_sent(result)


def test_dicomweb_uses_the_sites_certificates(result, certificates, tmp_path, capsys):
    with web_pacs(401, {}, tls=server_tls(certificates)) as (url, _):
        for trusted, reason in (("stranger", "certificate verify failed"), ("pacs", "HTTP 401")):
            send(result, url, *tls_settings(tmp_path, certificates, trusted))
            assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    "address", ["pacs:104", "A@pacs", "A@pacs:70000", "SEVENTEEN_LETTERS@pacs:104", "http://"]
)
def test_an_address_that_is_not_whole_is_refused(address):
    with pytest.raises(InputError, match=r"TITLE@HOST:PORT|1 to 16"):
        Destination.parse(address)


def test_the_saved_form_of_an_address_still_works():
    assert str(Destination.parse("pacs.example:104", "CTK")) == "CTK@pacs.example:104"
    assert Destination.parse("A@[::1]:104").host == "::1"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "sr.dcm").unlink(), "nothing to send"),
        (lambda folder: (folder / "findings.json").unlink(), "not a result"),
        (lambda folder: (folder / "seg.dcm").write_bytes(b""), "damaged"),
        (lambda f: (f / "seg.dcm").write_bytes((f / "seg.dcm").read_bytes()[:-500]), "damaged"),
    ],
)
def test_a_spoiled_result_is_not_sent(result, capsys, spoil, cause):
    spoil(result)
    with Archive() as pacs:
        assert send(result, pacs.address) == 2
    assert cause in capsys.readouterr().err
    assert not pacs.received
