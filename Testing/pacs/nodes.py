"""DICOM nodes for tests: a PACS in this process, the listener's command, Orthanc and DCMTK."""

import fcntl
import json
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import pydicom
from pynetdicom import AE, AllStoragePresentationContexts, evt

HOST = "127.0.0.1"
# pynetdicom installs programs with the names of DCMTK's.
_SYSTEM_PATH = "/usr/bin:/usr/sbin:/usr/local/bin"


def program(name):
    return shutil.which(name, path=_SYSTEM_PATH)


def until(condition, seconds=300):
    """Wait for something that must happen. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened"
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def validation_errors(path):
    """What dciodvfy calls an error in a DICOM file."""
    said = subprocess.run([program("dciodvfy"), path], capture_output=True).stderr
    return [line for line in said.decode(errors="replace").splitlines() if line.startswith("Error")]


def certificate(folder, name):
    """A self-signed certificate for this computer, and its key."""
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    command = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split()
    command += ["-addext", f"subjectAltName=IP:{HOST}", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run([program("openssl"), *command], check=True, capture_output=True)
    return paths


class Archive:
    """A PACS on loopback that keeps every object it is sent, repeats too.

    `answer` gives its status for an object. It takes no object of the classes `refused`.
    """

    def __init__(self, port=0, refused=(), syntaxes=None, callers=(), tls=None, answer=None):
        self.received, self.callers, self.answer = [], [], answer or (lambda dataset: 0)
        self._ae = AE("ARCHIVE")
        self._ae.require_calling_aet = list(callers)
        for context in AllStoragePresentationContexts:
            kind = context.abstract_syntax
            if kind not in refused and re.search(r"\.1\.1\.(7|66\.4|88\.3\d|104\.1)$", kind):
                self._ae.add_supported_context(kind, syntaxes)
        handlers = [(evt.EVT_C_STORE, self._store)]
        server = self._ae.start_server((HOST, port), False, tls, evt_handlers=handlers)
        self.address = f"ARCHIVE@{HOST}:{server.server_address[1]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ae.shutdown()

    def of(self, modality):
        return [dataset for dataset in self.received if dataset.Modality == modality]

    def _store(self, event):
        dataset = pydicom.dcmread(BytesIO(event.encoded_dataset()))
        self.callers.append(event.assoc.requestor.ae_title)
        if (status := self.answer(dataset)) == 0:
            self.received.append(dataset)
        return status


class Listener:
    """`lungcad listen` in a process of its own. It can be killed, and started again."""

    def __init__(self, folder, *options, settings=""):
        self.out, self.port, self._log = folder / "out", free_port(), folder / "listener.log"
        (folder / "node.toml").write_text(f"min_free_gb = 0\n{settings}")
        self._command = [sys.executable, "-m", "LungCADLib.cli", "listen", "--out", self.out]
        self._command += ["--port", self.port, "--settings", folder / "node.toml", *options]
        self._log.touch()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        starts = self.log.count("Listening")
        with self._log.open("a") as log:
            self.process = subprocess.Popen(list(map(str, self._command)), stdout=log, stderr=log)
        self.until(lambda: self.log.count("Listening") > starts)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def until(self, condition, seconds=300):
        def checked():
            assert self.process.poll() is None, self.log
            return condition()

        return until(checked, seconds)

    def is_idle(self):
        return not any(self.out.glob(".received/to-*/*"))

    def results(self):
        return sorted(path.parent for path in self.out.glob("[!.]*/findings.json"))


def enter_private_network():
    """Bring up loopback, in a network namespace that has nothing else.

    Orthanc and DCMTK's servers listen on every address, so they may be started only in there.
    """
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this under unshare -rn"
    set_flags, is_up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", is_up))


@contextmanager
def serving(command, port):
    """Run a server that listens on every address, and wait until its port is open."""
    enter_private_network()

    def is_open():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True
        return False

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            until(is_open)
            yield
        finally:
            server.terminate()


class Orthanc:
    """Orthanc with DICOMweb. It knows only the caller LUNGCAD, at `listener_port`."""

    def __init__(self, folder, listener_port=104, **settings):
        enter_private_network()
        self.port, self._http_port, self._file = free_port(), free_port(), folder / "orthanc.json"
        self.address = f"ORTHANC@{HOST}:{self.port}"
        self.url = f"http://{HOST}:{self._http_port}"
        own = {
            "DicomPort": self.port,
            "HttpPort": self._http_port,
            **dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "orthanc")),
            **dict.fromkeys(("DicomAlwaysAllowStore", "DicomAlwaysAllowEcho"), False),
            "DicomModalities": {"lungcad": ["LUNGCAD", HOST, listener_port]},
            "Plugins": list(map(str, Path("/usr/share/orthanc/plugins").glob("*DicomWeb.so"))),
            "SyncStorageArea": False,
        }
        self._file.write_text(json.dumps(own | settings))

    def running(self):
        return serving([program("Orthanc"), self._file], self._http_port)

    def ask(self, path, data=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/{path}", data) as answer:
            body = answer.read()
            return json.loads(body) if "json" in answer.headers["Content-Type"] else body

    def objects(self, modality):
        query = {"Level": "Instance", "Query": {"Modality": modality}}
        ids = self.ask("tools/find", json.dumps(query).encode())
        return [pydicom.dcmread(BytesIO(self.ask(f"instances/{id}/file"))) for id in ids]


def storescu(port, folder, *options, title="CT1"):
    """Push a folder to the listener with DCMTK, as a scanner would."""
    command = [program("storescu"), "-aet", title, "-aec", "LUNGCAD", "-R", "+sd", *options]
    command += [HOST, port, folder]
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env={"TCP_NODELAY": "1"}
    )
