import threading

import pytest

from LungCADLib.threads import map_in_threads, usable_threads


@pytest.mark.parametrize(("allowed", "left"), [(1, 1), (2, 1), (8, 7)])
def test_a_thread_leaves_a_core_to_the_one_beside_it(monkeypatch, allowed, left):
    monkeypatch.setenv("OMP_NUM_THREADS", str(allowed))
    assert map_in_threads(lambda n: (n, usable_threads()), range(3)) == [
        (n, left) for n in range(3)
    ]
    assert usable_threads() == allowed


def test_two_items_are_worked_on_at_once_and_an_error_is_raised(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert sorted(map_in_threads(threading.Barrier(2).wait, [60, 60])) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        map_in_threads(divmod, [1, 1, 1], [1, 0, 1])
