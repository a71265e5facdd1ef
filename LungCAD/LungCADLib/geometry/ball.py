"""Between a ball's diameter and its volume. Both functions take numbers, arrays or tensors."""

from math import pi
from typing import Any


def ball_diameter_mm(volume_mm3: Any) -> Any:
    """The diameter of the ball that has this volume."""
    return (6 / pi * volume_mm3) ** (1 / 3)


def ball_volume_mm3(diameter_mm: Any) -> Any:
    return pi / 6 * diameter_mm**3
