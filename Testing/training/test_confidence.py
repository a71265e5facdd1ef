"""The confidence is learnt from the clues, and obeys the way that each may count."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from LungCADLib.detection.confidence import LOGITS, Confidence
from LungCADLib.studies.learning.examples import NEGATIVE
from LungCADLib.training.detector.confidence import PREVALENCE, SHAPES, fit_confidence
from LungCADLib.training.detector.trials import Trial

START = Confidence(0, {"judge": (LOGITS, LOGITS)})
PLAIN = dict.fromkeys(SHAPES, 0.0) | {"diameter_mm": 8, "slice_mm": 1, "lung": 1, "lung_nearby": 1}


def trial(rng):
    """Four nodules, twenty plain false places, and two in the aorta that fool the judge."""
    judged = [(3, 0, number) for number in range(4)] + [(-3, 0, NEGATIVE)] * 20
    judged += [(3, 1, NEGATIVE)] * 2
    return Trial(
        places=[[30.0 * row, 0, 0, 8] for row in range(len(judged))],
        clues=[PLAIN | {"judge": rng.normal(at, 2), "blood": blood} for at, blood, _ in judged],
        labels=[label for *_, label in judged],
        nodules=[[30.0 * row, 0, 0, 8] for row in range(4)],
    )


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    return [trial(rng) for _ in range(40)]


@pytest.fixture(scope="module")
def fitted(trials):
    return fit_confidence(trials, len(trials), START)


def test_a_clue_that_marks_false_places_is_learnt_without_becoming_a_veto(fitted):
    assert fitted.logit(PLAIN | {"judge": 3}) > 0 > fitted.logit(PLAIN | {"judge": 3, "blood": 1})
    assert fitted.logit(PLAIN | {"judge": 20, "blood": 1}) > 0


def test_confidences_add_up_to_the_nodules_that_a_scan_has(trials, fitted):
    expected = 0
    for one in trials:
        weights = np.where(np.array(one.labels) >= 0, PREVALENCE / 4, 1)
        expected += weights @ expit(one.logits(fitted))
    assert expected / len(trials) == pytest.approx(PREVALENCE, rel=0.05)


@settings(max_examples=40)
@given(st.sampled_from(list(SHAPES)), st.floats(0, 60), st.floats(0, 60))
def test_each_clue_counts_only_in_its_own_way(fitted, name, first, second):
    low, high = (fitted.logit(PLAIN | {name: value}) for value in sorted((first, second)))
    assert SHAPES[name][1] * (high - low) >= -1e-9


def test_searches_without_a_hit_leave_the_confidence_as_it_was():
    blind = Trial([[0, 0, 0, 8]], [PLAIN], [NEGATIVE], [[50, 0, 0, 8]])
    assert fit_confidence([blind], 1, START) == START
