"""Agreement with pyradiomics, and speed against it, on the same nodules in one run.

python Testing/benchmarks/radiomics_figures.py COHORT.csv [--nodules N] [--params FILE.yaml]
    [--phantom IMAGE MASK] [--command]
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import LungCADLib
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.image_files import read_volume
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.parameter_file import read_parameters
from LungCADLib.radiomics.settings import ENGINES, Parameters, RadiomicsSettings
from LungCADLib.tables import Row, write_table
from LungCADLib.workflows.cohort import Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort

RELATIVE_TOLERANCE = 1e-5
# A feature that is 0 in theory comes out of either engine as rounding error below this.
ZERO = 1e-12

# The engines take turns, so that a change in the machine's load meets both.
_TURN = 10
_REPEATS, _MOST_LISTED = 3, 3


@dataclass(frozen=True)
class Comparison:
    """One nodule's features and CPU seconds, from each engine."""

    ours: np.ndarray
    theirs: np.ndarray
    our_seconds: float
    their_seconds: float

    @property
    def is_close(self) -> np.ndarray:
        return np.isclose(self.ours, self.theirs, rtol=RELATIVE_TOLERANCE, atol=0)

    @property
    def is_zero(self) -> np.ndarray:
        return ~self.is_close & (np.abs(self.ours) < ZERO) & (np.abs(self.theirs) < ZERO)

    @property
    def is_empty(self) -> np.ndarray:
        return np.isnan(self.ours) & np.isnan(self.theirs)

    @property
    def differs(self) -> np.ndarray:
        return ~(self.is_close | self.is_zero | self.is_empty)


def compare(
    nodules: Sequence[tuple[Volume, Mask]], settings: RadiomicsSettings | Parameters
) -> list[Comparison]:
    """One engine takes all the nodules, then the other. Times include cropping and resampling."""
    ours, theirs = (
        [_timed(volume, mask, replace(settings, engine=engine)) for volume, mask in nodules]
        for engine in ("lungcad", "pyradiomics")
    )
    return [Comparison(a[0], b[0], a[1], b[1]) for a, b in zip(ours, theirs, strict=True)]


def _timed(
    volume: Volume, mask: Mask, settings: RadiomicsSettings | Parameters
) -> tuple[np.ndarray, float]:
    start = time.process_time()
    try:
        values = extract_features(volume, mask, settings).values.values()
    except InputError:  # Refused, as by a parameter file's minimumROIDimensions.
        values = [np.nan] * len(feature_names(settings))
    seconds = time.process_time() - start
    return np.array(list(values)), seconds


def agreement(comparisons: dict[str, Comparison], names: Sequence[str]) -> list[str]:
    def count(kind: str) -> str:
        return f"{sum(int(getattr(each, kind).sum()) for each in comparisons.values()):,}"

    return [
        f"{len(comparisons)} x {len(names):,} features: {count('is_close')} within "
        f"{RELATIVE_TOLERANCE:g}, {count('is_zero')} zero in both, {count('is_empty')} empty in "
        f"both, {count('differs')} differ",
        *(
            f"  {nodule} {names[n]}: {each.ours[n]:.7g}, pyradiomics {each.theirs[n]:.7g}"
            for nodule, each in comparisons.items()
            for n in np.flatnonzero(each.differs)[:_MOST_LISTED].tolist()
        ),
    ]


def repeatability(
    nodule: tuple[Volume, Mask], first: Comparison, settings: RadiomicsSettings | Parameters
) -> str:
    """Whether pyradiomics gives the same again, for a nodule on which the engines differ."""
    runs = [first, *compare([nodule] * _REPEATS, settings)]
    varies = np.any([replace(run, ours=first.theirs).differs for run in runs], axis=0)
    return (
        f"{first.differs.sum()} differ, of which pyradiomics itself changes "
        f"{(varies & first.differs).sum()} in {_REPEATS} more runs; "
        f"{sum(not run.differs.any() for run in runs)} of those runs equal ours throughout"
    )


def speed(comparisons: Sequence[Comparison]) -> str:
    ours, theirs = np.array([(each.our_seconds, each.their_seconds) for each in comparisons]).T
    low, median, high = np.percentile(theirs / ours, [0, 50, 100])
    return (
        f"CPU time a nodule: {1000 * ours.mean():.1f} ms, pyradiomics {1000 * theirs.mean():.0f} "
        f"ms: {theirs.sum() / ours.sum():.1f} times as fast (by nodule: median {median:.1f}, "
        f"from {low:.1f} to {high:.1f})"
    )


def command_speed(rows: Sequence[Row], options: Sequence[str]) -> str:
    """`lungcad features` with each engine, from its start to its end, in one process."""
    compileall.compile_dir(LungCADLib.__path__[0], quiet=1)  # As pip does when it installs.
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        cohort, out = Path(folder, "cohort.csv"), Path(folder, "features.csv")
        files = ("image", "mask")
        write_table(
            cohort, [{"id": r.get("id")} | {n: r.path(n).absolute() for n in files} for r in rows]
        )
        command = [sys.executable, "-m", "LungCADLib.cli", "features", cohort, "--out", out]
        for engine in ENGINES * _REPEATS:
            start = sum(os.times()[2:4])
            more = [*options, "--engine", engine, "--workers", "1"]
            subprocess.run([*command, *more], check=True, capture_output=True)
            seconds.append(sum(os.times()[2:4]) - start)
    ours, theirs = np.median(np.reshape(seconds, (_REPEATS, 2)), axis=0)
    return f"{ours:.2f} CPU s, pyradiomics {theirs:.2f}: {theirs / ours:.1f} times as fast"


def _load(rows: Sequence[Row]) -> dict[str, tuple[Volume, Mask]]:
    nodules = {}
    for outcome in map_cohort(lambda nodule: nodule, rows, Loading(hounsfield=False), 1, False):
        if outcome.value is None:
            print(f"Left out {outcome.row.get('id')}: {outcome.error}")
        else:
            nodules[outcome.row.get("id")] = outcome.value.volume, outcome.value.mask
    return nodules


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Compare the radiomics engine with pyradiomics.")
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--nodules", type=int, default=100, help="spread evenly over the table")
    parser.add_argument("--spacing", type=float, default=RadiomicsSettings.spacing_mm)
    parser.add_argument(
        "--phantom", type=Path, nargs=2, metavar=("IMAGE", "MASK"), help="IBSI's digital phantom"
    )
    parser.add_argument("--params", type=Path, help="pyradiomics does its own preprocessing too")
    parser.add_argument("--command", action="store_true", help="time whole commands instead")
    arguments = parser.parse_args(argv)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    settings = RadiomicsSettings(spacing_mm=arguments.spacing)
    if arguments.params:
        settings = read_parameters(arguments.params)
    names = feature_names(settings)

    rows = read_cohort(arguments.cohort)
    rows = [rows[n] for n in np.unique(np.linspace(0, len(rows) - 1, arguments.nodules, dtype=int))]
    if arguments.command:
        options = ["--params", arguments.params] if arguments.params else []
        print(command_speed(rows, options or ["--spacing", str(arguments.spacing)]))
        return
    comparisons: dict[str, Comparison] = {}
    for start in range(0, len(rows), _TURN):
        nodules = _load(rows[start : start + _TURN])
        if not comparisons:  # Imports and first calls are charged to neither.
            compare(list(nodules.values())[:1], settings)
        comparisons.update(zip(nodules, compare(list(nodules.values()), settings), strict=True))
        for id, nodule in nodules.items():
            if comparisons[id].differs.any():
                print(f"{id}: {repeatability(nodule, comparisons[id], settings)}")
    print(*agreement(comparisons, names), speed(list(comparisons.values())), sep="\n")

    if arguments.phantom:
        image, labels = map(read_volume, arguments.phantom)
        as_given = RadiomicsSettings(spacing_mm=0, bin_width=1)
        (phantom,) = compare([(image, Mask(labels.voxels, labels.grid))], as_given)
        print("Phantom:", *agreement({"phantom": phantom}, names), sep="\n")


if __name__ == "__main__":
    main()
