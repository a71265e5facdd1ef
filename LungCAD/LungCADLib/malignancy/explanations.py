"""Why a model gave its score: Shapley values for features, Grad-CAM for networks."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.malignancy.patches import MOSAIC_SIDE, PATCH_SHAPE, from_mosaic

_ORDERS = 16


def shapley_values(score: Callable[[np.ndarray], np.ndarray], scaled: np.ndarray) -> np.ndarray:
    """Each feature's share of the step from the median nodule's score to this one's.

    The features are switched on in seeded random orders, each also reversed. The shares add up
    to the step exactly, and the same nodule always gets the same ones.
    """
    count = len(scaled)
    turns, is_on = _orders(count)
    scores = score((is_on * scaled).reshape(-1, count)).reshape(len(turns), count + 1)
    return np.take_along_axis(np.diff(scores.astype(float), axis=1), turns, axis=1).mean(axis=0)


@lru_cache(maxsize=1)
def _orders(count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each order, each feature's turn, and which features are on after each step."""
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(count), (_ORDERS, 1)), axis=1)
    turns = np.concatenate([turns, count - 1 - turns])
    return turns, turns[:, None, :] < np.arange(count + 1)[:, None]


def patch_heat(activation: np.ndarray) -> np.ndarray:
    """An activation map on the patch's voxels: 0 to 1, high where it raised the score.

    It is scaled by the strongest evidence either way, so a nodule that looks benign stays cool.
    """
    is_mosaic = activation.ndim == 2
    shape = (MOSAIC_SIDE, MOSAIC_SIDE) if is_mosaic else PATCH_SHAPE
    zoom = np.divide(shape, activation.shape)
    smooth = ndimage.zoom(activation, zoom, order=1, mode="nearest", grid_mode=True)
    heat = smooth.clip(min=0) / (np.abs(smooth).max() or 1)
    return from_mosaic(heat) if is_mosaic else heat


def heat_on_scan(activation: np.ndarray, patch: Grid, scan: Grid) -> Volume:
    """The heat on those voxels of the scan that the patch covers."""
    covered = scan.cropped(scan.box_around(patch.corners_lps_mm()))
    return resample(Volume(patch_heat(activation), patch), covered, "area")
