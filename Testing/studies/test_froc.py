import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCADLib.studies.froc import CPM_RATES, Annotation, Mark, interval, score_marks

NODULE = Annotation("a", (0, 0, 0), 8)


def mark(x_mm, score, scan="a"):
    return Mark(scan, (x_mm, 0, 0), score)


def scores(froc):
    return [one.score for one in froc.nodules]


def test_only_listed_scans_count_and_empty_ones_too():
    marks = [mark(50, 0.9), mark(0, 0.5), mark(50, 0.9, "unlisted")]
    nodules = [NODULE, Annotation("unlisted", (0, 0, 0), 8)]
    froc = score_marks(marks, nodules, [], ["a", "b", "c", "d"])
    assert scores(froc) == [0.5]
    assert froc.at_threshold(0.5) == (1, 0.25)
    assert froc.sensitivity().tolist() == [0, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("mark_scores", "kept"),
    [([1] * 100, 100), (range(101), 100), ([2] * 97 + [1] * 4, 97), ([1] * 101, 0)],
)
def test_past_100_marks_only_those_above_the_101st_stay(mark_scores, kept):
    froc = score_marks([mark(50, score) for score in mark_scores], [NODULE], [], ["a"])
    assert (len(froc.false_marks), froc.marks_over_cap) == (kept, len(mark_scores) - kept)


def test_the_cap_is_per_scan_and_comes_before_matching():
    marks = [mark(50, 0.9)] * 100 + [mark(0, 0.1), mark(0, 0.1, "b")]
    nodules = [NODULE, Annotation("b", (0, 0, 0), 8)]
    assert scores(score_marks(marks, nodules, [], "ab")) == [None, 0.1]
    assert scores(score_marks(marks, nodules, [], "ab", max_marks=None)) == [0.1, 0.1]


@pytest.mark.parametrize(
    ("diameter_mm", "x_mm", "hit"),
    [(8, 3.99, True), (8, 4, False), (-1, 4.99, True), (-1, 5, False)],
)
def test_a_hit_is_strictly_within_the_radius(diameter_mm, x_mm, hit):
    froc = score_marks([mark(x_mm, 0.7)], [Annotation("a", (0, 0, 0), diameter_mm)], [], ["a"])
    assert (scores(froc), len(froc.false_marks)) == (([0.7], 0) if hit else ([None], 1))


def test_several_marks_on_a_nodule_count_once_with_the_best_score():
    froc = score_marks([mark(0, 0.2), mark(3, 0.8), mark(1, 0.4)], [NODULE], [], ["a"])
    assert (scores(froc), froc.false_marks) == ([0.8], ())


def test_one_mark_finds_two_nodules():
    froc = score_marks([mark(2, 0.6)], [NODULE, Annotation("a", (4, 0, 0), 8)], [], ["a"])
    assert scores(froc) == [0.6, 0.6]


def test_a_mark_on_an_excluded_finding_is_ignored_unless_it_is_a_hit():
    marks = [mark(3, 0.5), mark(7, 0.9), mark(7, 0.9, "b")]
    froc = score_marks(marks, [NODULE], [Annotation("a", (5, 0, 0), -1)], "ab")
    assert (scores(froc), froc.false_marks, froc.marks_on_excluded) == ([0.5], (marks[2],), 1)


def test_a_missed_nodule_stays_in_the_denominator():
    nodules = [NODULE, Annotation("a", (99, 0, 0), 8)]
    assert (
        score_marks([mark(0, -3)], nodules, [], ["a"]).sensitivity([0, 1e9]).tolist() == [0.5] * 2
    )
    assert score_marks([], nodules, [], ["a"]).cpm == 0


def test_equal_scores_enter_together_and_the_curve_is_linear_then_flat():
    froc = score_marks([mark(0, 0.5), mark(50, 0.5), mark(60, 0.5)], [NODULE], [], ["a"])
    assert [values.tolist() for values in froc.curve()] == [[np.inf, 0.5], [0, 2], [0, 1]]
    expected = [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 1, 1]
    assert froc.sensitivity().tolist() == expected
    assert froc.cpm == pytest.approx(np.mean(expected))


def test_the_bootstrap_draws_whole_scans_and_is_seeded():
    nodules = [Annotation(scan, (x_mm, 0, 0), 8) for scan in "ab" for x_mm in (0, 20, 40)]
    froc = score_marks([mark(x_mm, 1) for x_mm in (0, 20, 40)], nodules, [], "ab")
    resampled = froc.bootstrap()
    assert resampled.shape == (1000, 7)
    assert set(resampled.ravel()) == {0, 0.5, 1}
    band = interval(resampled[:, 0])
    assert (band.low, band.mean, band.high) == (0, pytest.approx(0.5, abs=0.04), 1)
    np.testing.assert_array_equal(resampled, froc.bootstrap(seed=0))
    assert not np.array_equal(resampled, froc.bootstrap(seed=1))


def test_a_resample_without_nodules_is_drawn_again():
    assert (score_marks([mark(0, 1)], [NODULE], [], "abcd").bootstrap(resamples=50) == 1).all()


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(ValueError, match="no reference nodule"):
        score_marks([mark(0, 1)], [NODULE], [], ["b"])
    with pytest.raises(ValueError, match="nan"):
        score_marks([mark(0, np.nan)], [NODULE], [], ["a"])


@given(st.lists(st.builds(mark, st.integers(-5, 40), st.integers(0, 6), st.sampled_from("abc"))))
def test_the_curve_agrees_with_counting_at_each_threshold(marks):
    nodules = [Annotation(scan, (x_mm, 0, 0), 8) for scan in "ab" for x_mm in (0, 20)]
    froc = score_marks(marks, nodules, [], "abc")
    for threshold, false_per_scan, sensitivity in zip(*froc.curve(), strict=True):
        kept = [one for one in marks if one.score >= threshold]
        pairs = [
            (at, place)
            for at, one in enumerate(kept)
            for place, nodule in enumerate(nodules)
            if one.scan == nodule.scan and abs(one.center_lps_mm[0] - nodule.center_lps_mm[0]) < 4
        ]
        assert sensitivity == len({place for _, place in pairs}) / 4
        assert false_per_scan == (len(kept) - len({at for at, _ in pairs})) / 3
    backward = score_marks(marks[::-1], nodules[::-1], [], "cba")
    np.testing.assert_array_equal(backward.bootstrap(CPM_RATES, 5), froc.bootstrap(CPM_RATES, 5))
