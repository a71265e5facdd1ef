"""Where a place in today's lungs lies in an earlier scan, and the other way round.

The whole lungs are aligned coarsely. Each place is then aligned finely by the vessels around
it, with the nodule itself hidden, so that one which is new or has grown can't pull.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from LungCADLib.errors import InputError
from LungCADLib.findings.nodule import Place
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch
from LungCADLib.geometry.resampling import resample, resample_isotropic
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume

COARSE_MM = 4.0
# Each level of the deformable stage: its voxel size, and its iterations.
_DEMONS_LEVELS = ((12.0, 60), (8.0, 30), (5.0, 12))
# The fine alignment compares a cube of this many voxels from its centre, at every shift up to the
# second number.
_HALF, _SEARCH = 15, 9
_LEAST_RADIUS_MM = 20.0
# Lung stretches unevenly, so what lies within about this much of the nodule counts most.
_NEARNESS_MM = 4.0
_DETAIL_HU = 25.0
SURE_CORRELATION = 0.4
# The fourth best of these places gave at most 0.14 in five pairs of different people, and 0.53 or
# more in one patient before and after a large effusion.
_PROBES, _AGREEING_PROBES, _AGREEING_CORRELATION = 36, 4, 0.3


class Registration:
    """The alignment of a scan with its prior, which maps a nodule's place either way."""

    def __init__(self, current: Volume, lungs: Iterable[Mask], prior: Volume) -> None:
        self._current, self._prior = current.reoriented(), prior.reoriented()
        lungs = list(lungs)
        corners = np.concatenate([lung.trimmed().grid.corners_lps_mm() for lung in lungs])
        box = self._current.grid.box_around(corners, 20)
        fixed = resample_isotropic(self._current.cropped(box), COARSE_MM, "area")
        moving = resample_isotropic(self._prior, COARSE_MM, "area")
        inside = sum(resample(lung, fixed.grid, "linear", 0.0).voxels for lung in lungs) > 0.5
        self._lungs = Mask(np.asarray(inside), fixed.grid)
        try:
            self._transform = _align(_windowed(fixed), _windowed(moving), self._lungs)
        except RuntimeError as error:
            raise InputError(
                "The scan and its prior share too little lung to be aligned"
            ) from error

    def to_prior(self, center_lps_mm: ArrayLike, diameter_mm: float) -> Place:
        center = np.asarray(center_lps_mm, dtype=float)
        stretch = self._jacobian(center, diameter_mm)
        found = _refine(self._current, center, diameter_mm, self._prior, self._map(center), stretch)
        return _place(self._prior, diameter_mm, *found)

    def to_current(self, center_lps_mm: ArrayLike, diameter_mm: float) -> Place:
        center = np.asarray(center_lps_mm, dtype=float)
        grid = self._lungs.grid
        guess = grid.to_lps(np.divide(grid.shape, 2))
        for _ in range(20):  # The map is close to a shift, so stepping back along it converges.
            guess = guess + 0.7 * (center - self._map(guess))
        stretch = np.linalg.inv(self._jacobian(guess, diameter_mm))
        found = _refine(self._prior, center, diameter_mm, self._current, guess, stretch)
        return _place(self._current, diameter_mm, *found)

    def covers(self, lps_mm: ArrayLike) -> bool:
        """Whether a place in today's scan lies within the prior."""
        return self._prior.grid.contains(self._map(np.asarray(lps_mm, dtype=float)))

    @cached_property
    def covered_share(self) -> float:
        """How much of today's lungs the prior shows."""
        voxels = np.argwhere(self._lungs.voxels)
        points = self._lungs.grid.to_lps(voxels[:: len(voxels) // 300 + 1])
        return float(np.mean([self.covers(point) for point in points]))

    @cached_property
    def lines_up(self) -> bool:
        """Whether the vessels agree at several places deep in the lungs. Another person's do not.

        A few places are enough, since an effusion or a collapse may have moved all the rest.
        """
        depth = ndimage.distance_transform_edt(ndimage.binary_closing(self._lungs.voxels))
        deep = np.argwhere(depth >= min(_LEAST_RADIUS_MM / COARSE_MM, 0.7 * depth.max()))
        points = self._lungs.grid.to_lps(np.random.default_rng(0).permutation(deep)[:400])
        found = (
            _refine(self._current, at, 0, self._prior, self._map(at), self._jacobian(at, 0), True)
            for at in islice(filter(self.covers, points), _PROBES)
        )
        agreeing = (score for _, score in found if score >= _AGREEING_CORRELATION)
        return len(list(islice(agreeing, _AGREEING_PROBES))) == _AGREEING_PROBES

    def _map(self, lps_mm: np.ndarray) -> np.ndarray:
        return np.array(self._transform.TransformPoint(lps_mm.tolist()))

    def _jacobian(self, lps_mm: np.ndarray, diameter_mm: float) -> np.ndarray:
        reach_mm = _LEAST_RADIUS_MM + diameter_mm / 2
        steps = [self._map(lps_mm + way) - self._map(lps_mm - way) for way in reach_mm * np.eye(3)]
        return np.transpose(steps) / (2 * reach_mm)


def _windowed(volume: Volume) -> Volume:
    """Make all that is denser than fat look alike, since ribs slide over the lung."""
    return Volume(volume.voxels.clip(-1000, -100), volume.grid)


def _align(fixed: Volume, moving: Volume, lungs: Mask) -> sitk.Transform:
    """The map from `fixed` to `moving`: a shift, then an affine map, then a smooth deformation."""
    near = Mask(ndimage.binary_dilation(lungs.voxels, iterations=3), lungs.grid)
    affine = sitk.AffineTransform(3)
    affine.SetCenter(lungs.center_lps_mm.tolist())
    affine.SetTranslation(_best_shift_mm(fixed, moving, near).tolist())
    fixed_image, moving_image = fixed.to_sitk(), moving.to_sitk()

    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)  # Sums over several threads would differ from run to run.
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(near.to_sitk())
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(0.25, seed=1)
    method.SetShrinkFactorsPerLevel([2])
    method.SetSmoothingSigmasPerLevel([COARSE_MM])
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=4.0,
        minStep=0.05,
        numberOfIterations=120,
        relaxationFactor=0.75,
        gradientMagnitudeTolerance=1e-9,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetInitialTransform(affine)
    method.Execute(fixed_image, moving_image)

    moved = sitk.Resample(moving_image, fixed_image, affine, sitk.sitkLinear, UNSEEN_HU)
    field = _deformation(fixed, _comparable(sitk.GetArrayFromImage(moved), fixed, lungs))
    return sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])


def _best_shift_mm(fixed: Volume, moving: Volume, near: Mask) -> np.ndarray:
    """The best of all shifts. The scans need share neither an origin nor their extent."""
    template, image = (resample_isotropic(ct, 2 * COARSE_MM, "area") for ct in (fixed, moving))
    weights = resample(near, template.grid, "linear").voxels > 0.5
    padding = [(size, size) for size in np.array(template.grid.shape) * 3 // 4]
    seen = np.pad(np.ones(image.grid.shape, bool), padding)
    least = 0.5 * min(weights.sum(), 0.3 * image.voxels.size)
    scores = _correlation(template.voxels, weights, np.pad(image.voxels, padding), seen, least)
    corner = np.unravel_index(scores.argmax(), scores.shape) - np.array(padding)[:, 0]
    middle = np.divide(template.grid.shape, 2)
    return image.grid.to_lps(corner + middle) - template.grid.to_lps(middle)


def _comparable(moved_hu: np.ndarray, fixed: Volume, lungs: Mask) -> Volume:
    """The moved scan with its lung as dense as `fixed`'s, and filled from it where unseen."""
    seen = moved_hu > UNSEEN_HU
    both = seen & lungs.voxels & (moved_hu < AERATED_HU)
    if both.any():
        lung_hu = [np.median(hu[both]) for hu in (moved_hu, fixed.voxels)]
        moved_hu = np.interp(moved_hu, [-1001, lung_hu[0], -100], [-1001, lung_hu[1], -100])
    return Volume(np.where(seen, moved_hu, fixed.voxels).astype(np.float32), fixed.grid)


def _deformation(fixed: Volume, moved: Volume) -> sitk.Image:
    field = None
    for spacing_mm, iterations in _DEMONS_LEVELS:
        pair = [resample_isotropic(ct, spacing_mm, "area").to_sitk() for ct in (fixed, moved)]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(1.3)
        demons.SetMaximumUpdateStepLength(0.5)
        if field is None:
            field = demons.Execute(*pair)
        else:
            start = sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)
            field = demons.Execute(*pair, start)
    return sitk.Cast(field, sitk.sitkVectorFloat64)


def _refine(
    source: Volume,
    center: np.ndarray,
    diameter_mm: float,
    target: Volume,
    guess: np.ndarray,
    stretch: np.ndarray,
    lung_only: bool = False,
) -> tuple[np.ndarray, float]:
    """The place near `guess` whose surroundings are most like `center`'s, and how like."""
    step_mm = max(_LEAST_RADIUS_MM, 0.65 * diameter_mm + 12) / _HALF
    template = cut_patch(source, center, step_mm, 2 * _HALF + 1)
    steps = stretch @ template.grid.steps_lps_mm
    image = _cut_skewed(target, guess, steps, step_mm)

    radius_mm = step_mm * np.linalg.norm(np.indices(template.grid.shape) - _HALF, axis=0)
    beyond_mm = radius_mm - (0.65 * diameter_mm + 1)
    used = (template.voxels > UNSEEN_HU) & (beyond_mm >= 0)
    if lung_only:
        weights = used = used & (ndimage.uniform_filter(template.voxels, 7) < -600)
    else:
        weights = used * np.exp(-0.5 * (beyond_mm / _NEARNESS_MM) ** 2)
    seen = image > -1200
    scores = _correlation(
        _detail(template.voxels, used), weights, _detail(image, seen), seen, 0.25 * weights.sum()
    )
    away = np.linalg.norm(np.indices(scores.shape) - _SEARCH, axis=0) / _SEARCH
    # Along a smooth wall every place looks alike, and the nearest should win.
    best = np.unravel_index((scores - 0.1 * away**2).argmax(), scores.shape)
    if scores[best] < SURE_CORRELATION:
        return guess, float(scores[best])
    peak = np.maximum(scores - 0.95 * scores[best], 0)
    peak *= np.abs(np.indices(scores.shape).T - best).T.max(axis=0) <= 1
    return guess + steps @ (np.array(ndimage.center_of_mass(peak)) - _SEARCH), float(scores[best])


def _cut_skewed(
    volume: Volume, center: np.ndarray, steps: np.ndarray, step_mm: float
) -> np.ndarray:
    half = _HALF + _SEARCH
    size = 2 * int(half * np.abs(steps).sum(axis=1).max() / step_mm) + 3
    cube = cut_patch(volume, center, step_mm, min(size, 4 * half + 1))
    matrix = np.linalg.inv(cube.grid.steps_lps_mm) @ steps
    offset = cube.grid.to_index(center) - matrix @ np.full(3, half)
    shape = (2 * half + 1,) * 3
    return ndimage.affine_transform(cube.voxels, matrix, offset, shape, order=1, cval=UNSEEN_HU)


def _detail(hu: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Vessels and edges, without the lung's own density or the finest noise."""
    share = used.astype(np.float32)
    hu = hu.clip(-1000, -400) * share
    fine, broad = (
        ndimage.gaussian_filter(hu, sigma) / (ndimage.gaussian_filter(share, sigma) + 1e-6)
        for sigma in (0.6, 2.0)
    )
    # The chest wall's edge would drown the vessels, and says nothing of the place along it.
    return _DETAIL_HU * np.tanh((fine - broad) / _DETAIL_HU)


def _correlation(
    template: np.ndarray, weights: np.ndarray, image: np.ndarray, seen: np.ndarray, least: float
) -> np.ndarray:
    """Pearson's r over the voxels that both masks hold, for each corner of `template` in `image`.

    It is 0 where fewer than `least` voxels count.
    """
    shape = [fft.next_fast_len(size, real=True) for size in image.shape]
    valid = tuple(slice(0, a - b + 1) for a, b in zip(image.shape, template.shape, strict=True))
    ours, theirs = (
        [fft.rfftn((mask * values.astype(float) ** power), shape) for power in range(3)]
        for values, mask in ((template, weights), (image, seen))
    )

    def total(our_power: int, their_power: int) -> np.ndarray:
        return fft.irfftn(ours[our_power].conj() * theirs[their_power], shape)[valid]

    count, our_sum, their_sum = np.maximum(total(0, 0), 1), total(1, 0), total(0, 1)
    covariance = total(1, 1) - our_sum * their_sum / count
    spread = (total(2, 0) - our_sum**2 / count) * (total(0, 2) - their_sum**2 / count)
    return np.where(count > max(least, 1), covariance / np.sqrt(np.maximum(spread, count**2)), 0)


def _place(volume: Volume, diameter_mm: float, center: np.ndarray, correlation: float) -> Place:
    """The place in `volume`. It is covered only if the whole nodule would fit there."""
    reach = np.array([volume.grid.direction[:, 0] * sign * diameter_mm / 2 for sign in (-1, 1)])
    return Place(
        center_lps_mm=tuple(center),
        covered=all(map(volume.grid.contains, center + reach)),
        sure=correlation >= SURE_CORRELATION,
    )
