"""The Outline tab: the Segment Editor on the results. Edits made anywhere are measured again."""

from slicer.util import VTKObservationMixin

from LungCADLib.review.row_texts import axes_words
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.review import ReviewLogic
from LungCADReview.session import Session
from LungCADWidgets.editor import EDIT_EVENTS, Editor
from LungCADWidgets.panel import delayed, on_click
from LungCADWidgets.status import Status

_PAUSE_MILLISECONDS = 400


class OutlinePage(VTKObservationMixin):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, ui = session, session.ui
        self.editor = Editor(ui.outlineEditor, "LungCAD", has_keys=False)  # Undo is the review's.
        self._watched: list[Node] = []
        self._selected: str | None = None
        self._timer = delayed(ui.outlineTab, _PAUSE_MILLISECONDS, self._measure)
        ui.outlineEditor.currentSegmentIDChanged.connect(self._segment_chosen)
        on_click(ui.addSegmentButton, self._add_segment)

    def refresh(self) -> None:
        session, ui, results = self._session, self._session.ui, self._session.results
        nodes = [results.segmentation, results.prior_segmentation] if results else []
        self._watch([node for node in nodes if node])
        ui.outlineEditor.visible = bool(results and session.is_on(ui.outlineTab))
        if not (results and session.is_on(ui.outlineTab)):
            self.editor.close()
            self._selected = None
        elif self._selected != session.state.selected or not ui.outlineEditor.currentSegmentID():
            # As it opens, the editor chooses its first segment. That is not the reader's choice.
            self._selected, id = None, session.state.selected
            self.editor.open(results.segmentation, session.state.volume)
            ui.outlineEditor.setCurrentSegmentID(id if session.nodule else "")
            self._selected = id
        self._describe()

    def stop(self) -> None:
        self._watch([])
        self.editor.close()

    def _watch(self, nodes: list[Node]) -> None:
        if nodes == self._watched:
            return
        self.removeObservers()
        self._timer.stop()
        self.editor.close()
        self._watched, self._selected = nodes, None
        for node in nodes:
            for event in EDIT_EVENTS:
                self.addObserver(node, event, self._edited)
            self._timer.start()  # It may have been edited while nothing watched.

    def _edited(self, *_: object) -> None:
        if not Status.busy:  # Otherwise it is a step's own writing.
            self._timer.start()

    def _measure(self) -> None:
        self._session.do("Measuring", ReviewLogic.update, keep_message=True)

    def _describe(self) -> None:
        session, ui = self._session, self._session.ui
        id = ui.outlineEditor.currentSegmentID() if session.is_on(ui.outlineTab) else ""
        is_own = bool(session.review and session.analysis and id in session.review.other_segments)
        ui.addSegmentButton.visible, nodule = is_own, session.nodule
        if is_own:
            text = "This segment is not measured or reported until you add it."
        elif nodule:
            text = f"{nodule.name}: {axes_words(nodule)}, {nodule.volume_mm3:.0f} mm³"
        else:
            text = "Select a nodule to edit it, or add a segment to draw a new one."
        ui.outlineLabel.text = text if session.results else "Find nodules first, or add one."

    def _segment_chosen(self, id: str) -> None:
        findings = self._session.findings
        is_nodule = findings and id in [nodule.id for nodule in findings.every_nodule]
        if is_nodule and id != self._selected and not Status.busy and self._selected is not None:
            self._session.select(id)
        self._describe()

    def _add_segment(self) -> None:
        id, added = self.editor.widget.currentSegmentID(), []
        if self._session.do("Measuring", lambda review: added.append(review.add_segment(id))):
            self._session.select(added[0])
