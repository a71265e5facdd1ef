"""ResNet101 with 3D convolutions, of 85 million parameters."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import nn

_STAGES = ((64, 3), (128, 4), (256, 23), (512, 3))  # Inner width and depth.


class Bottleneck(nn.Module):
    def __init__(self, width: int, inner: int, stride: int) -> None:
        super().__init__()
        out = 4 * inner
        self.conv1, self.bn1 = nn.Conv3d(width, inner, 1, bias=False), nn.BatchNorm3d(inner)
        self.conv2 = nn.Conv3d(inner, inner, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm3d(inner)
        self.conv3, self.bn3 = nn.Conv3d(inner, out, 1, bias=False), nn.BatchNorm3d(out)
        nn.init.zeros_(self.bn3.weight)  # Each block starts as the identity.
        self.downsample = nn.Sequential()
        if width != out:
            self.downsample.extend([nn.Conv3d(width, out, 1, stride, bias=False)])
            self.downsample.append(nn.BatchNorm3d(out))

    def forward(self, voxels: torch.Tensor) -> torch.Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(voxels)).relu())).relu()
        return (self.bn3(self.conv3(inner)) + self.downsample(voxels)).relu()


def resnet101_3d() -> nn.Module:
    """From one channel of 9 × 64 × 64 to 2,048 of 2 × 4 × 4.

    The stem keeps all nine slices and has no pooling, which would leave a map of 1 × 2 × 2.
    """
    layers = OrderedDict(
        conv1=nn.Conv3d(1, 64, (3, 7, 7), (1, 2, 2), (1, 3, 3), bias=False),
        bn1=nn.BatchNorm3d(64),
        relu=nn.ReLU(),
    )
    width = 64
    for number, (inner, depth) in enumerate(_STAGES, 1):
        first = Bottleneck(width, inner, stride=1 if number == 1 else 2)
        width = 4 * inner
        rest = (Bottleneck(width, inner, 1) for _ in range(depth - 1))
        layers[f"layer{number}"] = nn.Sequential(first, *rest)
    return nn.Sequential(layers)


def inflate(network: nn.Module, flat: Mapping[str, torch.Tensor]) -> None:
    """Load a 2D ResNet101's weights. Each kernel goes into the middle slice of its 3D one."""
    state = {}
    for name, own in network.state_dict().items():
        state[name] = flat[name]
        if own.ndim == 5:
            state[name] = torch.zeros_like(own)
            state[name][:, :, own.shape[2] // 2] = flat[name]
    network.load_state_dict(state)
