"""Analyses of drawn nodules, for tests that need no outliner or detector."""

import numpy as np

from drawing import ball
from LungCADLib.analysis.assessment import Assessor
from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.anatomy.lobes import Anatomy
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.scan import Scan

GRID = Grid((40, 70, 90), (1.25, 0.7, 0.8), (-36.3, -24.1, -23.4))
BALLS = (((-18, 0, -8), 5.0), ((15, 6, 9), 3.4))


def drawn_scan(balls=BALLS, grid=GRID):
    """Solid balls in noisy lung, beside a wall."""
    masks = [ball(center, radius_mm, grid).trimmed() for center, radius_mm in balls]
    hu = np.random.default_rng(0).normal(-850, 30, grid.shape)
    hu[:, :6] += 880
    for center, radius_mm in balls:
        hu[ball(center, radius_mm, grid).voxels] = 30
    return Scan(Volume(hu.astype(np.int16), grid), "drawn", float(grid.spacing_mm[0])), masks


def drawn_analysis(scan, masks, **fields):
    """As if a search had found just these masks."""
    models, grid = Models(Settings(), search=False), scan.volume.grid.with_spacing(2)
    lungs = {"right": Mask(np.ones(grid.shape, bool), grid)}
    findings = Findings(
        scan=scan_facts(scan, whole_lungs=True),
        versions=models.versions,
        operating_point=0.5,
        seconds={},
        nodules=(),
    )
    analysis, assessor = Analysis(findings, {}, lungs), Assessor(scan, Anatomy(lungs, True), models)
    for number, mask in enumerate(masks, 1):
        analysis = assessor.put(analysis, mask, f"N{number}", "detected", 1 - number / 10)
    return Analysis(interpret(analysis.updated(**fields).findings), analysis.masks, lungs)
