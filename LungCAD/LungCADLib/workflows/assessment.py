"""The one path from a mask to a nodule, whether it was detected, clicked or edited."""

from typing import Literal

import numpy as np

from LungCADLib.findings.types import Location, Nodule
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.volume import Mask
from LungCADLib.nodules.lobes import Anatomy
from LungCADLib.nodules.measuring import measure_nodule


def assess_nodule(
    scan: Scan,
    anatomy: Anatomy,
    mask: Mask,
    id: str,
    origin: Literal["detected", "given"],
    confidence: float,
) -> Nodule:
    measured = measure_nodule(scan.volume, mask)
    side, lobe, lobe_source = anatomy.locate(measured.center_lps_mm)
    # The image to look at is the one that the long axis was measured on.
    level = scan.volume.grid.nearest_voxel(np.mean(measured.axial.long_ends_lps_mm, axis=0))[0]
    location = Location(
        side=side,
        lobe=lobe,
        lobe_source=lobe_source,
        series_number=scan.series.number if scan.series else None,
        image_number=scan.series.image_numbers[level] if scan.series else None,
    )
    return Nodule(
        id=id, origin=origin, confidence=round(confidence, 4), **dict(measured), **dict(location)
    )
