"""The cost of `lungcad analyze`, as a ratio to a plain read of the scan in the same run."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from LungCADLib.errors import InputError

# The detection paper's Table 4, for 764 slices. Its feature extraction counts as classifying.
PAPER_SECONDS = {
    "reading": 1.53,
    "lungs": 11.49,
    "border": 99.68,
    "candidates": 18.56,
    "classifying": 10.40 + 2.74,
    "whole command": 144.40,
}
PLAIN_READ = (
    "import sys, SimpleITK as sitk; path = sys.argv[1]; "
    "sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path) or path)"
)


@dataclass(frozen=True)
class Benchmark:
    """Medians over the runs. `peak_mb` is an analysis' own, and is None on Windows."""

    plain_seconds: float
    seconds: dict[str, float]
    peak_mb: float | None

    def table(self) -> str:
        lines = [f"{'':<22}{'seconds':>8}{'reads':>8}{'paper, seconds':>16}{'reads':>8}"]
        for stage, seconds in ({"plain SimpleITK read": self.plain_seconds} | self.seconds).items():
            line = f"{stage:<22}{seconds:8.2f}{seconds / self.plain_seconds:8.1f}"
            if paper := PAPER_SECONDS.get(stage):
                line += f"{paper:16.2f}{paper / PAPER_SECONDS['reading']:8.1f}"
            lines.append(line)
        if self.peak_mb:
            lines.append(f"Peak memory: {self.peak_mb:.0f} MB")
        return "\n".join(lines)


def benchmark(scan: Path, repeats: int, classifier: str) -> Benchmark:
    plain, runs = [], []
    with TemporaryDirectory() as scratch:
        # The first round only fills the disk's cache.
        for number in range(repeats + 1):
            out = Path(scratch, str(number))
            options = ("--out", out, "--classifier", classifier)
            whole = _seconds_for("-m", "LungCADLib.cli", "analyze", scan.absolute(), *options)
            stages = json.loads((out / "findings.json").read_bytes())["seconds"]
            rest = whole - sum(stages.values())
            runs.append(stages | {"start-up and files": rest, "whole command": whole})
            if number == 0:
                peak_mb = _peak_mb()  # Before any plain read, which can take more.
            plain.append(_seconds_for("-c", PLAIN_READ, scan))
    seconds = {stage: median(run[stage] for run in runs[1:]) for stage in runs[0]}
    return Benchmark(median(plain[1:]), seconds, peak_mb)


def _seconds_for(*arguments: str | Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("lungcad: ")
        raise InputError(f"The scan can't be timed: {cause}")
    return time.perf_counter() - start


def _peak_mb() -> float | None:
    """The peak memory of the largest child process so far."""
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
