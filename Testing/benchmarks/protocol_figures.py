"""Whether a scan's own nodules change when only its slices, its kernel or LungCAD's version do.

python Testing/benchmarks/protocol_figures.py SCAN... [--release DIR]

Each scan is searched, and compared with a coarse copy of itself in both orders. DIR is the folder
`LungCAD` of an earlier version's sources, whose result of the same voxels is a third prior.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import LungCADLib as lungcad
from LungCADLib.imaging.reading import read_scan

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from scan_pairs import coarse, stored_visit


def compared(scan, release):
    """Each kind of change, with the findings of the later visit."""
    sharp = read_scan(scan).volume
    visits = {
        "coarse now": (sharp, coarse(sharp), None),
        "coarse before": (coarse(sharp), sharp, None),
    }
    if release:
        visits["another release"] = sharp, sharp, release
    for kind, (before, now, version) in visits.items():
        with tempfile.TemporaryDirectory() as folder:
            prior = stored_visit(before, Path(folder), [], version)
            yield kind, lungcad.analyze(now.to_sitk(), prior=prior, interval_days=365).findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--release", type=Path)
    arguments, calls = parser.parse_args(), defaultdict(Counter)
    for scan in arguments.scans:
        for kind, findings in compared(scan, arguments.release):
            for nodule in (nodule for nodule in findings.nodules if not nodule.doubtful):
                size = "6 mm or more" if nodule.size.mean_mm >= 6 else "under 6 mm"
                calls[f"{kind}, {size}"][nodule.change or "not judged"] += 1
                if nodule.change != "stable":
                    print(scan.name, kind, nodule, nodule.change, nodule.growth, flush=True)
    for title, counts in sorted(calls.items()):
        print(f"{title}: {counts.total()} sure nodules, {dict(counts)}")


if __name__ == "__main__":
    main()
