"""The paper's 14 networks by name, and any other of timm's, with their starting weights."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import nn

from LungCADLib.errors import InputError
from LungCADLib.malignancy.patches import MOSAIC_SIDE
from LungCADLib.studies.classification.networks.dinat import dinat
from LungCADLib.studies.classification.networks.resnet3d import inflate, resnet101_3d
from LungCADLib.studies.classification.networks.wave_mlp import wave_mlp

Weights = str | Path  # "imagenet", "random" or a file.

VOLUMETRIC = "resnet101-3d"
_AT_MOSAIC_SIZE = {"img_size": MOSAIC_SIDE}
_TIMM: dict[str, tuple[str, dict[str, Any]]] = {
    "vgg16": ("vgg16.tv_in1k", {}),
    "resnet101": ("resnet101.a1_in1k", {}),
    "inception": ("inception_v3.tv_in1k", {}),
    "convnext": ("convnext_tiny.fb_in1k", {}),
    # Patches of 14 pixels would leave out the mosaic's last ten rows and columns.
    "eva02": ("eva02_small_patch14_336.mim_in22k_ft_in1k", _AT_MOSAIC_SIZE | {"patch_size": 16}),
    "davit": ("davit_small.msft_in1k", {}),
    "volo": ("volo_d1_224.sail_in1k", {}),
    "swin-v2": ("swinv2_tiny_window8_256.ms_in1k", _AT_MOSAIC_SIZE | {"window_size": 6}),
    "levit": ("levit_256.fb_dist_in1k", {}),
    "beit-v2": ("beitv2_base_patch16_224.in1k_ft_in22k_in1k", _AT_MOSAIC_SIZE),
}
PAPER_NETWORKS = (*_TIMM, "meta-transformer", "wave-mlp", "dinat", VOLUMETRIC)


class TimmBackbone(nn.Module):
    """A timm model's last features as (batch, channels, rows, columns)."""

    def __init__(self, model: nn.Module, side: int = MOSAIC_SIDE) -> None:
        super().__init__()
        self.model, self.side = model, side

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        if self.side != MOSAIC_SIDE:
            image = nn.functional.interpolate(image, (self.side, self.side), mode="bilinear")
        features = self.model.forward_features(image)
        if features.ndim == 3:  # Tokens, with any class and register tokens first.
            count, width = map(int, features.shape[1:])
            side = math.isqrt(count)
            return features[:, -side * side :].transpose(1, 2).reshape(-1, width, side, side)
        channels_last = features.shape[1] == features.shape[2] != features.shape[3]
        return features.permute(0, 3, 1, 2) if channels_last else features


class EarlyStages(nn.Module):
    """A timm model without its last two stages, so that its map has a cell for every 8 pixels."""

    def __init__(self, name: str, weights: Weights) -> None:
        super().__init__()
        timm_name = _TIMM[name][0] if name in _TIMM else name
        is_own = name in PAPER_NETWORKS and name not in _TIMM
        if is_own or _timm(timm_name).get_pretrained_cfg_value(timm_name, "fixed_input_size"):
            raise InputError(f"{name} can't be compact; choose one such as convnext or resnet101")
        self.model = _timm_model(timm_name, weights, features_only=True, out_indices=(-3,))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)[0]


def build_backbone(name: str, weights: Weights, compact: bool = False) -> nn.Module:
    """The named backbone. It takes a colour image or, if `VOLUMETRIC`, a volume of one channel."""
    if isinstance(weights, Path) and not weights.is_file():
        raise InputError(
            f'The weights for {name} must be "imagenet", "random" or a file: {weights}'
        )
    if compact:
        return EarlyStages(name, weights)
    if name == "meta-transformer":
        return _meta_transformer(weights)
    if name == VOLUMETRIC:
        network = resnet101_3d()
        if weights != "random":
            inflate(network, _timm_model(_TIMM["resnet101"][0], weights, in_chans=1).state_dict())
        return network
    if name in ("wave-mlp", "dinat"):
        return _loaded(wave_mlp() if name == "wave-mlp" else dinat(MOSAIC_SIDE), name, weights)
    timm_name, options = _TIMM.get(name, (name, {}))
    model = _timm_model(timm_name, weights, **options)
    # timm can't fit every such model's weights to another size, so the mosaic is resized instead.
    if model.pretrained_cfg.get("fixed_input_size") and not options:
        return TimmBackbone(model, model.pretrained_cfg["input_size"][-1])
    return TimmBackbone(model)


def _meta_transformer(weights: Weights) -> nn.Module:
    """A frozen ViT-B encoder, behind a tokeniser that is trained."""
    model = _timm_model("vit_base_patch16_224.augreg_in1k", weights, **_AT_MOSAIC_SIZE)
    model.blocks.requires_grad_(False)
    return TimmBackbone(model)


def _timm(name: str) -> Any:
    """Import timm, and check that it has this model."""
    try:
        import timm
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{name} needs timm, and a torchvision that matches torch ({error}); "
            "install them with: pip install torch torchvision timm"
        ) from error
    if not timm.is_model(name):
        raise InputError(
            f"There is no network {name!r}; choose from {', '.join(PAPER_NETWORKS)}, "
            "or give one of timm's names"
        )
    return timm


def _timm_model(name: str, weights: Weights, **options: Any) -> nn.Module:
    timm = _timm(name)
    if isinstance(weights, Path):
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    try:
        return timm.create_model(
            name, pretrained=weights != "random", num_classes=0, exportable=True, **options
        )
    except Exception as error:  # The hub, the file formats and timm share no narrower base.
        raise _no_weights(name, weights, error) from error


def _loaded(network: nn.Module, name: str, weights: Weights) -> nn.Module:
    if weights == "random":
        return network
    if weights == "imagenet":
        raise _no_weights(name, weights, "timm's hub has none")
    try:
        state = torch.load(weights, map_location="cpu", weights_only=True)
        state = state.get("state_dict", state.get("model", state))
        network.load_state_dict({k: v for k, v in state.items() if not k.startswith("head.")})
    except Exception as error:  # As above.
        raise _no_weights(name, weights, error) from error
    return network


def _no_weights(name: str, weights: Weights, cause: object) -> InputError:
    source = f"weights in {weights}" if isinstance(weights, Path) else f"{weights} weights"
    return InputError(
        f"The {source} for {name} can't be had: {' '.join(str(cause).split())[:300]}. "
        'Set weights to a file of them, or to "random" to train from nothing'
    )
