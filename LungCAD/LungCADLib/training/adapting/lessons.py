"""What the judge is to learn from a reviewed scan: close-ups, each with bounds for its vote.

A mark that the reader rejected must fall well below the threshold, and a nodule must stay or rise
well above it. A site has few nodules, so others are painted into its lungs. On those the judge
must keep the vote that it gave before, which stops it from simply doubting everything.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.confidence import place_clues
from LungCADLib.detection.dense import DenseDetector, Suspect
from LungCADLib.detection.proposals import Level, Proposal
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch, network_input
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.audit.reviews import Judged, Review
from LungCADLib.training.muon import as_input
from LungCADLib.training.simulation import closeups, lesions, looks
from LungCADLib.training.simulation.fields import uniform
from LungCADLib.training.simulation.painting import TUMOUR_HU, paint
from LungCADLib.training.simulation.sources import SEEN_HU, tensor

# How far from the threshold a place must end up, as a logit of the confidence.
MARGIN = 2.0
# The most places of one scan that are kept, of those that are no nodule.
_MOST_FALSE = 60
_MASS_SHARE = 0.1


class Kind(IntEnum):
    NODULE = 0
    FALSE_MARK = 1
    WEAK_MARK = 2
    PAINTED = 3


@dataclass(frozen=True)
class Lessons:
    """The judge's two inputs for each close-up, its `Kind`, and the bounds of a right vote."""

    patches: Tensor
    log_steps: Tensor
    kinds: Tensor
    low: Tensor
    high: Tensor


def reviewed_lessons(
    review: Review, volume: Volume, chest: Chest, detector: DenseDetector, threshold: float
) -> Lessons:
    """Lessons of the places that the detector looks at, and of the nodules that it passes by."""
    suspects = detector.judged(volume, chest, nullcontext)
    suspects.sort(key=lambda suspect: -detector.confidence.logit(suspect.clues))

    def vote_for(suspect: Suspect, margin: float) -> float:
        """The vote that would put it so far above the threshold."""
        votes, adds = detector.confidence.curves["judge"]
        lacking = logit(threshold) + margin - detector.confidence.logit(suspect.clues)
        return np.interp(np.interp(suspect.clues["judge"], votes, adds) + lacking, adds, votes)

    rows = []
    for nodule in review.nodules:
        on_it = (one for one in suspects if nodule.holds(one.proposal.center_lps_mm))
        one = next(on_it, None) or _passed_by(nodule, volume, chest, suspects)
        rows.append((one, Kind.NODULE, max(one.clues["judge"], vote_for(one, MARGIN)), np.inf))
    false = [one for one in suspects if review.is_false(one.proposal.center_lps_mm)]
    for one in false[:_MOST_FALSE]:
        kind = Kind.FALSE_MARK if one.clues["judge"] >= vote_for(one, 0) else Kind.WEAK_MARK
        rows.append((one, kind, -np.inf, min(one.clues["judge"], vote_for(one, -MARGIN))))
    inputs = [detector.patch(row[0].proposal) for row in rows]
    patches = tensor(np.reshape([patch for patch, _ in inputs], (-1, *[closeups.SIZE] * 3)))
    log_steps = tensor(np.reshape([log_step for _, log_step in inputs], (-1, 1)))
    return Lessons(
        patches.half(), log_steps, *tensor(np.reshape([row[1:] for row in rows], (-1, 3))).T
    )


def _passed_by(nodule: Judged, volume: Volume, chest: Chest, others: Sequence[Suspect]) -> Suspect:
    """A nodule that was never judged, as if both networks had been undecided about it."""
    level = Level(volume.reoriented(), closeups.LAYOUT.steps_mm[0], "area")
    proposal = Proposal(np.array(nodule.center_lps_mm), nodule.diameter_mm, 0.0, level)
    clues = place_clues([proposal], chest.labels, float(level.source.grid.spacing_mm[0]))
    own = {name: float(clues[name][0]) for name in clues} | {"judge": 0.0}
    if others:
        own["clutter_per_litre"] = others[0].clues["clutter_per_litre"]
    return Suspect(proposal, own)


@torch.no_grad()
def painted_lessons(
    volume: Volume, chest: Chest, judge: nn.Module, count: int, rng: np.random.Generator
) -> Lessons:
    """About `count` lesions of every kind, painted at random places of this scan's lungs."""
    sizes = [
        closeups.MASS_MM if rng.random() < _MASS_SHARE else closeups.NODULE_MM for _ in range(count)
    ]
    diameters_mm = np.array([np.quantile(quantiles, rng.random()) for quantiles in sizes])
    steps_mm = closeups.LAYOUT.patch_steps(diameters_mm)
    lungs, volume = chest.lungs.both, volume.reoriented()
    centers = lungs.grid.to_lps(rng.choice(np.argwhere(lungs.voxels), count))
    # A wide view needs no fine voxels, and is far quicker to cut from the chest's coarse ones.
    sources = [chest.hu if step_mm > 2 else volume for step_mm in steps_mm]
    hu = _cubes(sources, centers, steps_mm)
    lung = _cubes([Volume(lungs.voxels.astype(np.float32), lungs.grid)] * count, centers, steps_mm)

    sizes_mm, step_mm = (tensor(values).view(-1, 1, 1, 1) for values in (diameters_mm, steps_mm))
    stamps = lesions.drawn_stamps(sizes_mm, step_mm, closeups.STAMP_SIZE)
    middles, no_findings = torch.full((count, 1, 3), closeups.SIZE // 2), torch.zeros(count, 1, 5)
    painted, _, table = paint(
        hu, lung.clamp(0, 1), no_findings, stamps, middles, step_mm, uniform(count, *TUMOUR_HU)
    )
    painted = looks.vary_scanner(painted, step_mm).masked_fill_(hu < SEEN_HU, UNSEEN_HU)
    is_clear = table[:, 0, 4] > 0
    patches, log_steps = network_input(painted)[is_clear], step_mm.view(-1, 1).log()[is_clear]
    votes = judge(as_input(patches), log_steps)[:, 0]
    return Lessons(
        patches.half(), log_steps, torch.full_like(votes, Kind.PAINTED), votes, votes + MARGIN
    )


def _cubes(sources: Sequence[Volume], centers_lps_mm: np.ndarray, steps_mm: np.ndarray) -> Tensor:
    places = zip(sources, centers_lps_mm, steps_mm, strict=True)
    return tensor(np.stack([cut_patch(*place, closeups.SIZE).voxels for place in places]))
