"""The listener's figures: `load` sends 50 studies and kills it twice, `delay` times one study.

    python Testing/benchmarks/listener_load.py load [--studies 50] [--senders 4]
    unshare -rn python Testing/benchmarks/listener_load.py delay DICOM_FOLDER

`delay` uses Orthanc, which must run in a network namespace of its own.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import pydicom
from pydicom.uid import generate_uid

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from pacs.load import assert_none_lost_or_doubled, run_load
from pacs.nodes import Archive, Listener, Orthanc, storescu

QUIET_SECONDS = 5


def load(folder, arguments):
    options = ("--quiet-seconds", arguments.quiet_seconds)
    with Archive() as pacs, Listener(folder, *options, "--to", pacs.address) as listener:
        study_uids, memory_mb = run_load(listener, pacs, arguments.studies, arguments.senders)
        assert_none_lost_or_doubled(listener, pacs, study_uids)
    repeats = len(pacs.received) - len({one.SOPInstanceUID for one in pacs.received})
    print(f"{len(study_uids)} studies, none lost or doubled; {repeats} objects were sent twice")
    print("results, listener MB, worker MB")
    for count, (own, worker) in sorted(memory_mb.items()):
        if count % 5 == 0:
            print(f"{count:4} {own:6.0f} {worker:6.0f}")


def cpu_seconds(process):
    """Of a process and all that it has started."""
    return sum(sum(one.cpu_times()[:4]) for one in (process, *process.children(recursive=True)))


def delay(folder, arguments):
    pacs, runs = Orthanc(folder), []
    options = ("--quiet-seconds", QUIET_SECONDS, "--to", pacs.address)
    with pacs.running(), Listener(folder, *options) as listener:
        process = psutil.Process(listener.process.pid)
        for number in range(arguments.runs + 1):
            (copy := folder / f"study-{number}").mkdir()
            uids = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}
            for at, path in enumerate(sorted(arguments.scan.rglob("*.dcm"))):
                image = pydicom.dcmread(path)
                image.update(uids | {"PatientID": f"P{number}"})
                image.save_as(copy / f"{at}.dcm")
            assert storescu(listener.port, copy).returncode == 0
            started, used = time.monotonic(), cpu_seconds(process)
            listener.until(lambda count=number: listener.log.count("Sent to") > count)
            waited = time.monotonic() - started - QUIET_SECONDS, cpu_seconds(process) - used

            started, used = time.monotonic(), sum(psutil.Process().cpu_times()[2:4])
            command = ["-m", "LungCADLib.cli", "analyze", copy, "--out", folder / f"alone-{number}"]
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            alone = time.monotonic() - started, sum(psutil.Process().cpu_times()[2:4]) - used
            runs.append((*waited, *alone))
    for name, some in (("The first study", runs[:1]), ("Later ones (median)", runs[1:])):
        wall, cpu, alone_wall, alone_cpu = map(median, zip(*some, strict=True))
        print(
            f"{name}: stored {wall:.1f} s after the quiet time ({cpu:.1f} CPU s); "
            f"analyze takes {alone_wall:.1f} s ({alone_cpu:.1f} CPU s)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    many, one = commands.add_parser("load"), commands.add_parser("delay")
    many.add_argument("--studies", type=int, default=50)
    many.add_argument("--senders", type=int, default=4)
    many.add_argument("--quiet-seconds", type=float, default=20)
    many.set_defaults(run=load)
    one.add_argument("scan", type=Path)
    one.add_argument("--runs", type=int, default=3)
    one.set_defaults(run=delay)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given.run(Path(scratch), given)
