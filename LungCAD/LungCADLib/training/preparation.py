"""What the trainings of LungCAD's networks share: folds, packed data, and a seeded device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.studies.cache import step_rng
from LungCADLib.studies.learning.loop import best_device
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.packing import pack_nodules, pack_scan
from LungCADLib.training.simulation.crops import CropSimulator
from LungCADLib.training.simulation.sources import PackedNodules, PackedScans
from LungCADLib.training.training_data import AnnotatedScan, describe
from LungCADLib.training.work import WorkFolder


def assign_folds(scans: Sequence[AnnotatedScan], count: int) -> list[list[AnnotatedScan]]:
    """A patient's scans stay together, and the nodules are dealt out evenly."""
    patients: dict[str, list[AnnotatedScan]] = {}
    for scan in scans:
        patients.setdefault(scan.patient, []).append(scan)
    if not 2 <= count <= len(patients):
        raise InputError(f"There must be from 2 to {len(patients)} folds, as each needs a patient")
    ranked = sorted(patients.values(), key=lambda own: -sum(len(scan.nodules) for scan in own))
    return [[scan for own in ranked[fold::count] for scan in own] for fold in range(count)]


@contextmanager
def seeded_device(seed: int, name: str) -> Iterator[np.random.Generator]:
    """Within it, new tensors lie on the best device, and random numbers follow from the name."""
    rng = step_rng(seed, name)
    torch.manual_seed(rng.integers(2**31))
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    with best_device():
        yield rng


def crop_simulator(
    scans: Sequence[AnnotatedScan],
    nodules: Sequence[OutlinedNodule],
    work: WorkFolder,
    rng: np.random.Generator,
    learns_scan_nodules: bool = True,
) -> CropSimulator:
    """Pack the scans and the outlined nodules, and simulate from them."""
    paths = [
        work.file("scans", partial(pack_scan, scan), scan.facts)
        for scan in tqdm(scans, "Packing scans", disable=None)
    ]
    slabs = work.file("nodules", partial(pack_nodules, nodules), describe([], nodules))
    return CropSimulator(PackedScans(paths, rng), PackedNodules(slabs), rng, learns_scan_nodules)
