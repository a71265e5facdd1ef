"""Showing a CT's signed read when that CT is loaded again, so that it does not look unread."""

from collections.abc import Callable

from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.stored_reads import signed_result
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed

# Slicer gives a volume its DICOM attributes only after it has added it to the scene.
_SETTLE_MILLISECONDS = 300


class Recognising:
    """Looks among the stored results once for each DICOM series that has no results yet."""

    def __init__(self, session: Session, opened: Callable[[], None]) -> None:
        self._session, self._opened = session, opened
        self._looked_for: ReviewLogic | None = None
        self._timer = delayed(session.ui.bannerLabel, _SETTLE_MILLISECONDS, self._look)

    def refresh(self) -> None:
        if self._unread():
            self._timer.start()

    def stop(self) -> None:
        self._timer.stop()
        self._looked_for = None

    def _unread(self) -> ReviewLogic | None:
        session, review = self._session, self._session.review
        if review is None or review is self._looked_for or session.results or not session.is_on():
            return None
        is_loaded = review.volume.GetImageData() and session.identities.of(review.volume).series_uid
        return review if is_loaded else None

    def _look(self) -> None:
        if review := self._unread():
            self._looked_for = review
            self._session.do("Looking for a signed read", self._open, keep_message=True)
            if self._session.results:
                self._opened()

    def _open(self, review: ReviewLogic) -> None:
        session = self._session
        if folder := signed_result(review, session.result_roots):
            session.adopt(session.open_folder(folder, review.volume))
            session.status.show(f"This exam has been signed. The read is that in {folder}.")
