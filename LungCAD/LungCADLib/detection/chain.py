"""The detection paper's stages up to its candidates, each worked out when first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from LungCADLib.anatomy.border import repair_border
from LungCADLib.anatomy.lungs import Lungs, segment_lungs
from LungCADLib.detection.paper.blobs import find_blobs, lung_only
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.detection.paper.masses import find_masses
from LungCADLib.detection.paper.screening import (
    DEFAULT_CHAIN,
    ChainSettings,
    Region,
    grow_region,
    passes_screening,
)
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume

SPACING_MM = 1.0
# The screening network can afford to see many peaks; growing a region for each takes longer.
PEAKS = 3000
GROWN_PEAKS = 850


@dataclass(frozen=True)
class Chain:
    volume: Volume
    settings: ChainSettings = DEFAULT_CHAIN

    @cached_property
    def lungs(self) -> Lungs:
        return segment_lungs(self.volume)

    @cached_property
    def repaired(self) -> Lungs:
        return repair_border(self.lungs) if self.settings.border_repair else self.lungs

    @cached_property
    def chest(self) -> Volume:
        """The CT around the lungs, with isotropic voxels."""
        return resample(self.volume, self.lungs.grid.with_spacing(SPACING_MM), "area")

    @cached_property
    def lungs_hu(self) -> Volume:
        return lung_only(self.chest, self.repaired)

    @cached_property
    def blobs(self) -> list[Candidate]:
        return find_blobs(self.lungs_hu, PEAKS)

    @cached_property
    def masses(self) -> list[Candidate]:
        return find_masses(self.chest, self.lungs)

    @cached_property
    def screened(self) -> list[Region]:
        """The paper's candidates: the best peaks, grown, that pass its screening rules."""
        regions = self.grow([*self.blobs[:GROWN_PEAKS], *self.masses])
        return [region for region in regions if passes_screening(region, self.settings)]

    def find_candidates(self) -> list[Candidate]:
        return [*self.blobs, *self.masses]

    def grow(self, candidates: Sequence[Candidate]) -> list[Region]:
        return [
            grow_region(self.chest if candidate.filter == "mass" else self.lungs_hu, candidate)
            for candidate in candidates
        ]
