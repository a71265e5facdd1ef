"""A nodule's volume over time."""

from LungCADLib.findings.nodule import Nodule
from LungCADLib.guidelines.growth import VOLUME_NOISE

WIDTH, HEIGHT = 440, 130
FONTS = "Arial, Helvetica, Liberation Sans, DejaVu Sans, sans-serif"
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, WIDTH - 48, 20, HEIGHT - 20
# Labels closer than this would overlap.
_LABEL_WIDTH = 80


def volume_chart(nodule: Nodule) -> str:
    """An SVG of the volume at each visit, or nothing if there was only one.

    The scale starts at 0, and a band shows the measurement noise around the first volume.
    """
    visits = nodule.timeline
    if len(visits) < 2:
        return ""
    first_mm3 = visits[0].volume_mm3
    top_mm3 = max((1 + VOLUME_NOISE) * first_mm3, *(visit.volume_mm3 for visit in visits))

    def height(volume_mm3: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * volume_mm3 / top_mm3, 1)

    places = [round(_RIGHT - (_RIGHT - _LEFT) * v.days_ago / visits[0].days_ago, 1) for v in visits]
    points = [(x, height(visit.volume_mm3)) for x, visit in zip(places, visits, strict=True)]
    high, low = (height((1 + sign * VOLUME_NOISE) * first_mm3) for sign in (1, -1))
    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        f'<rect y="{high}" width="{WIDTH}" height="{low - high:.1f}" fill="#e9eef4"/>',
        f'<path d="M0,{_BOTTOM}H{WIDTH}" stroke="#77828f"/>',
        f'<path d="M{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="#1f5fa8"/>',
    ]
    labelled = WIDTH + _LABEL_WIDTH * 1.0
    for (x, y), visit in zip(points[::-1], visits[::-1], strict=True):
        parts.append(f'<circle cx="{x}" cy="{y}" r="3" fill="#1f5fa8"/>')
        if labelled - x >= _LABEL_WIDTH:
            parts.append(f'<text x="{x}" y="{y - 7:.1f}">{visit.volume_mm3:.0f} mm³</text>')
            when = visit.study_date or f"{-visit.days_ago} d"
            parts.append(f'<text x="{x}" y="{HEIGHT - 6}">{when}</text>')
            labelled = x
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="{FONTS}" font-size="11" '
        f'text-anchor="middle">{"".join(parts)}</svg>'
    )
