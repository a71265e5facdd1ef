"""The FROC curve as an SVG picture, drawn without a plotting library."""

import numpy as np

from LungCADLib.studies.froc import CPM_RATES, Froc, Interval

# Close enough together that a step of the curve looks like one.
PLOT_RATES = np.geomspace(CPM_RATES[0], CPM_RATES[-1], 6 * 80 + 1)

_WIDTH, _HEIGHT = 640, 460
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 610, 70, 400
_BLUE = "#1f5fa8"


def froc_svg(froc: Froc, band: Interval) -> str:
    """`band` is the bootstrap interval at PLOT_RATES."""
    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>']
    for tenth in range(11):
        y = _y(tenth / 10)
        parts += [_rule(_LEFT, y, _RIGHT, y), _text(_LEFT - 10, y + 4, f"{tenth / 10:.1f}", "end")]
    for rate in CPM_RATES:
        label = f"1/{1 / rate:g}" if rate < 1 else f"{rate:g}"
        parts += [_rule(_x(rate), _TOP, _x(rate), _BOTTOM), _text(_x(rate), _BOTTOM + 20, label)]

    outline = f"{_points(PLOT_RATES, band.high)} {_points(PLOT_RATES[::-1], band.low[::-1])}"
    curve = _points(PLOT_RATES, froc.sensitivity(PLOT_RATES))
    parts += [
        f'<polygon points="{outline}" fill="{_BLUE}" fill-opacity="0.15"/>',
        f'<polyline points="{curve}" fill="none" stroke="{_BLUE}" stroke-width="2"/>',
    ]
    for rate, value in zip(CPM_RATES, froc.sensitivity(), strict=True):
        parts.append(f'<circle cx="{_x(rate):.1f}" cy="{_y(value):.1f}" r="4" fill="{_BLUE}"/>')

    middle = (_LEFT + _RIGHT) / 2
    counts = f"{len(froc.nodules)} nodules in {len(froc.scans)} scans"
    parts += [
        f'<g font-size="17" font-weight="bold">{_text(middle, 28, f"CPM {froc.cpm:.4f}")}</g>',
        _text(middle, 50, f"{counts}; shaded: 95% bootstrap interval"),
        _text(middle, _BOTTOM + 45, "False positives per scan"),
        f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 24, "Sensitivity")}</g>',
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13" role="img">\n'
        "<title>FROC curve</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def _x(rate: float) -> float:
    share = np.log(rate / CPM_RATES[0]) / np.log(CPM_RATES[-1] / CPM_RATES[0])
    return float(_LEFT + share * (_RIGHT - _LEFT))


def _y(sensitivity: float) -> float:
    return _BOTTOM - sensitivity * (_BOTTOM - _TOP)


def _points(rates: np.ndarray, sensitivities: np.ndarray) -> str:
    return " ".join(f"{_x(x):.1f},{_y(y):.1f}" for x, y in zip(rates, sensitivities, strict=True))


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" stroke="#ddd"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'
