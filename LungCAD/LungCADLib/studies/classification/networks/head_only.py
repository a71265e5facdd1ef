"""Fitting only a network's head, on its pretrained features. A CPU does that in minutes."""

import numpy as np
import torch

from LungCADLib.studies.cache import digest
from LungCADLib.studies.classification.cases import inner_splits
from LungCADLib.studies.classification.classifiers import tuned_logistic
from LungCADLib.studies.classification.networks.model import NoduleNetwork
from LungCADLib.studies.classification.routes import Training
from LungCADLib.studies.training.loop import best_device

_INVERSE_PENALTIES = [1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1]
_BATCH = 8

# The last features of each patch, by its digest. They owe nothing to a label, so folds share them.
Seen = dict[str, np.ndarray]


def fit_head(
    network: NoduleNetwork, training: Training, test: np.ndarray, seen: Seen
) -> tuple[np.ndarray, np.ndarray]:
    """Set the head to a penalised logistic regression. Returns the scores and maps of `test`."""
    pooled = _features(network, training.values, seen).mean(axis=2)
    mean, variance = pooled.mean(axis=0), pooled.var(axis=0)
    spread = np.sqrt(variance + network.norm.eps)
    splits = inner_splits(training.labels, training.patients, training.seed)
    line = tuned_logistic((pooled - mean) / spread, training.labels, splits, _INVERSE_PENALTIES)
    fitted = {"norm.running_mean": mean, "norm.running_var": variance}
    fitted |= {"head.weight": line.coef_[..., None], "bias": line.intercept_[0]}
    network.load_state_dict({name: torch.tensor(v) for name, v in fitted.items()}, strict=False)
    with torch.no_grad():
        features = torch.from_numpy(_features(network, test, seen)).to(network.bias.device)
        logits, maps = network.classify(features)
    return logits.sigmoid().double().cpu().numpy(), maps.cpu().numpy()


@torch.no_grad()
def _features(network: NoduleNetwork, patches: np.ndarray, seen: Seen) -> np.ndarray:
    """By patch, channel and place."""
    network.to(best_device()).eval()
    keys = list(map(digest, patches))
    new = [at for at, key in enumerate(keys) if key not in seen]
    for rows in (new[start : start + _BATCH] for start in range(0, len(new), _BATCH)):
        found = network.features(torch.from_numpy(patches[rows]).to(network.bias.device))
        seen.update(zip([keys[at] for at in rows], found.cpu().numpy(), strict=True))
    shape = len(keys), network.norm.num_features, int(np.prod(network.map_shape))
    return np.array([seen[key] for key in keys], np.float32).reshape(shape)
