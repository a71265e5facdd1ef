"""The report with its pictures and its appendix: all that the page and the PDF show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.reports.chart import volume_chart
from LungCADLib.reports.content import Report, Section
from LungCADLib.reports.figures import Figure, lost_figure, nodule_figure
from LungCADLib.reports.lungs_picture import lungs_picture
from LungCADLib.reports.pictures import Picture, axial_picture, other_pictures

# Nobody looks at more, and a miliary pattern has a thousand. The rest are only listed.
MOST_PICTURED, MOST_DOUBTFUL_PICTURED = 30, 8
_ROW = 4


@dataclass(frozen=True)
class Image:
    """The bytes of a JPEG or an SVG file, and a caption."""

    format: str
    data: bytes
    caption: str


@dataclass(frozen=True)
class Card:
    """A finding's line of the report, over rows of its pictures. It is never split by a page."""

    line: str
    rows: list[list[Image]]


@dataclass(frozen=True)
class Document:
    """Everything on the page, in its order. `labels` are the layout's own few words."""

    language: str
    paper: str
    title: str
    status: str
    signed: bool
    identity: dict[str, str]
    sections: Sequence[Section]
    lungs: Image | None
    cards: list[Card]
    appendix: list[Section]
    doubtful_cards: list[Card]
    labels: dict[str, str]
    notice: str


def illustrated(report: Report, volume: Volume, analysis: Analysis) -> Document:
    """The report with pictures of `volume`, the CT that `analysis` was made of."""
    say, doubtful = report.say, report.doubtful[:MOST_DOUBTFUL_PICTURED]
    lungs = lungs_picture(analysis, [*report.nodules, *doubtful])
    marks = [
        _image(axial_picture(volume, mark, analysis.masks[mark.id]), mark.name) for mark in doubtful
    ]
    rows = [marks[at : at + _ROW] for at in range(0, len(marks), _ROW)]
    return Document(
        language=say.language,
        paper=say.paper,
        title=report.title,
        status=report.status,
        signed=bool(report.findings.signed),
        identity=report.identity,
        sections=report.sections,
        lungs=_image(lungs, say.text("lungs_caption")) if lungs else None,
        cards=[card for card in _cards(report, volume, analysis) if card.rows],
        appendix=[section for section in _appendix(report, doubtful) if section.lines],
        doubtful_cards=[Card(say.word("Doubtful marks"), rows)] if rows else [],
        labels={
            "images": say.word("Images"),
            "scale": say.word("The bar in each image is 10 mm."),
            "appendix": say.word("Appendix"),
        },
        notice=say.text("notice"),
    )


def _cards(report: Report, volume: Volume, analysis: Analysis) -> Iterator[Card]:
    say = report.say
    for nodule in report.nodules[:MOST_PICTURED]:
        card = _card(report, report.line(nodule.id), nodule_figure(volume, analysis, nodule))
        if chart := volume_chart(nodule):
            card.rows.append([Image("svg", chart.encode(), say.text("chart_caption"))])
        yield card
    for before in report.lost[:MOST_PICTURED]:
        yield _card(report, say.text("lost_line", before), lost_figure(volume, analysis, before))
    for other in report.findings.reported_other_findings:
        if other.grade != "none":
            pictures = other_pictures(volume, other, analysis.other_masks.get(other.id))
            yield _card(report, say.text("other_line", other), Figure(pictures, []))


def _appendix(report: Report, doubtful: Sequence[Nodule]) -> Iterator[Section]:
    say = report.say
    for nodule in (*report.nodules[:MOST_PICTURED], *doubtful):
        yield Section(nodule.id, nodule.name, say.lines("nodule_details", nodule))
    for other in report.findings.reported_other_findings:
        yield Section(other.id, say.word(other.label), say.lines("other_details", other))
    yield Section("exam", say.word("The exam"), say.lines("exam_details"))


def _card(report: Report, line: str, figure: Figure) -> Card:
    word = report.say.word
    now = [_image(picture, word(picture.label)) for picture in figure.pictures]
    before = [
        _image(picture, f"{word('earlier CT')}, {word(picture.label)}")
        for picture in figure.prior_pictures
    ]
    return Card(line, [row for row in (now, before) if row])


def _image(picture: Picture, caption: str) -> Image:
    return Image("jpg", picture.jpeg(), caption)
