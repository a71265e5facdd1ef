import re
from datetime import datetime

from LungCADLib.findings.types import SignOff
from LungCADLib.reports.chart import volume_chart
from LungCADLib.reports.wording import headline, plain_text
from rated_findings import ball, exam


def test_the_dominant_finding_comes_first_and_the_small_ones_share_a_line():
    imported = ball(5, 9).model_copy(update={"source": "MONAI"})
    findings = exam(ball(1, 4), ball(2, 18, 0.06), ball(3, 42), ball(4, 3, 0.2), imported)
    lines = plain_text(findings).splitlines()
    starts = ["IMPRESSION", "N3: solid mass", "Lung-RADS 4B", "", "OTHER", "N5", "N2", "Under 6 mm"]
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert lines[5].endswith("Marked by MONAI.")
    assert ("confidence 6%" in lines[6], "4B if it is a nodule" in lines[6]) == (True, True)
    assert re.findall(r"N\d", lines[7]) == ["N1", "N4"]


def test_a_signed_read_is_no_longer_provisional():
    signed = SignOff(name="A. Reader", at=datetime(2025, 3, 5, 9, 30))
    findings = exam(ball(1, 7), fields={"signed": signed})
    assert headline(findings) == "Lung-RADS 3"
    assert plain_text(findings).endswith("Signed by A. Reader, 2025-03-05 09:30.")


def test_the_chart_has_a_point_for_each_visit_at_its_time():
    first = exam(ball(1, 8))
    third = exam(ball(1, 10), before=exam(ball(1, 9), before=first, days=300), days=100)
    points = re.findall(r'cx="([\d.]+)" cy="([\d.]+)"', volume_chart(third.nodules[0]))
    (x3, y3), (x2, y2), (x1, y1) = (map(float, point) for point in points)
    assert (x2 - x1 == 3 * (x3 - x2), y1 > y2 > y3) == (True, True)
    assert volume_chart(first.nodules[0]) == ""
