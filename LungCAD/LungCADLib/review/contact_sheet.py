"""Close-ups of several marks side by side, so that a reader can judge them at one glance."""

import base64
from collections.abc import Sequence
from html import escape
from math import ceil

import numpy as np

from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.reports.pictures import field_mm, place_pictures
from LungCADLib.review.row_texts import short_place

# In a smaller picture, a nodule can't be told from a vessel.
_LEAST_PIXELS, _MOST_PIXELS = 90, 260
# The room of a mark's margins, and of its caption.
_AROUND_XY = (16, 32)


def arrangement(count: int, width: int, height: int) -> tuple[int, int] | None:
    """How many marks stand in a row, and the side of each picture, in an area of so many pixels.

    Each mark has two pictures. It gives None if they would be too small to judge.
    """

    def side(columns: int) -> int:
        across = (width // columns - _AROUND_XY[0]) // 2
        return min(across, height // ceil(count / columns) - _AROUND_XY[1], _MOST_PIXELS)

    columns = max(range(1, count + 1), key=side)
    return (columns, side(columns)) if side(columns) >= _LEAST_PIXELS else None


def contact_sheet(ct: Volume, nodules: Sequence[Nodule], columns: int, side: int) -> str:
    """An HTML table with an axial and a coronal close-up of each mark, which is in their middle.

    The pictures are links, whose address is the mark's id.
    """
    cells = [f"<td>{_close_ups(ct, nodule, side)}</td>" for nodule in nodules]
    rows = ("".join(cells[at : at + columns]) for at in range(0, len(cells), columns))
    return (
        '<table align="center" cellpadding="4">'
        + "".join(f"<tr>{row}</tr>" for row in rows)
        + "</table>"
    )


def _close_ups(ct: Volume, nodule: Nodule, side: int) -> str:
    # Two planes, since a vessel that is round in one is a line in the other.
    pictures = place_pictures(ct, np.array(nodule.center_lps_mm), field_mm(nodule), side)
    encoded = (base64.b64encode(picture.jpeg()).decode() for picture in pictures[:2])
    images = "&#8202;".join(f'<img src="data:image/jpeg;base64,{text}">' for text in encoded)
    caption = f"{nodule.id}, {short_place(nodule)}, {nodule.size.mean_mm:.0f} mm {nodule.density}"
    caption += f", category {nodule.lung_rads}" if nodule.lung_rads else ""
    return f'{escape(caption)}<br><a href="{escape(nodule.id)}">{images}</a>'
