"""DiNAT-Mini (Hassani and Shi 2022): attention within each token's dilated neighbourhood.

It is written with plain indexing, so that it needs no compiled kernel and exports to ONNX.
"""

from collections import OrderedDict

import torch
from torch import nn

_KERNEL = 7
_HEAD_WIDTH = 32
_STAGES = ((64, 3), (128, 4), (256, 6), (512, 5))  # Width and depth.


def neighbours_along(size: int, dilation: int) -> tuple[torch.Tensor, torch.Tensor]:
    """For each position on an axis, its neighbours' positions and their offsets in dilated steps.

    Near an edge the window slides inwards, so every position has as many neighbours.
    """
    kernel = min(_KERNEL, size // dilation)
    position = torch.arange(size)
    group, step = position % dilation, position // dilation
    steps_in_group = (size - group + dilation - 1) // dilation
    first = torch.minimum((step - kernel // 2).clamp(min=0), steps_in_group - kernel)
    steps = first[:, None] + torch.arange(kernel)
    return group[:, None] + steps * dilation, steps - step[:, None]


class NeighbourhoodAttention(nn.Module):
    def __init__(self, width: int, side: int, dilation: int) -> None:
        super().__init__()
        self.heads, self.tokens = width // _HEAD_WIDTH, side * side
        span = 2 * _KERNEL - 1
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.rpb = nn.Parameter(0.02 * torch.randn(self.heads, span, span))
        positions, offsets = neighbours_along(side, dilation)
        self.window = positions.shape[1] ** 2
        for name, along, stride in (
            ("neighbours", positions, side),
            ("offsets", offsets + _KERNEL - 1, span),
        ):
            flat = along[:, None, :, None] * stride + along[None, :, None, :]
            self.register_buffer(name, flat.flatten(), persistent=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """`tokens` is (batch, side, side, width)."""
        split = self.qkv(tokens).reshape(-1, self.tokens, 3, self.heads, _HEAD_WIDTH)
        query, *others = split.permute(2, 0, 3, 1, 4).unbind()
        windows = (-1, self.heads, self.tokens, self.window, _HEAD_WIDTH)
        key, value = (each.index_select(2, self.neighbours).reshape(windows) for each in others)
        bias = self.rpb.flatten(1).index_select(1, self.offsets).reshape(windows[1:4])
        logits = (query.unsqueeze(3) * key).sum(dim=4) * _HEAD_WIDTH**-0.5 + bias
        mixed = (logits.softmax(dim=3).unsqueeze(4) * value).sum(dim=3)
        return self.proj(mixed.transpose(1, 2).reshape(tokens.shape))


class Block(nn.Module):
    def __init__(self, width: int, side: int, dilation: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = NeighbourhoodAttention(width, side, dilation)
        layers = OrderedDict(fc1=nn.Linear(width, 3 * width), act=nn.GELU())
        self.mlp = nn.Sequential(layers | {"fc2": nn.Linear(3 * width, width)})

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return tokens.permute(self.order)


def _named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def dinat(image_side: int) -> nn.Module:
    """From a colour image to a map of 512 channels. Every other block is dilated to the full."""
    levels, side = [], image_side // 4
    for width, depth in _STAGES:
        dilations = [max(side // _KERNEL, 1) if index % 2 else 1 for index in range(depth)]
        level = _named(blocks=nn.Sequential(*(Block(width, side, each) for each in dilations)))
        if width != _STAGES[-1][0]:
            level.downsample = _named(
                to_image=Permute(0, 3, 1, 2),
                reduction=nn.Conv2d(width, 2 * width, 3, 2, 1, bias=False),
                to_tokens=Permute(0, 2, 3, 1),
                norm=nn.LayerNorm(2 * width),
            )
        levels.append(level)
        side //= 2
    first = _STAGES[0][0]
    stem = nn.Sequential(nn.Conv2d(3, first // 2, 3, 2, 1), nn.Conv2d(first // 2, first, 3, 2, 1))
    return _named(
        patch_embed=_named(proj=stem, to_tokens=Permute(0, 2, 3, 1), norm=nn.LayerNorm(first)),
        levels=nn.Sequential(*levels),
        norm=nn.LayerNorm(_STAGES[-1][0]),
        to_image=Permute(0, 3, 1, 2),
    )
