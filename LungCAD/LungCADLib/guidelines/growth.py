"""Whether a change in size is more than measurement noise, and how fast it is."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.guidelines.size import Size, half_up

Change = Literal["new", "stable", "growing", "shrinking"]

VOLUME_NOISE = 0.25  # BTS and NELSON.
DIAMETER_NOISE_MM = 2.0  # Fleischner.
# Calipers can jump to another slice of an irregular outline, so its volume must have moved too.
DIAMETER_VOLUME_SHARE = 0.1
# A solid part has no sharp edge, so it must pass both of these.
SOLID_VOLUME_NOISE = 0.5
SOLID_NOISE_MM = 1.0
# What is dense in ground glass without a core is vessels and noise, which vary more.
CORELESS_NOISE_MM = 3.0


@dataclass(frozen=True)
class Measured:
    """A nodule's size at one visit.

    `dense_mm3` is the volume as dense as solid tissue, whatever the type. It is None where a
    clinician gave the type or the solid part, which then count instead.
    """

    size: Size
    volume_mm3: float
    dense_mm3: float | None = None
    axes_given: bool = False


class Sighting(NamedTuple):
    """A nodule as it was measured so many days before the present exam."""

    days_ago: int
    measured: Measured


class Growth(Frozen):
    """The change between two visits. `doubling_days` is given only for a rise in volume."""

    change: Change
    diameter_mm: float
    volume_percent: float
    solid_part_mm: float
    doubling_days: float | None
    rule: str


def doubling_days(earlier_mm3: float, now_mm3: float, days: float) -> float | None:
    """The volume doubling time, or None unless the volume rose beyond noise."""
    if days <= 0 or round(now_mm3 / earlier_mm3, 9) < 1 + VOLUME_NOISE:
        return None
    return days * math.log(2) / math.log(now_mm3 / earlier_mm3)


def compare(earlier: Measured, now: Measured, days: float) -> Growth:
    """The change between two visits: growing if diameter, volume or solid part grew.

    A smaller solid part alone is too weak a sign to reassure by. So is a smaller whole while the
    solid part rose: ground glass often contracts as a tumour turns solid.
    """
    diameter_mm = half_up(now.size.mean_mm - earlier.size.mean_mm)
    share = round(now.volume_mm3 / earlier.volume_mm3 - 1, 9)
    wider = _sign(diameter_mm, DIAMETER_NOISE_MM)
    trusted = earlier.axes_given or now.axes_given or wider * share >= DIAMETER_VOLUME_SHARE
    signs = {
        "diameter": wider * trusted,
        "volume": _sign(share, VOLUME_NOISE),
        "solid part": max(solid_part_sign(earlier, now), 0),
    }
    sign = 1 if 1 in signs.values() else min(signs.values())
    changes: dict[int, Change] = {1: "growing", 0: "stable", -1: "shrinking"}
    which = " and ".join(name for name in signs if signs[name] == sign)
    rule = f"Its {which} {'grew' if sign > 0 else 'shrank'} beyond measurement noise."
    if sign == 0:
        rule = "Diameter, volume and solid part are within measurement noise."
    elif sign < 0 and _is_more_solid(earlier, now):
        sign, rule = 0, f"Its {which} shrank, but its solid part did not."
    doubling = doubling_days(earlier.volume_mm3, now.volume_mm3, days)
    return Growth(
        change=changes[sign],
        diameter_mm=diameter_mm,
        volume_percent=half_up(100 * share),
        solid_part_mm=half_up(now.size.solid_mm - earlier.size.solid_mm),
        doubling_days=doubling and half_up(doubling),
        rule=rule,
    )


def rise_mm(earlier: Measured, now: Measured) -> float:
    """How much the diameter or the solid part rose, whichever rose more.

    Calipers can jump to another slice, so the diameter counts only if the volume rose too.
    """
    rises_mm = [0.0]
    if now.volume_mm3 >= (1 + DIAMETER_VOLUME_SHARE) * earlier.volume_mm3 or now.axes_given:
        rises_mm.append(now.size.mean_mm - earlier.size.mean_mm)
    if earlier.size.density == now.size.density == "part-solid":
        rises_mm.append(now.size.solid_mm - earlier.size.solid_mm)
    return half_up(max(rises_mm))


def solid_part_sign(earlier: Measured, now: Measured) -> int:
    """1 if the solid part grew, -1 if it shrank, else 0. A mere change of type is 0.

    A solid part that a clinician sees where there was none is new, however small it is.
    """
    densities = earlier.size.density, now.size.density
    if densities == ("solid", "solid"):
        return 0
    if now.dense_mm3 is None and densities == ("non-solid", "part-solid"):
        return 1
    if earlier.dense_mm3 is None or now.dense_mm3 is None:
        return _sign(half_up(now.size.solid_mm - earlier.size.solid_mm), DIAMETER_NOISE_MM)
    low_mm3, high_mm3 = sorted((earlier.dense_mm3, now.dense_mm3))
    if high_mm3 < (1 + SOLID_VOLUME_NOISE) * low_mm3:
        return 0
    noise_mm = CORELESS_NOISE_MM if densities == ("non-solid", "non-solid") else SOLID_NOISE_MM
    return _sign(ball_diameter_mm(now.dense_mm3) - ball_diameter_mm(earlier.dense_mm3), noise_mm)


def _is_more_solid(earlier: Measured, now: Measured) -> bool:
    """Whether the solid part rose at all, by its diameter or by its volume."""
    denser = earlier.dense_mm3 is not None and (now.dense_mm3 or 0) > earlier.dense_mm3
    return denser or now.size.solid_mm > earlier.size.solid_mm


def _sign(difference: float, noise: float) -> int:
    return (difference >= noise) - (difference <= -noise)
