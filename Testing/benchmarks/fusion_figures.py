"""The fusion table in docs/figures.md: `python Testing/benchmarks/fusion_figures.py COHORT.csv`.

Each row's `mask` is a file in which every segment is one reader's outline of the same nodule.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.fusion import METHODS, fuse_masks
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.volume import Mask, dice
from LungCADLib.imaging.contours import read_contours
from LungCADLib.tables import read_table

_READER_COUNTS = (2, 3, 4)


def figures_table(nodules: Sequence[Sequence[Mask]]) -> str:
    """A Markdown table with a row per method. An empty result counts as no volume and Dice 0."""
    several = [readers for readers in nodules if len(readers) > 1]
    # Leaving a reader out must leave at least two to fuse.
    panels = [readers for readers in nodules if len(readers) > 2]
    counts = [sum(len(readers) == count for readers in several) for count in _READER_COUNTS]
    rows = [
        ["Method", *(f"Volume, {n} readers" for n in _READER_COUNTS), "Empty", "Left-out Dice"],
        ["---"] * 6,
        ["Nodules", *map(str, counts), str(len(several)), str(len(panels))],
    ]
    for method in METHODS:
        ratios = defaultdict(list)
        for readers in tqdm(several, desc=method, disable=None, leave=False):
            fused = _fused(readers, method)
            mean_mm3 = np.mean([reader.volume_mm3 for reader in readers])
            ratios[len(readers)].append(fused.volume_mm3 / mean_mm3 if fused else 0.0)
        medians = [f"{np.median(ratios[n]):.3f}" if ratios[n] else "" for n in _READER_COUNTS]
        empty = sum(values.count(0.0) for values in ratios.values())
        scores = [_left_out_dice(readers, method) for readers in panels]
        rows.append([f"`{method}`", *medians, str(empty), f"{np.mean(scores):.3f}"])
    pairs = [np.mean([_dice(*pair) for pair in combinations(readers, 2)]) for readers in panels]
    rows.append(["One other reader", "", "", "", "", f"{np.mean(pairs):.3f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _left_out_dice(readers: Sequence[Mask], method: str) -> float:
    """Each reader against the fusion of the others, averaged."""
    scores = [
        _dice(left_out, _fused([reader for reader in readers if reader is not left_out], method))
        for left_out in readers
    ]
    return float(np.mean(scores))


def _fused(readers: Sequence[Mask], method: str) -> Mask | None:
    try:
        return fuse_masks(readers, method)
    except InputError:
        return None


def _dice(first: Mask, second: Mask | None) -> float:
    return dice(*overlay([first, second])[0]) if second else 0.0


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Compare the fusion methods on a cohort.")
    parser.add_argument("cohort", type=Path, help="a CSV table with a mask column")
    rows = read_table(parser.parse_args(argv).cohort, ["mask"])
    print(figures_table([[c.mask for c in read_contours(row.path("mask"))] for row in rows]))


if __name__ == "__main__":
    main()
