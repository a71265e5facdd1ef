"""Saving a trained 3D network as ONNX, and loading one to train it further."""

import io
import warnings
from copy import deepcopy
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from LungCADLib.errors import InputError
from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.learning.export import OPSET, TOLERANCE

_Network = TypeVar("_Network", bound=nn.Module)


def to_onnx(
    network: nn.Module, side: int, takes_scale: bool = False, any_size: bool = False
) -> bytes:
    """The network as ONNX, checked against itself on cubes of `side` voxels.

    With `takes_scale`, it has a second input for the voxel size.
    """
    network = _folded(deepcopy(network).cpu().to(memory_format=torch.contiguous_format).eval())
    generator = torch.Generator().manual_seed(0)
    cubes = 0.3 * torch.randn(2, 1, side, side, side, generator=generator, device="cpu") - 0.8
    inputs = (cubes, torch.zeros(2, 1, device="cpu"))[: 1 + takes_scale]
    axes = dict(enumerate(("batch", "", "slices", "rows", "columns")[: 5 if any_size else 1]))
    axes.pop(1, None)
    names, buffer = ["cubes", "log_step"][: len(inputs)], io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The newer exporter needs onnxscript.
        torch.onnx.export(
            network,
            inputs,
            buffer,
            input_names=names,
            output_names=["logits"],
            dynamic_axes=dict(zip(names, (axes, {0: "batch"}), strict=False)),
            opset_version=OPSET,
            dynamo=False,
        )
        expected = network(*inputs).sigmoid()
    exported = _in_half_precision(buffer.getvalue())
    logits = run_session(open_session(exported), *(part.numpy() for part in inputs))[0]
    if not (difference := (torch.from_numpy(logits).sigmoid() - expected).abs().max()) <= TOLERANCE:
        raise RuntimeError(f"The exported network's scores differ by {difference:.2g}")
    return exported


@torch.no_grad()
def from_onnx(network: _Network, path: Path) -> _Network:
    """A new `network` with the weights of a file that `to_onnx` wrote from its like.

    It has no normalisation layers, since the file has them folded in. So train it gently.
    """
    graph = in_full_precision(path).graph
    stored = {part.name: part for part in graph.initializer}
    layers = dict(_folded(network.eval()).named_modules())
    wanted = {name for name, part in layers.items() if isinstance(part, nn.Conv3d | nn.Linear)}
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm") and (name := _module_name(node.name)) in wanted:
            arrays = [onnx.numpy_helper.to_array(stored[part]) for part in node.input[1:]]
            weights = list(layers[name].parameters())
            if [array.shape for array in arrays] == [part.shape for part in weights]:
                wanted.remove(name)
                for part, array in zip(weights, arrays, strict=True):
                    part.copy_(torch.tensor(array))
    if wanted:
        raise InputError(f"{path} is of another kind of network than this version trains")
    return network


def _module_name(node_name: str) -> str:
    """From "/body/down.0/down.0.1/layer/layer.0/Conv" to "body.down.0.1.layer.0"."""
    steps = node_name.split("/")[1:-1]
    kept = [
        one
        for one, next_ in zip_longest(steps, steps[1:], fillvalue="")
        if not next_.startswith(f"{one}.")
    ]
    return ".".join(kept)


@torch.no_grad()
def _folded(network: nn.Module) -> nn.Module:
    """The network with each normalisation folded into its convolution, and the filters rounded."""
    for layer in _normalised_layers(network):
        layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()
    for filters in (part for part in network.parameters() if part.ndim == 5):
        filters.copy_(filters.half())
    return network


def _normalised_layers(network: nn.Module) -> list[nn.Sequential]:
    sequences = (part for part in network.modules() if isinstance(part, nn.Sequential))
    return [layer for layer in sequences if any(isinstance(part, nn.BatchNorm3d) for part in layer)]


def in_full_precision(path: Path) -> onnx.ModelProto:
    """A saved network, with any filters that are stored in half precision widened again."""
    model = onnx.load(path)
    halved = {part.name: part for part in model.graph.initializer if part.name.endswith(".16")}
    for node in [node for node in model.graph.node if halved.keys() & set(node.input)]:
        values = onnx.numpy_helper.to_array(halved[node.input[0]]).astype(np.float32)
        halved[node.input[0]].CopyFrom(onnx.numpy_helper.from_array(values, node.output[0]))
        model.graph.node.remove(node)
    return model


def _in_half_precision(exported: bytes) -> bytes:
    """Store the rounded filters in half the bytes. The runtime widens them once, as it loads."""
    model = onnx.load_from_string(exported)
    for weights in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(weights), weights.name
        if values.ndim == 5 and (values.astype(np.float16) == values).all():
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.16"))
            widen = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
    return model.SerializeToString()
