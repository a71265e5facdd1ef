"""Keeping BLAS to one thread during a call, as `jobs.startup` does for a whole command."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # Finding them takes as long as a nodule's features.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _libraries().limit(limits=1, user_api="blas"):
        yield
