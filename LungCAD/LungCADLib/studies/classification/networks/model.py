"""A backbone under a pooled linear head, whose activation map is its own Grad-CAM."""

import io
import warnings
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.onnx.symbolic_helper import parse_args

from LungCADLib.errors import InputError
from LungCADLib.malignancy.patches import PATCH_SHAPE, to_mosaic
from LungCADLib.studies.classification.networks.backbones import VOLUMETRIC, build_backbone
from LungCADLib.studies.classification.settings import NetworkSettings
from LungCADLib.studies.learning.export import check_export

_OPSET = 18  # The first with Col2Im, for VOLO. onnxruntime 1.19 reads it.
# ImageNet's, in grey levels.
_MEAN, _SPREAD = 114.5, 57.6
# The standard deviation of a compact network's weights about the centre, as a share of the side.
_CENTER_WIDTH = 0.1


class NoduleNetwork(nn.Module):
    """Grey patches in; a logit and an activation map out.

    The logit is the map's mean plus a constant. So its gradient at the last features is the
    head's weights everywhere, and the map is Grad-CAM before the ReLU, with no backward pass.

    A compact network suits a CPU and a few hundred nodules. It takes the means of three slices
    each as its colours, keeps only the backbone's early stages, and weights their features toward
    the centre. A plain mean would drown a small nodule in its surroundings.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.is_volumetric, self.is_compact = settings.name == VOLUMETRIC, settings.compact
        self.backbone = build_backbone(settings.name, settings.weights, settings.compact).eval()
        self.frozen = _modules_named(self.backbone, settings)
        for module in self.frozen:
            module.requires_grad_(False)
        with torch.no_grad():
            features = self.backbone(self._image(torch.zeros(1, *PATCH_SHAPE)))
        _, channels, *self.map_shape = features.shape
        weights = torch.ones(())
        if self.is_compact:
            weights = _center_weights(self.map_shape[0])
            self.map_shape.insert(0, 1)  # One map for all slices; two axes would mean a mosaic.
        self.place_weights = nn.Buffer(weights)
        # Backbones end on very different scales, and one recipe has to suit them all.
        self.norm = nn.BatchNorm1d(channels, eps=1e-3).requires_grad_(False)
        self.head = nn.Conv1d(channels, 1, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(()))
        nn.init.normal_(self.head.weight, std=0.1 / channels**0.5)

    def train(self, mode: bool = True) -> "NoduleNetwork":
        super().train(mode)
        for module in self.frozen:
            module.eval()
        return self

    def forward(self, patches: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.backbone(self._image(patches)).flatten(2).float()
        with torch.autocast(features.device.type, enabled=False):
            activation = self.head(self.norm(features) * self.place_weights)
        return activation.mean(dim=(1, 2)) + self.bias, activation.reshape(-1, *self.map_shape)

    def _image(self, patches: torch.Tensor) -> torch.Tensor:
        grey = (patches.float() - _MEAN) / _SPREAD
        if self.is_volumetric:
            return grey.unsqueeze(1)
        if self.is_compact:
            colours = [third.mean(dim=1) for third in grey.split(3, dim=1)]
        else:
            colours = [to_mosaic(grey)] * 3
        return torch.stack(colours, dim=3).permute(0, 3, 1, 2)  # Channels last.


def _center_weights(side: int) -> torch.Tensor:
    """A Gaussian over a square map, flattened, with a mean of 1."""
    offsets = (torch.arange(side) - (side - 1) / 2) / side
    along = torch.exp(-((offsets / _CENTER_WIDTH) ** 2) / 2)
    weights = torch.outer(along, along).flatten()
    return weights / weights.mean()


class _Scoring(nn.Module):
    def __init__(self, network: NoduleNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, patches: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits, activations = self.network(patches)
        return logits.sigmoid(), activations


@parse_args("v", "v", "v", "is", "is", "is")
def _fold(
    graph: Any, columns: Any, size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any
) -> Any:
    """Export `fold` as ONNX's Col2Im. torch's own export fails on VOLO's traced output size."""
    inputs = columns, size, kernel
    return graph.op("Col2Im", *inputs, dilations_i=dilation, pads_i=2 * padding, strides_i=stride)


def export_network(network: NoduleNetwork, examples: np.ndarray) -> bytes:
    """The network as ONNX, checked against itself on `examples`."""
    scoring, buffer = _Scoring(network).cpu().eval(), io.BytesIO()
    batch = torch.from_numpy(examples).float()
    torch.onnx.register_custom_op_symbolic("aten::col2im", _fold, _OPSET)
    names = ["patch", "suspicion", "activation"]
    with warnings.catch_warnings(), torch.no_grad():
        # The newer exporter needs onnxscript. The check below stands in for the tracer's warnings.
        warnings.simplefilter("ignore")
        expected = scoring(batch)[0].numpy()
        torch.onnx.export(
            scoring,
            (batch[:1],),
            buffer,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {0: "batch"} for name in names},
            opset_version=_OPSET,
            dynamo=False,
        )
    check_export(exported := buffer.getvalue(), examples, expected)
    return exported


def _modules_named(backbone: nn.Module, settings: NetworkSettings) -> list[nn.Module]:
    root = getattr(backbone, "model", backbone)
    modules = dict(root.named_modules())
    for name in settings.freeze:
        if name not in modules:
            parts = ", ".join(dict(root.named_children()))
            raise InputError(f"{settings.name} has no part {name!r} to freeze; it has {parts}")
    return [modules[name] for name in settings.freeze]
