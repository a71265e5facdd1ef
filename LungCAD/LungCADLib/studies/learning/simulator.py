"""Whole scans with many nodules implanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from LungCADLib.anatomy.lungs import segment_lungs
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.degradation import thicken, vary_patient, vary_scanner
from LungCADLib.studies.learning.distractors import draw_distractor
from LungCADLib.studies.learning.implants import Donors, Graft, Host, Implant

GAP_MM = 12


@dataclass(frozen=True)
class Simulated:
    """A scan with its implants. `findings` are its own, moved as the scan was."""

    volume: Volume
    implants: Sequence[Implant]
    findings: Sequence[Annotation]


class Simulator:
    """Makes variants of one scan, at 1 mm in plane and with slices no thinner than that."""

    def __init__(self, scan: Volume, findings: Sequence[Annotation]) -> None:
        scan = scan.reoriented()
        lungs = segment_lungs(scan)
        grid = scan.grid.with_spacing([max(scan.grid.spacing_mm[0], 1.0), 1, 1])
        grid = grid.cropped(grid.box_around(lungs.grid.corners_lps_mm()))
        self.volume = resample(scan, grid, "area")
        self._host, self._findings = Host(scan, lungs), findings

    def with_implants(
        self,
        volume: Volume,
        donors: Donors,
        rng: np.random.Generator,
        nodules: int,
        masses: int,
        distractors: int = 0,
    ) -> Simulated:
        """A copy of `volume` with implants clear of each other and of the scan's own findings."""
        volume = Volume(volume.voxels.copy(), volume.grid)
        slice_mm = volume.grid.spacing_mm[0]
        centers = [np.asarray(finding.center_lps_mm) for finding in self._findings]
        diameters_mm = [max(finding.diameter_mm, 6) for finding in self._findings]

        def add(count: int, draw: Callable[[], Graft], least_mm: float = 0) -> list[Implant]:
            added: list[Implant] = []
            for _ in range(count):
                graft = draw()
                room_mm = max(graft.diameter_mm, least_mm)
                for _ in range(6):
                    center, attachment = self._host.site(graft.diameter_mm, rng)
                    apart_mm = np.linalg.norm(np.reshape(centers, (-1, 3)) - center, axis=1)
                    if np.all(apart_mm > 0.7 * np.add(diameters_mm, room_mm) + GAP_MM) and (
                        implant := self._host.implant(volume, graft, center, attachment)
                    ):
                        added.append(implant)
                        centers.append(center)
                        diameters_mm.append(room_mm)
                        break
            return added

        implants = add(masses, lambda: donors.draw(slice_mm, rng, mass=True))
        implants += add(nodules, lambda: donors.draw(slice_mm, rng))
        add(distractors, lambda: draw_distractor(rng), least_mm=10)
        return Simulated(volume, implants, self._findings)

    def for_training(self, donors: Donors, rng: np.random.Generator) -> Simulated:
        """Another patient on another scanner, crowded with nodules."""
        slice_mm = rng.choice([1.0, 2.0, 3.0, 5.0], p=(0.6, 0.15, 0.15, 0.1))
        volume = vary_patient(thicken(self.volume, slice_mm), rng)
        # Few masses at a time, or the lungs would stop looking like lungs.
        scan = self.with_implants(volume, donors, rng, nodules=90, masses=4, distractors=40)
        scan = replace(scan, volume=vary_scanner(scan.volume, rng))
        return _stretched(scan, np.exp(rng.uniform(-0.13, 0.13, 3))) if rng.random() < 0.6 else scan


def _stretched(scan: Simulated, factors: np.ndarray) -> Simulated:
    old = scan.volume.grid
    new = replace(old, spacing_mm=old.spacing_mm * factors)

    def moved(nodule: Implant | Annotation) -> dict:
        return {
            "center_lps_mm": new.to_lps(old.to_index(nodule.center_lps_mm)),
            "diameter_mm": nodule.diameter_mm * np.cbrt(factors.prod()),
        }

    return Simulated(
        Volume(scan.volume.voxels, new),
        [replace(implant, **moved(implant)) for implant in scan.implants],
        [replace(finding, **moved(finding)) for finding in scan.findings],
    )
