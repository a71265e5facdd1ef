"""Showing a CT's signed read when that CT is loaded again, so that it does not look unread."""

from collections.abc import Callable
from concurrent import futures

from LungCADLib.errors import as_words, explain
from LungCADLib.results.history import StoredExam
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.stored_reads import signed_exams, signed_result
from LungCADReview.session import Session
from LungCADWidgets.background import Background
from LungCADWidgets.panel import delayed
from LungCADWidgets.searching import Searching

# Slicer gives a volume its DICOM attributes only after it has added it to the scene.
_SETTLE_MILLISECONDS = 300


class Recognising:
    """Looks among the stored results once for each DICOM series that has no results yet.

    On a large folder that takes a while, during which the reader can already start.
    """

    def __init__(self, session: Session, searching: Searching, opened: Callable[[], None]) -> None:
        self._session, self._searching, self._opened, ui = session, searching, opened, session.ui
        self._looked_for: ReviewLogic | None = None
        self._timer = delayed(ui.bannerLabel, _SETTLE_MILLISECONDS, self._look)
        self._look_up: Background[list[StoredExam]] = Background(ui.bannerLabel, 0.8, self._found)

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
            session, self._looked_for = self._session, review
            series_uid = session.identities.of(review.volume).series_uid
            self._look_up.start(signed_exams, series_uid, session.result_roots)

    def _found(self, work: futures.Future[list[StoredExam]]) -> None:
        session, review = self._session, self._session.review
        if review is not self._looked_for or not session.is_on():
            self._looked_for = None  # It is looked for again when the reader comes back to it.
        elif error := work.exception():  # Such as a folder too large to search.
            cause = explain(error, as_words)[1]
            session.status.show(f"A signed read could not be looked for. {cause}", "Warning")
        elif exams := work.result():
            session.do("Opening the signed read", lambda ours: self._open(ours, exams), True)
            if session.review is not review:
                self._opened()

    def _open(self, review: ReviewLogic, exams: list[StoredExam]) -> None:
        session = self._session
        if (folder := signed_result(review, exams)) is None:
            return
        if review.results and review.update().reviewed:  # The reader's own work stays.
            session.status.show(f"This exam has already been signed, in {folder}.", "Warning")
            return
        self._searching.stop()
        session.adopt(session.open_folder(folder, review.volume))
        session.status.show(f"This exam has been signed. The read is that in {folder}.")
