"""The slider that adds weaker marks. It starts at the detector's own threshold, and hides none."""

from contextlib import suppress

from scipy.special import expit, logit

from LungCADLib.errors import InputError
from LungCADLib.review.threshold import own_threshold
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed, quietly

_STEPS_PER_LOGIT = 10
_SETTLE_MILLISECONDS = 300


class Sensitivity:
    def __init__(self, session: Session) -> None:
        self._session, self._slider = session, session.ui.sensitivitySlider
        self._own: float | None = None
        self._timer = delayed(self._slider, _SETTLE_MILLISECONDS, self._apply)
        self._slider.valueChanged.connect(self._moved)
        self._slider.sliderReleased.connect(self._moved)

    def refresh(self) -> None:
        ui, findings, self._own = self._session.ui, self._session.findings, None
        threshold = findings.operating_point if findings else None
        if findings and threshold:
            with suppress(InputError):  # The chosen detector is no model, as Find will say.
                self._own = own_threshold(findings, self._session.settings)
            self._own = self._own or min(threshold, 0.5)
        self._slider.enabled = threshold is not None
        if self._timer.active or self._slider.sliderDown:
            return
        with quietly(self._slider):
            # Only a threshold that a script or the command raised lies left of the start.
            at = round(self._steps_from_own(threshold)) if threshold else 0
            self._slider.minimum, self._slider.value = min(at, 0), at
        ui.thresholdLabel.text = _words(threshold) if threshold else ""

    def stop(self) -> None:
        self._timer.stop()

    def _steps_from_own(self, threshold: float) -> float:
        return _STEPS_PER_LOGIT * (logit(self._own) - logit(min(threshold, 0.999)))

    @property
    def _threshold(self) -> float:
        assert self._own
        lower = expit(logit(self._own) - self._slider.value / _STEPS_PER_LOGIT)
        return float(f"{lower:.3g}") if self._slider.value else self._own

    def _moved(self, *_: object) -> None:
        self._session.ui.thresholdLabel.text = _words(self._threshold)
        if not self._slider.sliderDown:
            self._timer.start()

    def _apply(self) -> None:
        if self._own:
            threshold = self._threshold
            self._session.do("Outlining marks", lambda review: review.set_threshold(threshold))


def _words(threshold: float) -> str:
    return f"≥ {100 * threshold:.2g}%"
