"""Proving that each network builds, learns, gives a Grad-CAM and exports.

    python Testing/benchmarks/network_check.py [NAME ...]

It starts from random weights and generated patches, so it downloads nothing.
"""

import argparse
import sys
import time
from itertools import repeat

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from LungCADLib.malignancy.explanations import patch_heat
from LungCADLib.malignancy.patches import PATCH_SHAPE, lung_window
from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.classification.networks.backbones import PAPER_NETWORKS
from LungCADLib.studies.classification.networks.model import NoduleNetwork, export_network
from LungCADLib.studies.classification.networks.training import batch_loss, infer, run_epochs
from LungCADLib.studies.classification.settings import NetworkSettings, TrainingSettings

_MOST_STEPS = 100
_MAP_TOLERANCE = 1e-3


def small_batch() -> tuple[np.ndarray, np.ndarray]:
    """Two small and two large balls in noisy lung, and their labels."""
    offsets = np.moveaxis(np.indices(PATCH_SHAPE), 0, -1) - (np.array(PATCH_SHAPE) - 1) / 2
    inside = np.linalg.norm(offsets, axis=-1) < np.reshape([2, 9, 3, 12], (-1, 1, 1, 1))
    noise_hu = np.random.default_rng(0).normal(0, 40, inside.shape)
    return lung_window(np.where(inside, 20, -850) + noise_hu), np.array([0, 1, 0, 1])


def grad_cam(network: NoduleNetwork, patches: np.ndarray) -> np.ndarray:
    """By its definition, from the logit's gradient at the last features; before the ReLU."""
    seen = []

    def keep(module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        seen.append(inputs[0].detach().requires_grad_())
        return seen[0]

    with network.head.register_forward_pre_hook(keep):
        logits, _ = network.eval()(torch.from_numpy(patches).to(network.bias.device))
    (gradient,) = torch.autograd.grad(logits.sum(), seen)
    weighted = gradient.sum(dim=2, keepdim=True) * seen[0].detach()
    return weighted.sum(dim=1).reshape(-1, *network.map_shape).cpu().numpy()


def check_network(name: str, compact: bool = False) -> str:
    """A line of findings. Raises RuntimeError at the first thing that fails."""
    torch.manual_seed(0)
    patches, labels = small_batch()
    network = NoduleNetwork(NetworkSettings(name=name, weights="random", compact=compact))
    recipe = TrainingSettings(highest_rate=0.02, cycle_epochs=4, epochs=_MOST_STEPS)
    first_layer = next(each for each in network.backbone.parameters() if each.ndim >= 4)
    before = first_layer.detach().clone()

    losses = []

    @torch.no_grad()
    def has_halved(epoch: int) -> bool:
        losses.append(batch_loss(network.train(), (patches, labels), recipe.focal_gamma).item())
        return losses[-1] <= losses[0] / 2

    has_halved(0)
    run_epochs(network, repeat((patches, labels)), 1, recipe, has_halved)
    # So few steps leave batch normalisation's running averages far behind.
    update_bn([torch.from_numpy(patches)], network, network.bias.device)
    scores, _ = infer(network, patches, len(patches))
    _require(losses[-1] <= losses[0] / 2, f"the loss went from {losses[0]:.3f} to {losses[-1]:.3f}")
    _require(np.array_equal(scores >= 0.5, labels), f"it scores {labels} as {scores.round(2)}")
    _require(not torch.equal(before, first_layer.cpu()), "no gradient reaches its first layer")

    expected = grad_cam(network, patches[1:2])[0]
    exported = export_network(network, patches[:2])
    activation = run_session(open_session(exported), patches[1:2])[1][0]
    difference = np.abs(activation - expected).max() / np.abs(expected).max()
    _require(difference < _MAP_TOLERANCE, f"its map differs from Grad-CAM by {difference:.2g}")
    _require(patch_heat(activation).max() > 0, "its heat map is blank")
    return (
        f"loss {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps; Grad-CAM of "
        f"{' x '.join(map(str, activation.shape))} within {difference:.0e}; "
        f"ONNX {len(exported) / 1e6:.0f} MB"
    )


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise RuntimeError(problem)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PAPER_NETWORKS, metavar="NAME")
    failed = 0
    for name in parser.parse_args().names:
        start = time.process_time()
        try:
            line = f"ok: {check_network(name)}"
        except Exception as error:  # One network's failure must not hide the next one's result.
            line = f"FAILED: {str(error)[:300]}"
            failed += 1
        print(f"{name:17} {line} ({time.process_time() - start:.0f} CPU s)", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
