import re
from dataclasses import replace

import numpy as np
import pytest

from drawing import ball
from drawn_results import GRID, drawn_analysis, drawn_scan
from LungCADLib.findings.analysis import Analysis
from LungCADLib.geometry.grid import Grid
from LungCADLib.reports.chart import volume_chart
from LungCADLib.reports.lungs_picture import lungs_picture
from LungCADLib.reports.pictures import SIDE, nodule_pictures
from rated_findings import ball as nodule_of
from rated_findings import exam

TURNED = np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]])


def test_pictures_hang_as_radiologists_expect_with_the_outline_on_the_nodule():
    # The other balls lie to the patient's left of the first, behind it and above it.
    balls = [((0, 0, 0), 5)] + [(tuple(way), 2.5) for way in 12 * np.eye(3)]
    scan, _ = drawn_scan(balls)
    mask = ball((0, 0, 0), (7, 3, 3), GRID)
    nodule = drawn_analysis(scan, [mask]).findings.nodules[0]
    middle, step = SIDE // 2, round(12 / 48 * SIDE)
    *planes, tissue = (
        np.asarray(picture.image).astype(int)
        for picture in nodule_pictures(scan.volume.reoriented(TURNED), nodule, mask, 48)
    )
    for rgb, down in zip(planes, (step, -step, -step), strict=True):
        assert rgb[middle, middle + step, 0] > 200 > rgb[middle, middle - step, 0]
        assert rgb[middle + down, middle, 0] > 200 > rgb[middle - down, middle, 0]
    outline = np.argwhere(planes[0][..., 0] - planes[0][..., 2] > 70)
    assert np.ptp(outline, axis=0) * 48 / SIDE == pytest.approx([6, 14], abs=0.9)
    assert outline.mean(axis=0) == pytest.approx([middle, middle], abs=1.5)
    assert (tissue[middle, middle, 0], tissue[40, 40, 0]) == pytest.approx((121, 0), abs=8)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("side", "x_mm", "seen_in"), [("right", -70, (0, 1)), ("left", 70, (2, 3))]
)
def test_the_map_shows_a_high_front_nodule_there_and_in_its_own_lung(side, x_mm, seen_in, turned):
    grid = Grid((60, 50, 70), (4, 4, 4), (-138, -98, -118))
    lungs = {
        name: ball((x, 0, 0), (50, 70, 100), grid) for name, x in (("right", -70), ("left", 70))
    }
    lungs = {name: lung.reoriented(TURNED) if turned else lung for name, lung in lungs.items()}
    nodule = nodule_of(1, 20).model_copy(update={"side": side, "center_lps_mm": (x_mm, -35, 50)})
    analysis = Analysis(exam(), {}, lungs)
    empty, marked = (
        np.asarray(lungs_picture(analysis, nodules).image).astype(int) for nodules in ([], [nodule])
    )
    tinted, red = empty[..., 2] - empty[..., 0] > 8, marked[..., 0] - marked[..., 2] > 150
    edges = np.flatnonzero(np.diff(tinted[len(tinted) // 2])).reshape(-1, 2)
    assert len(edges) == 4  # From its side, from the front; and the same of the left lung.
    top, bottom = np.flatnonzero(tinted[:, int(edges[0].mean())])[[0, -1]]
    places = {}
    for at, (left, right) in enumerate(edges):
        if red[:, left:right].any():
            row, column = np.argwhere(red[:, left:right]).mean(axis=0)
            places[at] = (column / (right - left), (row - top) / (bottom - top))
    # From the patient's right, the front is on the picture's right.
    across = {0: 0.75, 1: 0.5, 2: 0.5, 3: 0.25}
    assert places == {at: pytest.approx((across[at], 0.25), abs=0.03) for at in seen_in}
    assert lungs_picture(replace(analysis, lungs={}), [nodule]) is None


def test_the_chart_has_a_point_for_each_visit_at_its_time():
    first = exam(nodule_of(1, 8))
    third = exam(nodule_of(1, 10), before=exam(nodule_of(1, 9), before=first, days=300), days=100)
    points = re.findall(r'cx="([\d.]+)" cy="([\d.]+)"', volume_chart(third.nodules[0]))
    (x3, y3), (x2, y2), (x1, y1) = (map(float, point) for point in points)
    assert (x2 - x1 == 3 * (x3 - x2), y1 > y2 > y3) == (True, True)
    assert volume_chart(first.nodules[0]) == ""
