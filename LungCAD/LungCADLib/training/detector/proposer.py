"""Fitting the proposer, which scores every cell of a simulated crop."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_static
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, max_pool3d, softplus

from LungCADLib.detection.layout import CELL, decode_cells
from LungCADLib.geometry.patches import network_input
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.networks import Proposer
from LungCADLib.training.onnx_networks import from_onnx, in_full_precision
from LungCADLib.training.simulation.closeups import LAYOUT
from LungCADLib.training.simulation.crops import SIZE, Crops, CropSimulator, Painting
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.fields import distances, joined, offsets

_FINE_MM, _COARSE_MM = LAYOUT.steps_mm
NODULES, MASSES = Painting(_FINE_MM, (4.5, 32.0)), Painting(_COARSE_MM, (15.0, 92.0))
# A cube costs the network the same however many lesions it has, and small ones are the hardest.
SMALL_NODULES = Painting(_FINE_MM, (4.2, 15.0), drawn=16, real=10, stamp_size=24)
# A real nodule where it grew counts this much more than a painted one.
REAL_WEIGHT = 3.0
_FURTHER_PACE = 0.3
_CELLS = SIZE // CELL


def train_proposer(
    simulator: CropSimulator, steps: int, batch: int, checkpoint: Path, start: Path | None = None
) -> nn.Module:
    """The trained network, which is new unless a saved one is given to `start` from.

    A step simulates about `batch` crops.
    """
    network, pace = (from_onnx(Proposer(), start), _FURTHER_PACE) if start else (Proposer(), 1.0)
    sixth = max(batch // 6, 1)
    kinds = (
        lambda: simulator.painted(2 * sixth, SMALL_NODULES),
        lambda: simulator.painted(2 * sixth, NODULES),
        lambda: simulator.painted(sixth, MASSES),
        lambda: simulator.in_place(sixth, _FINE_MM),
    )
    streams = [batches(kind, simulator.rng) for kind in kinds]

    def step_loss() -> Tensor:
        crops = joined([next(stream) for stream in streams])
        output = run(network, network_input(crops.hu), crops.step_mm.log()[:, None])
        return _loss(crops, _Cells.of(crops, output))

    fit_with_muon(network, step_loss, steps, "Training the proposer", checkpoint, pace)
    return network


def in_whole_numbers(proposer: Path, simulator: CropSimulator) -> bytes:
    """A saved proposer whose inner layers work in 8 bits, which takes a third off its time."""
    crops = joined([simulator.painted(12, painting) for painting in (NODULES, MASSES)])
    cubes, log_steps = network_input(crops.hu.cpu().numpy()), crops.step_mm.log().cpu().numpy()
    examples = iter(
        {"cubes": cube[None, None], "log_step": log_step[None, None]}
        for cube, log_step in zip(cubes, log_steps, strict=True)
    )
    # The first level has too few channels to gain by it, and the last layer needs its precision.
    names = [node.name for node in onnx.load(proposer).graph.node]
    with TemporaryDirectory() as folder:
        quantize_static(
            in_full_precision(proposer),
            path := Path(folder, "proposer.onnx"),
            SimpleNamespace(get_next=lambda: next(examples, None)),
            op_types_to_quantize=["Conv", "Relu", "Add"],
            nodes_to_exclude=[name for name in names if "/down.0/" in name or "/head.1/" in name],
            per_channel=True,
            reduce_range=True,  # Processors without VNNI would overflow with weights of 8 bits.
            activation_type=QuantType.QUInt8,
        )
        return path.read_bytes()


@dataclass(frozen=True)
class _Cells:
    """The proposer's output for each cell, and how the cell lies to each lesion slot.

    Cells are flattened. `hits` and `near` are shaped (crop, slot, cell).
    """

    logits: Tensor
    centers: Tensor
    diameters: Tensor
    hits: Tensor
    near: Tensor
    is_negative: Tensor

    @classmethod
    def of(cls, crops: Crops, output: Tensor) -> "_Cells":
        middles = (CELL * offsets(_CELLS) + (SIZE - 1) / 2).flatten(1).T
        logits, moves, diameters = decode_cells(output.flatten(2).mT, torch.exp)
        apart = distances(crops.centers, middles[:_CELLS, 2]).flatten(2)
        sizes, labels = crops.diameters[..., None], crops.labels[..., None]
        is_inside = (crops.centers - (SIZE - 1) / 2).abs().amax(2, keepdim=True) < SIZE / 2 - 4
        hits = (apart < (0.3 * sizes).clamp(min=0.87 * CELL)) & (labels > 0) & is_inside
        near = (apart < 0.6 * sizes + CELL) & (labels != 0)
        drawn = max_pool3d(max_pool3d(crops.votes[:, None], CELL), 3, 1, 1).flatten(1) > 0.2
        is_known = avg_pool3d(crops.known[:, None], CELL).flatten(1) > 0.45
        is_known &= (middles - (SIZE - 1) / 2).abs().amax(1) < SIZE / 2 - CELL
        is_negative = is_known & ~drawn & ~near.any(1)
        return cls(logits, middles + moves, diameters, hits, near & (labels > 0), is_negative)


def _loss(crops: Crops, cells: _Cells) -> Tensor:
    """Each lesion counts once, whatever its size. An easy negative hardly counts."""
    weights = crops.labels.clamp(min=0) * torch.where(crops.is_real, REAL_WEIGHT, 1.0)[:, None]
    shares = cells.hits / cells.hits.sum(2, keepdim=True).clamp(min=1)
    missed = (shares * softplus(-cells.logits)[:, None]).sum(2)
    false = (cells.is_negative * cells.logits.sigmoid() * softplus(cells.logits)).sum()

    sizes = crops.diameters[..., None].clamp(min=1)
    off = (cells.centers[:, None] - crops.centers[:, :, None]).abs().sum(3) / (sizes + 6)
    misfit = 1.5 * off + (cells.diameters.log()[:, None] - sizes.log()).abs()
    shares = shares + 0.3 * cells.near / cells.near.sum(2, keepdim=True).clamp(min=1)
    lesions = (weights * (missed + (shares * misfit).sum(2))).sum()
    return (lesions + 0.3 * false) / (5 * len(weights))
