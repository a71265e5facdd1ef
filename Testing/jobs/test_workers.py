"""Real worker processes, here and on a Dask cluster on loopback. Each measures one point."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from threading import Thread

import numpy as np
import psutil
import pytest

from dask_cluster import Dask, has_ended, until
from drawing import ball
from LungCADLib.analysis.settings import Settings
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.jobs import cluster, runner
from LungCADLib.jobs.dispatch import map_in_workers
from LungCADLib.results.folder import read_findings
from LungCADLib.tables import read_table
from LungCADLib.workflows.batch.running import Options, run_batch
from LungCADLib.workflows.job import Request, analyze_scan
from LungCADLib.workflows.worker_process import Launch, ScanWorker, Worker

NODULE = ball((0, 0, 0), 5, Grid((30, 30, 30), (1, 1, 1), (-15, -15, -15)))
NOISE_HU = np.random.default_rng(0).normal(0, 20, NODULE.grid.shape)
CROP = Volume((np.where(NODULE.voxels, 30, -850) + NOISE_HU).astype(np.int16), NODULE.grid)
# Like PythonSlicer, it is a launcher with the interpreter as its child. Some scans break it.
LAUNCHER = """
import faulthandler, pathlib, subprocess, sys
job = pathlib.Path(sys.argv[-1]).read_bytes()
if b"crashes.nrrd" in job:
    print("Bad news", flush=True)
    faulthandler._sigsegv()
if b"hangs.nrrd" in job:
    sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    pathlib.Path(__file__).with_suffix(".pid").write_text(str(sleeper.pid))
    sleeper.wait()
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))
"""
WINDOWS = sys.platform == "win32"


def request_for(scan, out):
    return Request(scan=scan, out=out, points_lps_mm=((0, 0, 0),))


def tree_of(folder, *names):
    for name in names:
        write_volume(CROP, folder / "in" / f"{name}.nrrd")
    return folder / "in"


def summary(out):
    return {row.get("scan"): row.cells for row in read_table(out / "summary.csv", ["scan"])}


@pytest.fixture
def launcher(tmp_path):
    script, launcher = tmp_path / "launcher.py", tmp_path / "launcher.cmd"
    script.write_text(LAUNCHER)
    command = f'"{sys.executable}" "{script}"'
    launcher.write_text(f"@{command} %*" if WINDOWS else f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def sleeper_of(launcher):
    note = launcher.with_suffix(".pid")
    return int(until(lambda: note.exists() and note.read_text()))


def test_a_window_can_follow_a_worker_without_waiting_for_it(tmp_path, launcher):
    folder, stages = tmp_path / "Félix 肺", []
    request = request_for(tree_of(folder, "ct") / "ct.nrrd", folder / "out")
    worker = Worker(
        request, Launch(str(launcher), scratch=folder), lambda stage, _: stages.append(stage)
    )
    assert not worker.poll()
    until(worker.poll)
    assert worker.failure is None
    assert (stages[0], stages[-1]) == ("reading", "writing")
    assert read_findings(request.out).nodules[0].long_axis_mm == pytest.approx(10, abs=1.5)
    assert sorted(path.name for path in folder.iterdir()) == ["in", "out"]


def test_a_waiting_worker_takes_a_scan_whole_and_leaves_no_file(tmp_path):
    scan = Scan(CROP, "Félix 肺", 2.5, warnings=("It is lossy.",))
    settings = Settings(points_lps_mm=[(0, 0, 0)], patient={"age_years": 60})
    worker = ScanWorker(Launch(scratch=tmp_path))
    worker.analyze(scan, settings)
    assert worker.wait() is None
    here, there = analyze_scan(scan, settings), worker.result
    assert there.updated(seconds={}).findings == here.updated(seconds={}).findings
    assert "It is lossy." in there.findings.warnings
    assert np.array_equal(there.masks["N1"].voxels, here.masks["N1"].voxels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("asked", "threads"), [("", "8"), ("2", "2"), ("64", "8")])
def test_a_worker_has_its_share_of_the_cores_but_blas_only_one(monkeypatch, asked, threads):
    monkeypatch.setattr(runner, "usable_cores", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "16")
    with runner.Runner(2, Launch()) as workers:
        settings = workers.outcome(workers.submit(lambda: dict(os.environ)))
    assert (settings["OMP_NUM_THREADS"], settings["OPENBLAS_NUM_THREADS"]) == (threads, "1")


def test_workers_are_kept_take_closures_and_pass_on_errors(capsys):
    offset = 10

    def work(number):
        print("working on", number)
        if number == 3:
            os._exit(7)
        if number == 9:
            raise InputError("Nine")
        return number + offset, os.getpid()

    results = list(map_in_workers(work, range(8), 2, lambda job: (None, None)))
    assert [value for value, _ in results] == [10, 11, 12, None, 14, 15, 16, 17]
    workers = {pid for _, pid in results if pid}
    assert len(workers) <= 3
    assert all(map(has_ended, workers))
    assert "working on 7" in capsys.readouterr().err
    with pytest.raises(InputError, match="Nine"):
        list(map_in_workers(work, [1, 9], 2, str))


@pytest.mark.parametrize(
    ("module", "words"),
    [("scipy", "could not be imported (Broken"), ("queue", "could not start")],
)
def test_a_worker_that_fails_on_import_says_so(tmp_path, monkeypatch, module, words):
    (tmp_path / f"{module}.py").write_text(f"raise ImportError('Broken {module}')")
    monkeypatch.syspath_prepend(tmp_path)
    failure = Worker(request_for(tree_of(tmp_path, "ct") / "ct.nrrd", tmp_path / "out")).wait()
    assert (failure.cause, failure.died) == ("system error", False)
    assert words in failure.message
    assert f"Broken {module}" in failure.message


@pytest.mark.parametrize("cause", ["cancelled", "timeout"])
def test_a_worker_that_hangs_is_killed_with_all_it_started(tmp_path, launcher, cause):
    launch = Launch(str(launcher), timeout_seconds=0.01 if cause == "timeout" else None)
    worker = Worker(request_for(tmp_path / "hangs.nrrd", tmp_path / "out"), launch)
    sleeper = sleeper_of(launcher)
    time.sleep(0.02)
    assert worker.wait(is_cancelled=lambda: cause == "cancelled").cause == cause
    until(lambda: has_ended(sleeper))


def test_a_scan_that_is_bad_or_kills_its_worker_fails_alone(tmp_path, launcher):
    tree = tree_of(tmp_path, "crashes", "good")
    (tree / "cut.nrrd").write_bytes((tree / "good.nrrd").read_bytes()[:-99])
    result = run_batch(request_for(tree, tmp_path / "out"), Options(2, python=str(launcher)))
    assert (len(result.folders), result.failed) == (1, 2)
    rows = summary(tmp_path / "out")
    assert ("exit code" if WINDOWS else "died (Segmentation fault") in rows["crashes.nrrd"][
        "message"
    ]
    assert "Bad news" in rows["crashes.nrrd"]["message"]
    assert "truncated" in rows["cut.nrrd"]["message"]
    assert rows["good.nrrd"]["status"] == "ok"


def test_a_write_that_fails_spoils_no_earlier_result(tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")
    request = request_for(tree_of(tmp_path, "ct") / "ct.nrrd", tmp_path / "out")
    request.out.mkdir()
    (request.out / ".lungcad.json").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        worker = Worker(request)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert worker.wait().cause == "system error"
    assert [path.read_text() for path in request.out.iterdir()] == ["earlier"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_workers_end_with_their_batch_and_the_next_one_clears_up(tmp_path, phantom, stop):
    if WINDOWS and stop != "SIGTERM":
        pytest.skip("on Windows, only SIGTERM can be sent, and it kills")
    write_volume(phantom.volume, tmp_path / "in" / "ct.nii")
    command = ["batch", str(tmp_path / "in"), "--out", str(tmp_path / "out")]
    with psutil.Popen(
        [sys.executable, "-m", "LungCADLib.cli", *command],
        stderr=subprocess.PIPE,
        preexec_fn=None if WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as batch:
        until(lambda: list(tmp_path.glob("out/.partial-*")))
        workers = batch.children(recursive=True)
        batch.send_signal(getattr(signal, stop))
        assert b"Traceback" not in batch.stderr.read()
    assert workers
    until(lambda: all(has_ended(worker.pid) for worker in workers))
    assert not list(tmp_path.glob("out/*scan-*"))
    assert "Not analysed yet" in summary(tmp_path / "out")["ct.nii"]["message"]

    (tmp_path / "in" / "ct.nii").unlink()
    (tmp_path / "in" / "1.dcm").touch()
    assert main(command) == 1
    assert [path.name for path in tmp_path.glob("out/.*")] == [".lungcad-batch"]
    assert not list(tmp_path.glob("out/.lungcad-batch/scratch/*"))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    pytest.importorskip("distributed", reason="the cluster extra is not installed")
    with ExitStack() as stack:
        dask = Dask(tmp_path_factory.mktemp("dask"), stack)
        dask.worker = dask.add_worker()
        yield dask


def test_a_cluster_gives_the_same_tables_though_a_worker_is_killed(tmp_path, dask, monkeypatch):
    def kill_when_busy():
        killed.extend(until(dask.worker.children))
        dask.worker.kill()
        dask.worker = dask.add_worker()

    tree_of(tmp_path, "a")
    monkeypatch.chdir(tmp_path)
    run_batch(request_for("in", "here"))
    killed, killer = [], Thread(target=kill_when_busy)
    killer.start()
    result = run_batch(request_for("in", "there"), Options(scheduler=dask.address))
    killer.join()
    assert (len(result.folders), result.failed) == (1, 0)
    assert has_ended(killed[0].pid)
    for name in ("summary.csv", "nodules.csv"):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


def test_features_are_the_same_on_a_cluster(tmp_path, dask, monkeypatch):
    write_volume(NODULE, tree_of(tmp_path, "a") / "mask.nrrd")
    monkeypatch.chdir(tmp_path / "in")
    with open("cohort.csv", "w") as table:  # noqa: PTH123
        table.write("id,image,mask\n1,a.nrrd,mask.nrrd\n2,absent.nrrd,mask.nrrd\n")
    assert main(["features", "cohort.csv", "--out", "../here.csv", "--workers", "1"]) == 1
    assert main(["features", "cohort.csv", "--out", "../there.csv", "--scheduler", dask.file]) == 1
    assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()


def test_a_killed_batch_stops_its_scans_on_the_cluster(tmp_path, dask, launcher):
    script = f"""
from LungCADLib.workflows.batch.running import Options, Request, run_batch
run_batch(Request(scan="in", out="out"), Options(scheduler="{dask.address}", python=r"{launcher}"))
"""
    tree_of(tmp_path, "hangs")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as batch:
        try:
            sleeper = sleeper_of(launcher)
        finally:
            batch.kill()
    until(lambda: has_ended(sleeper))


def test_a_lost_scheduler_ends_the_batch_and_its_workers(tmp_path, dask, launcher, monkeypatch):
    def kill_when_busy():
        sleepers.append(sleeper_of(launcher))
        dask.scheduler.terminate()

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 3)  # It is also how long Dask retries.
    sleepers, killer = [], Thread(target=kill_when_busy)
    killer.start()
    request = request_for(tree_of(tmp_path, "hangs"), tmp_path / "out")
    with pytest.raises(ConnectionError, match="lost"):
        run_batch(request, Options(scheduler=dask.address, python=str(launcher)))
    killer.join()
    until(lambda: has_ended(sleepers[0]))
    assert "Not analysed yet" in summary(tmp_path / "out")["hangs.nrrd"]["message"]
