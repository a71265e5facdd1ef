"""Close-ups of several marks side by side, so that a reader can judge them at one glance."""

import base64
from collections.abc import Sequence
from html import escape

import numpy as np

from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.reports.pictures import field_mm, place_pictures
from LungCADLib.review.row_texts import short_place

_SIDE_PIXELS, _MARKS_IN_A_ROW = 92, 4


def contact_sheet(ct: Volume, nodules: Sequence[Nodule]) -> str:
    """An HTML table with an axial and a coronal close-up of each mark, which is in their middle."""
    cells = [f"<td>{_close_ups(ct, nodule)}</td>" for nodule in nodules]
    rows = (cells[at : at + _MARKS_IN_A_ROW] for at in range(0, len(cells), _MARKS_IN_A_ROW))
    return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in rows) + "</table>"


def _close_ups(ct: Volume, nodule: Nodule) -> str:
    # Two planes, since a vessel that is round in one is a line in the other.
    pictures = place_pictures(ct, np.array(nodule.center_lps_mm), field_mm(nodule), _SIDE_PIXELS)
    encoded = (base64.b64encode(picture.jpeg()).decode() for picture in pictures[:2])
    images = (f'<img src="data:image/jpeg;base64,{text}">' for text in encoded)
    caption = f"{nodule.id} {short_place(nodule)} {nodule.size.mean_mm:.0f} mm"
    return "<br>".join((escape(caption), *images))
