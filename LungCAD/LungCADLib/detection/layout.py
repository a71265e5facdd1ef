"""How the dense detector's networks see a scan. Training and use share it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# The proposer answers once for each cell of this many voxels a side.
CELL = 4


@dataclass(frozen=True)
class DenseLayout:
    """The proposer searches the scan at each of `steps_mm`. The judge's patch has `patch_voxels`
    a side, of which a candidate spans `voxels_across`, unless it is too small to.
    """

    steps_mm: tuple[float, float] = (1.0, 2.5)
    patch_voxels: int = 32
    voxels_across: float = 10.0
    finest_step: float = 0.85

    def patch_steps(self, diameters: Any) -> Any:
        """The patches' voxel sizes. Both are in the searched voxels, as arrays or tensors."""
        return (diameters / self.voxels_across).clip(self.finest_step)


def decode_cells(output: Any, exp: Callable[[Any], Any]) -> tuple[Any, Any, Any]:
    """The proposer's five values on the last axis, as each cell's logit, the move from its
    middle to the nodule's centre, and the nodule's diameter. Lengths are in voxels.
    """
    diameters = exp(output[..., 4].clip(0, 4.5))
    return output[..., 0], output[..., 1:4] * (diameters[..., None] + 6) / 4, diameters
