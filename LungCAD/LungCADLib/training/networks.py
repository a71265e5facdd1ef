"""The small 3D networks that LungCAD ships."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from LungCADLib.anatomy.chest_labels import ORGANS


def _layer(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, flat: bool = False
) -> nn.Sequential:
    """A `flat` layer treats each slice by itself."""
    sizes = (kernel, 1), (stride, 1), ((kernel - 1) // 2, 0)
    kernels, strides, padding = ((across if flat else size, size, size) for size, across in sizes)
    convolution = nn.Conv3d(inputs, outputs, kernels, strides, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int, flat: bool = False) -> None:
        super().__init__()
        self.layer = _layer(width, width, flat=flat)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


def _stage(inputs: int, outputs: int, kernel: int, depth: int, flat: bool = False) -> nn.Sequential:
    """Halves the size, and then runs `depth` layers."""
    return nn.Sequential(
        _layer(inputs, outputs, kernel, 2, flat), *(_Residual(outputs, flat) for _ in range(depth))
    )


def _per_channel(bias: Tensor, features: Tensor) -> Tensor:
    return bias.to(features.dtype)[..., None, None, None]


def _lung_window(inputs: Tensor) -> Tensor:
    """Faint ground glass differs by little from the lung in the window that shows the wall."""
    return (3 * inputs + 2.2).clamp(-1.5, 1.5)


def _doubled(features: Tensor) -> Tensor:
    """Each voxel twice along each axis. onnxruntime repeats ten times faster than it resizes."""
    if not torch.onnx.is_in_onnx_export():
        return interpolate(features, scale_factor=2)
    for axis in (4, 3, 2):
        features = features.index_select(axis, torch.arange(2 * features.shape[axis]) // 2)
    return features


class UNet(nn.Module):
    """Features at half the input's size or, with `skipped` levels, a quarter or less.

    No layer runs at full size, which is what makes it fast on a laptop.
    """

    def __init__(
        self, inputs: int, widths: Sequence[int], depths: Sequence[int], skipped: int = 0
    ) -> None:
        super().__init__()
        kernels = (4, *[2] * len(widths))
        self.down = nn.ModuleList(map(_stage, (inputs, *widths), widths, kernels, depths))
        kept = widths[skipped:]
        self.narrow = nn.ModuleList(_layer(wide, narrow, 1) for narrow, wide in pairwise(kept))
        self.up = nn.ModuleList(map(_Residual, kept[:-1]))

    def forward(self, features: Tensor, bias: Tensor | None = None) -> Tensor:
        """`bias` is added to the second level's features."""
        levels: list[Tensor] = []
        for stage in self.down:
            features = stage(features)
            if len(levels) == 1 and bias is not None:
                features = features + _per_channel(bias, features)
            levels.append(features)
        levels.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            features = up(levels.pop() + _doubled(narrow(features)))
        return features


class _Octants(nn.Conv3d):
    """A last layer in which each coarse voxel gives the logits of its eight fine ones."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, 8 * outputs, 1)
        nn.init.constant_(self.bias, -3)  # Most voxels are background.

    def forward(self, features: Tensor) -> Tensor:
        _, _, depth, height, width = features.shape
        outputs = self.out_channels // 8
        octants = super().forward(features).reshape(-1, outputs, 2, 2, 2, depth, height, width)
        octants = octants.permute(0, 1, 5, 2, 6, 3, 7, 4)
        return octants.reshape(-1, outputs, 2 * depth, 2 * height, 2 * width)


class ChestNetwork(nn.Module):
    """A chest to logits for each voxel: right lung, left lung, opaque lung, mass, and ORGANS."""

    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(2, (24, 48, 64, 64), (1, 2, 2, 2))
        self.head = nn.Sequential(_layer(24, 48, 1), _Octants(48, 4 + len(ORGANS)))

    def forward(self, chest: Tensor) -> Tensor:
        # Fat, fluid and muscle differ by little in the window that shows the lung.
        soft_tissue = ((chest - 0.9) * 3).clamp(-1, 1)
        return self.head(self.body(torch.cat([chest, soft_tissue], 1)))


class Proposer(nn.Module):
    """A block of lung to five values for each cell of 4 voxels a side: the logit of a nodule,
    three for the way to its centre, and the logarithm of its diameter.

    `log_step` is the logarithm of the voxel size in mm, so that one network serves every scale.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Linear(1, 32)
        self.body = UNet(1, (16, 32, 64), (1, 2, 3), skipped=1)
        self.head = nn.Sequential(_layer(32, 48, 1), nn.Conv3d(48, 5, 1))
        self.head[-1].bias.data = torch.tensor([-5.0, 0, 0, 0, 2])

    def forward(self, block: Tensor, log_step: Tensor) -> Tensor:
        return self.head(self.body(block, self.scale(log_step)))


class _SolidJudge(nn.Module):
    """A patch to one logit, from all of it at half size."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Linear(1, 48)
        self.fine = nn.Sequential(_stage(1, 32, 4, 2), _layer(32, 48, 2, 2))
        self.coarse = nn.Sequential(
            _Residual(48),
            _Residual(48),
            _stage(48, 64, 2, 1),
            _stage(64, 64, 2, 0),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(64 * 8, 1),
        )

    def forward(self, patch: Tensor, log_step: Tensor) -> Tensor:
        features = self.fine(patch)
        return self.coarse(features + _per_channel(self.scale(log_step), features))


class _PlaneJudge(nn.Module):
    """A patch to a logit for each of its three middle planes, the axial one first.

    It learns from real nodules of which only a few slices are known.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Linear(1, 48)
        self.fine = nn.Sequential(_layer(2, 24, 3, flat=True), _stage(24, 48, 2, 1, flat=True))
        self.coarse = nn.Sequential(
            _stage(48, 64, 2, 2, flat=True),
            _stage(64, 64, 2, 1, flat=True),
            nn.Dropout(0.1),
            nn.Conv3d(64, 1, (1, 4, 4)),
        )

    def forward(self, patch: Tensor, log_step: Tensor) -> Tensor:
        planes = torch.stack([patch.narrow(axis, 15, 2).mean(axis) for axis in (2, 3, 4)], 2)
        features = self.fine(torch.cat([planes, _lung_window(planes)], 1))
        return self.coarse(features + _per_channel(self.scale(log_step), features)).flatten(1)


class Judge(nn.Module):
    """A 32-voxel patch to one logit, of two opinions: is there a nodule at its centre?"""

    def __init__(self) -> None:
        super().__init__()
        self.solid, self.planes = _SolidJudge(), _PlaneJudge()

    def opinions(self, patch: Tensor, log_step: Tensor) -> tuple[Tensor, Tensor]:
        return self.solid(patch, log_step), self.planes(patch, log_step)

    def forward(self, patch: Tensor, log_step: Tensor) -> Tensor:
        return self.vote(*self.opinions(patch, log_step))

    @staticmethod
    def vote(solid: Tensor, planes: Tensor) -> Tensor:
        return solid + 0.75 * planes.mean(1, keepdim=True)


class Outliner(nn.Module):
    """A 32-voxel patch to a logit per voxel for the nodule at its centre."""

    def __init__(self) -> None:
        super().__init__()
        # Convolutions alone can't tell the nodule at the centre from its neighbour.
        axis = torch.linspace(-1, 1, 32)
        nearness = 1 - (axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2).sqrt()
        self.register_buffer("nearness", 2 * nearness)
        self.body = UNet(3, (24, 48, 56), (1, 2, 2))
        self.head = nn.Sequential(_layer(24, 32, 1), _Octants(32, 1))

    def forward(self, patch: Tensor) -> Tensor:
        return self.head(
            self.body(torch.cat([patch, _lung_window(patch), self.nearness.expand_as(patch)], 1))
        )
