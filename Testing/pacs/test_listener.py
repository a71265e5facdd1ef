import socket
from datetime import datetime

import pytest

from dicom_files import ct_slices, small_ct
from LungCADLib.errors import InputError
from LungCADLib.pacs.listener import listen
from LungCADLib.pacs.settings import NodeSettings
from LungCADLib.results.folder import read_findings
from LungCADLib.workflows.batch.worklist import read_worklist
from pacs.load import assert_none_lost_or_doubled, push, run_load
from pacs.nodes import HOST, Archive, Listener, free_port
from pacs.studies import chest


def test_two_kills_lose_nothing_and_double_nothing(tmp_path):
    with (
        Archive() as pacs,
        Listener(tmp_path, "--quiet-seconds", 5, "--to", pacs.address) as listener,
    ):
        study_uids, _ = run_load(listener, pacs, studies=2, senders=2)
        assert_none_lost_or_doubled(listener, pacs, study_uids)


def test_late_images_a_late_prior_a_pacs_that_is_down_and_deleting(tmp_path):
    today = ct_slices(chest(14), StudyDate="20240305")
    before = ct_slices(chest(8), StudyDate="20230305")
    port = free_port()
    options = ("--quiet-seconds", 2, "--to", f"ARCHIVE@{HOST}:{port}")
    with Listener(tmp_path, *options, settings="delete_after_days = 0") as listener:
        push(listener.port, today[10:])
        listener.until(lambda: "It will be sent again" in listener.log)
        with Archive(port) as pacs:
            listener.until(listener.is_idle)
            push(listener.port, today)
            listener.until(listener.is_idle)
            (later,) = listener.results()
            assert f"{len(today)} slices" in listener.log
            assert len(pacs.of("SR")) == 2

            count = len(pacs.received)
            push(listener.port, today[:5])
            listener.until(listener.is_idle)
            assert len(pacs.received) == count

            push(listener.port, before)
            listener.until(listener.is_idle)
        assert [one.StudyDate for one in pacs.of("SR")[2:]] == ["20230305", "20240305"]
        assert "growing" in [nodule.change for nodule in read_findings(later).nodules]

        push(listener.port, ct_slices(small_ct(), BodyPartExamined="HEAD", PatientID="2"))
        push(listener.port, ct_slices(small_ct(), PatientID="3"))  # It shows no lungs.
        listener.until(listener.is_idle)
        listener.until(lambda: len(read_worklist(listener.out)) == 3)
        states = sorted(case.state for case in read_worklist(listener.out))
        assert states == ["failed", "unread", "unread"]

        findings = read_findings(later).with_signature("Test Reader", "", datetime.now())
        (later / "findings.json").write_text(findings.model_dump_json(), encoding="utf-8")
        listener.kill()
        listener.start()
        listener.until(lambda: listener.log.count("images were deleted") == 2)
    kept = sorted(len(list(study.iterdir())) for study in listener.out.glob(".received/studies/*"))
    assert kept == [14, len(before)]
    assert not any(word in listener.log for word in ("Phantom", "MRN", "Traceback"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('address = "0.0.0.0"', "must list the AE titles"),
        ("quiet = 3", "quiet is not a known name"),
        ("quiet_seconds = -1", "quiet_seconds must be at least 0"),
        ('callers = ["MUCH_TOO_LONG_A_TITLE"]', "1 to 16"),
        ('to = "archive"', "TITLE@HOST:PORT"),
        ("port = ", "not a TOML file"),
        ('[tls]\ncertificate = "none.pem"', "none.pem"),
        ("[tls]", "must name a certificate"),
        ("", "cannot listen on port"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(tmp_path, settings, cause):
    (tmp_path / "node.toml").write_text(settings)
    with socket.create_server((HOST, 0)) as taken, pytest.raises(InputError, match=cause):
        listen(
            NodeSettings.read(
                tmp_path / "node.toml", out=tmp_path / "out", port=taken.getsockname()[1]
            )
        )


def test_the_settings_of_the_manual_are_valid(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "pacs.md").read_text(encoding="utf-8")
    blocks = [block.partition("```")[0] for block in page.split("```toml")[1:]]
    (tmp_path / "node.toml").write_text("\n".join(blocks))
    settings = NodeSettings.read(tmp_path / "node.toml", port=104, to=None)
    assert (settings.port, settings.to) == (104, "ARCHIVE@10.0.0.5:104")
    assert settings.tls.key == tmp_path / "lungcad.key"
    assert all(f"{name}`" in page or f"[{name}]" in page for name in NodeSettings.model_fields)
