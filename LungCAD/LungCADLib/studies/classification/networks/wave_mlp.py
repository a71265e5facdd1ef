"""Wave-MLP-T (Tang et al. 2022), which mixes tokens as waves with an amplitude and a phase."""

from collections import OrderedDict

import torch
from torch import nn

_STAGES = ((64, 2), (128, 2), (320, 4), (512, 2))  # Width and depth.
_REACH = 7


def _mlp(width: int, hidden: int, out: int) -> nn.Module:
    layers = OrderedDict(fc1=nn.Conv2d(width, hidden, 1), act=nn.GELU())
    return nn.Sequential(layers | {"fc2": nn.Conv2d(hidden, out, 1)})


def _shrink(width: int, out: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(width, out, kernel, stride, padding=stride // 2)
    return nn.Sequential(OrderedDict(proj=convolution, norm=nn.BatchNorm2d(out)))


class PhaseMixing(nn.Module):
    """Sums waves along rows and along columns, and weighs both against a plain channel mix."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc_h, self.fc_w, self.fc_c = (nn.Conv2d(width, width, 1, bias=False) for _ in range(3))
        self.theta_h_conv, self.theta_w_conv = (
            nn.Sequential(nn.Conv2d(width, width, 1), nn.BatchNorm2d(width), nn.ReLU())
            for _ in range(2)
        )
        self.tfc_h, self.tfc_w = (
            nn.Conv2d(2 * width, width, (a, b), padding=(a // 2, b // 2), groups=width, bias=False)
            for a, b in ((1, _REACH), (_REACH, 1))
        )
        self.reweight = _mlp(width, width // 4, 3 * width)
        self.proj = nn.Conv2d(width, width, 1)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        def wave(amplitude: torch.Tensor, phase: torch.Tensor) -> torch.Tensor:
            return torch.cat([amplitude * phase.cos(), amplitude * phase.sin()], dim=1)

        rows = self.tfc_h(wave(self.fc_h(tokens), self.theta_h_conv(tokens)))
        columns = self.tfc_w(wave(self.fc_w(tokens), self.theta_w_conv(tokens)))
        channels = self.fc_c(tokens)
        pooled = (rows + columns + channels).mean(dim=(2, 3), keepdim=True)
        shares = self.reweight(pooled).reshape(-1, self.proj.in_channels, 3, 1, 1).softmax(dim=2)
        of_rows, of_columns, of_channels = shares.unbind(dim=2)
        return self.proj(rows * of_rows + columns * of_columns + channels * of_channels)


class WaveBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.attn = nn.BatchNorm2d(width), PhaseMixing(width)
        self.norm2, self.mlp = nn.BatchNorm2d(width), _mlp(width, 4 * width, width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


def wave_mlp() -> nn.Module:
    """From a colour image to a map of 512 channels."""
    layers: list[nn.Module] = []
    for index, (width, depth) in enumerate(_STAGES):
        if index:
            layers.append(_shrink(_STAGES[index - 1][0], width, 3, 2))
        layers.append(nn.Sequential(*(WaveBlock(width) for _ in range(depth))))
    return nn.Sequential(
        OrderedDict(
            patch_embed=_shrink(3, _STAGES[0][0], 7, 4),
            network=nn.Sequential(*layers),
            norm=nn.BatchNorm2d(_STAGES[-1][0]),
        )
    )
