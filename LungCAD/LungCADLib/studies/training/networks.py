"""The small 3D networks, and what their training has in common."""

import io
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from tqdm import trange

from LungCADLib.studies.training.export import OPSET, check_export
from LungCADLib.studies.training.optimisers import Update, adamw


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class Screener(nn.Sequential):
    """A 12-voxel patch to one logit, at a thirtieth of the rescorer's cost."""

    def __init__(self) -> None:
        super().__init__(
            _layer(1, 16, 4, 2),
            _layer(16, 32, 2, 2),
            _layer(32, 32),
            nn.Flatten(),
            nn.Linear(32 * 27, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
        )


class Rescorer(nn.Module):
    """A 32-voxel patch to one logit: is there a nodule at its centre?

    One branch sees the middle half at full detail, the other the whole at half detail.
    """

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(_layer(1, 16), _layer(16, 32, 2, 2), _layer(32, 32))
        self.context = nn.Sequential(_layer(1, 16, 4, 2), _layer(16, 32, 2, 2))
        self.detail_down = _layer(32, 48, 2, 2)
        self.context_down = _layer(32, 48, 4, 2)
        self.head = nn.Sequential(
            _layer(96, 64),
            _layer(64, 64, 2, 2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(64 * 8, 1),
        )

    def forward(self, patch: torch.Tensor) -> torch.Tensor:
        detail = self.detail_down(self.detail(patch[..., 8:24, 8:24, 8:24]))
        context = self.context_down(self.context(patch))
        return self.head(torch.cat([detail, context], 1))


class Outliner(nn.Module):
    """A U-Net from a 32-voxel patch to a logit per voxel for the nodule at its centre."""

    def __init__(self) -> None:
        super().__init__()
        self.down_16 = nn.Sequential(_layer(1, 32, 4, 2), _layer(32, 16))
        self.down_8 = nn.Sequential(_layer(16, 48, 2, 2), _layer(48, 48))
        self.down_4 = nn.Sequential(_layer(48, 64, 2, 2), _layer(64, 64), _layer(64, 48))
        # Convolutions alone can't tell the nodule at the centre from its neighbour.
        self.position = nn.Parameter(torch.zeros(1, 48, 8, 8, 8))
        self.up_8 = nn.Sequential(_layer(48, 48), _layer(48, 16, 1))
        self.up_16 = nn.Sequential(_layer(16, 32), nn.Conv3d(32, 8, 1))
        nn.init.constant_(self.up_16[-1].bias, -4)  # Most of a patch is not the nodule.

    def forward(self, patch: torch.Tensor) -> torch.Tensor:
        at_16 = self.down_16(patch)
        at_8 = self.down_8(at_16) + self.position
        at_8 = self.up_8(at_8 + nn.functional.interpolate(self.down_4(at_8), scale_factor=2))
        octants = self.up_16(at_16 + nn.functional.interpolate(at_8, scale_factor=2))
        # Each coarse voxel gives its eight fine ones, so no layer runs at full size.
        octants = octants.reshape(-1, 2, 2, 2, 16, 16, 16).permute(0, 4, 1, 5, 2, 6, 3)
        return octants.reshape(-1, 1, 32, 32, 32)


def fit(
    network: nn.Module,
    step_loss: Callable[[nn.Module], torch.Tensor],
    steps: int,
    label: str,
    optimiser: Callable[[nn.Module, int], Update] = adamw,
) -> None:
    """Minimise `step_loss`, which draws a batch and runs the network that it is given."""
    network.to(memory_format=torch.channels_last_3d).train()
    update, running = optimiser(network, steps), 0.0
    with trange(steps, desc=label, mininterval=10) as bar:
        for step in bar:
            loss = step_loss(network)
            network.zero_grad()
            loss.backward()
            update()
            running += (loss.item() - running) / min(step + 1, 200)
            bar.set_postfix(loss=f"{running:.4f}", refresh=False)
    network.eval()


def forward(network: nn.Module, patches: torch.Tensor) -> torch.Tensor:
    """Run in bfloat16 on processors where that is faster."""
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        logits = network(patches.contiguous(memory_format=torch.channels_last_3d))
    return logits.float()


def to_onnx(network: nn.Module, examples: np.ndarray) -> bytes:
    """The network as ONNX, checked against itself on `examples`."""
    network.to(memory_format=torch.contiguous_format).eval()
    batch, buffer = torch.from_numpy(examples), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", DeprecationWarning)  # The newer exporter needs onnxscript.
        torch.onnx.export(
            network,
            (batch,),
            buffer,
            input_names=["patch"],
            output_names=["logit"],
            dynamic_axes={"patch": {0: "batch"}, "logit": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
        expected = torch.sigmoid(network(batch)).numpy()
    check_export(buffer.getvalue(), examples, expected, from_logits=True)
    return buffer.getvalue()
