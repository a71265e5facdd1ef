"""A short series of pictures that any DICOM viewer can show: a summary, and then each nodule.

They are drawn only when a result is sent. Their lettering is English and ASCII, whatever the
site's report template says, since the built-in font has no other letters.
"""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.reports.content import Report, build_report
from LungCADLib.reports.dicom_identity import PatientAndStudy, as_ascii
from LungCADLib.reports.dicom_items import item
from LungCADLib.reports.dicom_versions import Version
from LungCADLib.reports.figures import nodule_figure
from LungCADLib.reports.lungs_picture import lungs_picture
from LungCADLib.reports.pictures import Picture

MOST_NODULES = 12
_SIDE, _TILE, _GAP = 1024, 368, 8
# Viewers write the patient's details into the corners, so nothing of ours goes near the edges.
_LEFT, _TOP, _BOTTOM = 140, 36, 968
_TILES_TOP = _BOTTOM - 2 * _TILE - _GAP
_WHITE, _GREY, _AMBER, _GREEN = "#ffffff", "#b4bcc6", "#ffc83c", "#7fdc96"


def key_images(volume: Volume, analysis: Analysis, sr: Dataset) -> list[Dataset]:
    """Secondary captures of a result, for the patient, the study and the version of its SR."""
    report = build_report(analysis.findings, own_wording=True)
    version, whose = (
        Version.of_report(sr, analysis.findings),
        PatientAndStudy(sr, sr.StudyInstanceUID),
    )
    sheets = [_summary(report, analysis, version)]
    sheets += [
        _nodule(report, volume, analysis, nodule, version)
        for nodule in report.nodules[:MOST_NODULES]
    ]
    images = [version.label(_capture(one), "key images", n) for n, one in enumerate(sheets, 1)]
    for image in images:
        whose.add_to(image)
    return images


class _Sheet:
    """A black square that is filled from the top, under a heading that says who has read it."""

    def __init__(self, report: Report, version: Version) -> None:
        self.image = Image.new("RGB", (_SIDE, _SIDE))
        self.words: list[str] = []
        self._pen, self._top = ImageDraw.Draw(self.image), _TOP
        self.status_color = _GREEN if report.findings.signed else _AMBER
        self.write([f"LungCAD: {version.status.upper()}"], 30, self.status_color)
        self._pen.text((_LEFT, _BOTTOM + _GAP), report.say.text("notice"), _GREY, _font(16))

    def write(
        self, paragraphs: Sequence[str], size: int, color: str = _WHITE, bottom: int = _BOTTOM
    ) -> None:
        """Add as much text as fits above `bottom`, and say so if that is not all."""
        lines = [line for text in paragraphs for line in _wrapped(as_ascii(text), size)]
        step = round(1.25 * size)
        room = max((bottom - self._top) // step, 0)
        if len(lines) > room:
            lines = [*lines[: room - 1], "... The report has the rest."] if room else []
        for line in lines:
            self._pen.text((_LEFT, self._top), line, color, _font(size))
            self._top += step
        self._top += _GAP
        self.words += lines

    def paste_wide(self, image: Image.Image) -> None:
        image.thumbnail((_SIDE - 2 * _LEFT, _TILE))
        self.image.paste(image, ((_SIDE - image.width) // 2, self._top))
        self._top += image.height + 2 * _GAP

    def paste_tiles(self, pictures: Sequence[tuple[Picture, str]]) -> None:
        """Fill the bottom with up to four pictures, each with its caption."""
        for at, (picture, caption) in enumerate(pictures):
            left = _LEFT + at % 2 * (_TILE + _GAP)
            top = _TILES_TOP + at // 2 * (_TILE + _GAP)
            self.image.paste(picture.image, (left, top))
            corner = (left + _GAP, top + _TILE - _GAP)
            self._pen.text(corner, caption, _WHITE, _font(20), "ld", stroke_width=2, stroke_fill=0)


def _summary(report: Report, analysis: Analysis, version: Version) -> _Sheet:
    sheet, said = _Sheet(report, version), {part.key: part.lines for part in report.sections}
    sheet.write([report.status], 20, sheet.status_color, bottom=200)
    sheet.write(report.impression, 28, bottom=500)
    if lungs := lungs_picture(analysis, report.nodules):
        sheet.paste_wide(lungs.image)
    lines = [*said["technique"], f"Comparison: {' '.join(said['comparison'])}"]
    if len(report.nodules) > MOST_NODULES:
        lines.append(f"Only {MOST_NODULES} of the {len(report.nodules)} nodules have a key image.")
    sheet.write(lines, 18, _GREY)
    others = said["other_findings"] if report.findings.reported_other_findings else ()
    sheet.write([*said["lung_findings"], *others], 18)
    sheet.write(said.get("to_check", ()), 18, _AMBER)
    return sheet


def _nodule(
    report: Report, volume: Volume, analysis: Analysis, nodule: Nodule, version: Version
) -> _Sheet:
    """Its four views or, with a prior, the plane of its axes and one more, beside the prior's."""
    sheet, figure = _Sheet(report, version), nodule_figure(volume, analysis, nodule, _TILE)
    sheet.write([report.line(nodule.id)], 20, bottom=_TILES_TOP)
    tiles = [(picture, picture.label) for picture in figure.pictures]
    if (prior := report.findings.prior) and figure.prior_pictures:
        when = prior.scan.study_date or f"{prior.interval_days} days earlier"
        shown = ("axial", "coronal" if nodule.calipers.plane == "axial" else nodule.calipers.plane)
        tiles = [
            tile
            for now, before in zip(figure.pictures, figure.prior_pictures, strict=True)
            if now.label in shown
            for tile in ((now, f"now, {now.label}"), (before, f"prior, {when}"))
        ]
    sheet.paste_tiles(tiles)
    return sheet


def _capture(sheet: _Sheet) -> Dataset:
    image = item(
        SOPClassUID=SecondaryCaptureImageStorage,
        Modality="OT",
        ConversionType="WSD",
        ImageType=["DERIVED", "SECONDARY"],
        BodyPartExamined="CHEST",
        PatientOrientation="",
        BurnedInAnnotation="YES",  # It names nobody, but has the dates of exams.
        ImageComments=" ".join(sheet.words),
        Rows=_SIDE,
        Columns=_SIDE,
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
    )
    image.add_new("PixelData", "OB", sheet.image.tobytes())
    return image


def _wrapped(text: str, size: int) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and _font(size).getlength(f"{lines[-1]} {word}") <= _SIDE - 2 * _LEFT:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
