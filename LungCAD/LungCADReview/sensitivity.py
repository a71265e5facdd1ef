"""The sensitivity slider. Its scale is the logit of the confidence, turned round."""

from scipy.special import expit, logit

from LungCADLib.scene.review import ReviewLogic
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed, on_click, quietly

_STEPS_PER_LOGIT = 10
_SETTLE_MILLISECONDS = 300


class Sensitivity:
    def __init__(self, session: Session) -> None:
        self._session, self._slider = session, session.ui.sensitivitySlider
        self._timer = delayed(self._slider, _SETTLE_MILLISECONDS, self._apply)
        self._slider.valueChanged.connect(self._moved)
        self._slider.sliderReleased.connect(self._moved)
        on_click(session.ui.defaultSensitivityButton, self._reset)

    def refresh(self) -> None:
        ui, findings = self._session.ui, self._session.findings
        threshold = findings.operating_point if findings else None
        self._slider.enabled = ui.defaultSensitivityButton.enabled = threshold is not None
        if self._timer.active or self._slider.sliderDown:
            return
        with quietly(self._slider):
            self._slider.value = round(-_STEPS_PER_LOGIT * logit(min(threshold or 0.5, 0.999)))
        ui.thresholdLabel.text = _percent(threshold) if threshold else ""

    def stop(self) -> None:
        self._timer.stop()

    @property
    def _threshold(self) -> float:
        return float(f"{expit(-self._slider.value / _STEPS_PER_LOGIT):.3g}")

    def _moved(self, *_: object) -> None:
        self._session.ui.thresholdLabel.text = _percent(self._threshold)
        if not self._slider.sliderDown:
            self._timer.start()

    def _apply(self) -> None:
        threshold = self._threshold
        self._session.do("Outlining marks", lambda review: review.set_threshold(threshold))

    def _reset(self) -> None:
        self.stop()
        self._session.do("Outlining marks", ReviewLogic.reset_threshold)


def _percent(threshold: float) -> str:
    return f"≥ {100 * threshold:.2g}%"
