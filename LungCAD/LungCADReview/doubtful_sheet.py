"""The doubtful marks' close-ups, which take the views' place while their row is selected."""

import qt

from LungCADLib.review.contact_sheet import arrangement, contact_sheet
from LungCADLib.review.listing import DoubtfulMarks
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.session import Session
from LungCADWidgets import layout
from LungCADWidgets.panel import delayed


class DoubtfulSheet(qt.QObject):
    """Draws the sheet to fit its place. A click on a picture selects that mark."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.ui.nodulesTab)
        self._session, self.label = session, layout.sheet()
        self._drawn: tuple[object, ...] = ()
        self._is_legible = False
        self._timer = delayed(session.ui.nodulesTab, 0, self._draw_if_selected)
        self.label.textFormat, self.label.alignment = qt.Qt.RichText, qt.Qt.AlignCenter
        self.label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        self.label.textInteractionFlags = qt.Qt.LinksAccessibleByMouse
        self.label.linkActivated.connect(session.select)
        self.label.installEventFilter(self)

    def shows(self, group: DoubtfulMarks) -> bool:
        """Whether each of these marks is on screen, large enough to be judged."""
        return self.label.visible and self._is_legible and self._drawn == self._wanted(group)

    def refresh(self) -> None:
        group = self._session.selected
        if isinstance(group, DoubtfulMarks) and self._drawn != self._wanted(group):
            self.label.text, self._drawn = "", ()
            self._timer.start()

    def eventFilter(self, _label: object, event: qt.QEvent) -> bool:
        if event.type() == qt.QEvent.Resize:
            self.refresh()
        return False

    def _wanted(self, group: DoubtfulMarks) -> tuple[object, ...]:
        return self._session.state.volume, group, self.label.width, self.label.height

    def _draw_if_selected(self) -> None:
        if isinstance(group := self._session.selected, DoubtfulMarks):
            self._drawn, self._is_legible = self._wanted(group), False
            self._session.do("Drawing", lambda review: self._draw(review, group), True)

    def _draw(self, review: ReviewLogic, group: DoubtfulMarks) -> None:
        if fit := arrangement(len(group.nodules), self.label.width, self.label.height):
            self.label.text = contact_sheet(review.scan.volume, group.nodules, *fit)
            self._is_legible = True
        else:
            self.label.text = "These marks are too many to show at once. Press A to see each."
