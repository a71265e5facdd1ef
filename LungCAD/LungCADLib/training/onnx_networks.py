"""Saving a trained 3D network as ONNX."""

import io
import warnings

import torch
from torch import nn

from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.learning.export import OPSET, TOLERANCE


def to_onnx(
    network: nn.Module, side: int, takes_scale: bool = False, any_size: bool = False
) -> bytes:
    """The network as ONNX, checked against itself on cubes of `side` voxels.

    With `takes_scale`, it has a second input for the voxel size.
    """
    network.cpu().to(memory_format=torch.contiguous_format).eval()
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
    logits = run_session(open_session(buffer.getvalue()), *(part.numpy() for part in inputs))[0]
    if not (difference := (torch.from_numpy(logits).sigmoid() - expected).abs().max()) <= TOLERANCE:
        raise RuntimeError(f"The exported network's scores differ by {difference:.2g}")
    return buffer.getvalue()
