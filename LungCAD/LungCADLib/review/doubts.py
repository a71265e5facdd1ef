"""Checks on a reader's step, which catch slips of the hand before they change a category."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.geometry.islands import gap_mm, split_far_islands
from LungCADLib.geometry.overlay import place, shared_mm3
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume

# Two readers' calipers rarely differ by more than this, whichever is larger.
TYPED_OFF_MM, TYPED_OFF_SHARE = 2.0, 0.3
# One edit that multiplies or divides a diameter by this, and by this much, is rarely meant.
EDIT_RATIO, EDIT_MM = 1.7, 4.0
# An edit that lengthens a nodule by more than this with plain lung, which is darker than ground
# glass, is a stray dab. One pixel all round stays below it.
DAB_MM, PLAIN_LUNG_HU = 3.0, -750
MAX_PAIR_MM = 25.0
MIN_SHARE_IN_LUNGS = 0.5
# A piece of a flat wall has half air around it, and a nodule that stands out from one has more.
BURIED_SHARE_OF_AIR, FLAT_SHARE_OF_AIR = 0.3, 0.55
_AROUND_MM = (1.0, 4.0)


@dataclass(frozen=True)
class Doubt:
    """A reason to ask before a step is taken. A script is refused only one that `is_grave`.

    `outline` is the new outline that the text speaks of, for the reader to see.
    """

    text: str
    is_grave: bool = False
    outline: Mask | None = None


def doubts_about(before: Analysis, after: Analysis, ct: Volume) -> Iterator[Doubt]:
    """What is implausible in the step from `before` to `after`."""
    earlier = {nodule.id: nodule for nodule in before.findings.every_nodule}
    for nodule in after.findings.every_nodule:
        was, mask = earlier.get(nodule.id), after.masks.get(nodule.id)
        old_mask = before.masks.get(nodule.id)
        if mask is None:
            if was and old_mask and was.decision.state == "accepted":
                yield Doubt(f"The outline of {was.name} was deleted, which rejects that nodule.")
            continue
        if old_mask is None and nodule.origin in ("given", "drawn"):
            yield from _outside_the_lungs(nodule, mask, after, ct)
        if was:
            yield from _odd_sizes(nodule, was)
        if mask is not old_mask and nodule.decision.outline_edited:
            yield from _odd_outline(nodule, mask, was, old_mask, ct)
        match, prior = nodule.decision.match, after.findings.prior
        if was and prior and match and match != was.decision.match:
            yield from _odd_pair(nodule, prior.nodule(match))


def distance_in_prior_mm(nodule: Nodule, before: PriorNodule) -> float:
    """How far apart two nodules are once their scans are aligned; infinite if that is unknown."""
    if nodule.in_prior is None:
        return np.inf
    return float(np.linalg.norm(np.subtract(nodule.in_prior.center_lps_mm, before.center_lps_mm)))


def share_of_air_around(mask: Mask, ct: Volume) -> float:
    """The share of a shell around the outline that is aerated lung."""
    near = ct.cropped(ct.grid.box_around(mask.grid.corners_lps_mm(), _AROUND_MM[1]))
    away_mm = ndimage.distance_transform_edt(~place(mask, near.grid).voxels, near.grid.spacing_mm)
    shell = near.voxels[(away_mm > _AROUND_MM[0]) & (away_mm <= _AROUND_MM[1])]
    return float(np.mean(shell < AERATED_HU)) if shell.size else 1.0


def _outside_the_lungs(
    nodule: Nodule, mask: Mask, analysis: Analysis, ct: Volume
) -> Iterator[Doubt]:
    inside_mm3 = sum(shared_mm3(mask, lung) for lung in analysis.lungs.values())
    what = f"This outline ({nodule.size.mean_mm:.0f} mm, {nodule.mean_hu:.0f} HU)"
    if analysis.lungs and inside_mm3 < MIN_SHARE_IN_LUNGS * mask.volume_mm3:
        yield Doubt(f"{what} lies mostly outside the lungs.", nodule.origin == "given", mask)
    elif (air := share_of_air_around(mask, ct)) < FLAT_SHARE_OF_AIR:
        text = f"{what} has little lung around it, like part of a vessel or of the chest wall."
        yield Doubt(text, nodule.origin == "given" and air < BURIED_SHARE_OF_AIR, mask)


def _odd_outline(
    nodule: Nodule, mask: Mask, was: Nodule | None, old_mask: Mask | None, ct: Volume
) -> Iterator[Doubt]:
    main, *strays = split_far_islands(mask)
    if strays and (old_mask is None or len(strays) >= len(split_far_islands(old_mask))):
        away_mm = max(gap_mm(main, stray) for stray in strays)
        yield Doubt(f"{nodule.name} now has a separate piece, {away_mm:.0f} mm away from the rest.")
    elif was and old_mask:
        lengths_mm = then_mm, now_mm = _length_mm(was), _length_mm(nodule)
        diameters_mm = was.equivalent_diameter_mm, nodule.equivalent_diameter_mm
        edit = f"This edit takes {nodule.name} from {then_mm:.1f} to {now_mm:.1f} mm in length"
        if now_mm > then_mm + DAB_MM and _adds_plain_lung(mask, old_mask, ct):
            yield Doubt(f"{edit}, and most of what it adds is plain lung.")
        elif _is_a_leap(*lengths_mm):
            yield Doubt(f"{edit}.")
        elif _is_a_leap(*diameters_mm):
            volumes = f"from {was.volume_mm3:.0f} to {nodule.volume_mm3:.0f} mm³"
            yield Doubt(f"This edit takes {nodule.name} {volumes}.")


def _length_mm(nodule: Nodule) -> float:
    """The outline's longest axis in any plane, whatever was typed."""
    return max(nodule.axial.long_mm, nodule.largest.long_mm if nodule.largest else 0)


def _is_a_leap(then_mm: float, now_mm: float) -> bool:
    small_mm, large_mm = sorted((then_mm, now_mm))
    return large_mm > max(EDIT_RATIO * small_mm, small_mm + EDIT_MM)


def _adds_plain_lung(mask: Mask, old_mask: Mask, ct: Volume) -> bool:
    near = ct.cropped(ct.grid.box_around(mask.grid.corners_lps_mm(), 0))
    added = place(mask, near.grid).voxels & ~place(old_mask, near.grid).voxels
    return bool(added.any() and np.median(near.voxels[added]) < PLAIN_LUNG_HU)


def _odd_sizes(nodule: Nodule, was: Nodule) -> Iterator[Doubt]:
    """Doubt a step that leaves a hand-set size far from the outline's, by changing either."""
    kept = {(title, given_mm) for title, (given_mm, _) in _sizes_off_the_outline(was).items()}
    for title, (given_mm, measured_mm) in _sizes_off_the_outline(nodule).items():
        if (title, given_mm) not in kept:
            yield Doubt(
                f"The {title} of {nodule.name} would be {given_mm:.1f} mm, as set by hand, "
                f"but its outline measures {measured_mm:.1f} mm."
            )


def _sizes_off_the_outline(nodule: Nodule) -> dict[str, tuple[float, float]]:
    """The given and the measured mm of each size in which they differ widely."""
    part, sizes = nodule.solid_part, {}
    outlined_mm = {
        "long_axis_mm": ("long axis", nodule.axial.long_mm),
        "short_axis_mm": ("short axis", nodule.axial.short_mm),
        "solid_part_mm": ("solid part", part.mean_mm if part else None),
    }
    for field, (title, measured_mm) in outlined_mm.items():
        given_mm = getattr(nodule.decision, field)
        if given_mm and measured_mm:
            limit_mm = max(TYPED_OFF_MM, TYPED_OFF_SHARE * measured_mm)
            if abs(given_mm - measured_mm) > limit_mm:
                sizes[title] = given_mm, measured_mm
    return sizes


def _odd_pair(nodule: Nodule, before: PriorNodule) -> Iterator[Doubt]:
    pair = f"{nodule.name} and the prior's {before.name}"
    apart_mm = distance_in_prior_mm(nodule, before)
    if nodule.side and before.side and nodule.side != before.side:
        yield Doubt(f"{pair} are in different lungs.", is_grave=True)
    elif MAX_PAIR_MM < apart_mm < np.inf:
        yield Doubt(f"{pair} are {apart_mm:.0f} mm apart once the scans are aligned.")
