import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from LungCADLib.review.labels import place_labels

VIEW, SIZE = (440, 300), np.array([200, 18])
ANGLES = np.linspace(0, 2 * np.pi, 200)
circles = st.builds(
    lambda x, y, radius: np.c_[np.cos(ANGLES), np.sin(ANGLES)] * radius + (x, y),
    st.integers(0, VIEW[0]),
    st.integers(0, VIEW[1]),
    st.integers(2, 60),
)


@given(circles)
def test_a_label_is_whole_and_beside_its_outline(edge):
    (corner,) = place_labels([edge], [SIZE], VIEW)
    assert np.all((corner >= 0) & (corner + SIZE <= VIEW))
    away = np.linalg.norm(edge - edge.clip(corner, corner + SIZE), axis=1)
    assert 0 < away.min() < 8


def test_the_labels_of_nested_outlines_lie_apart():
    circle = np.c_[np.cos(ANGLES), np.sin(ANGLES)]
    first, second = place_labels([circle * r + (220, 150) for r in (30, 28)], [SIZE] * 2, VIEW)
    assert np.any(np.abs(first - second) >= SIZE)
