"""Settings for a process that is LungCAD's own: a command or a worker, never the library's user."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from types import ModuleType

# BLAS gets one thread: its others would spin between our small products, on the networks' cores.
BLAS_SETTINGS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# A thread that comes back from numpy or a file waits this long for its turn. Python's own 5 ms
# would stall it at every slice, for as long as another thread runs Python code.
_SWITCH_SECONDS = 0.0003
# Fresh memory costs more than most sums in it. So glibc is told to keep one heap for all threads
# (M_ARENA_MAX), to use it for large arrays too (M_MMAP_THRESHOLD), and to hold on to what one
# stage frees for the next (M_TRIM_THRESHOLD).
_MALLOC_OPTIONS = {-8: 1, -3: 2**25, -1: 2**28}
# SciPy imports all of numpy, and pydicom what it needs to download its examples.
# SimpleITK takes 100 MB, and most DICOM scans are analysed without it.
_SELDOM_USED = (
    *("numpy.f2py", "numpy.testing", "numpy.ma", "numpy.polynomial"),
    *("requests", "tqdm", "urllib.request", "SimpleITK"),
)


def start_quickly() -> None:
    """Set up threads and memory, and put off unused imports. Call it before any others."""
    for name in BLAS_SETTINGS:
        os.environ.setdefault(name, "1")
    # Or pydantic would search every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.set_threshold(1_000_000)  # Imports and DICOM headers make many objects, and no garbage.
    sys.setswitchinterval(_SWITCH_SECONDS)
    if sys.platform == "linux":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
    for name in _SELDOM_USED:
        _put_off(name)


def _put_off(name: str) -> None:
    """Let an import of this module succeed at once. It is loaded when something in it is used.

    importlib's LazyLoader would load it at the first `import` statement.
    """
    if name in sys.modules or not (spec := find_spec(name)):
        return
    stand_in, removing = ModuleType(name), Lock()

    def load(attribute: str) -> object:
        with removing:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        module = import_module(name)
        vars(stand_in).update(vars(module))
        return getattr(module, attribute)

    vars(stand_in).update(__spec__=spec, __getattr__=load)
    sys.modules[name] = stand_in
    parent, _, part = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], part, stand_in)


@contextmanager
def meanwhile(prepare: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """Yield a function that starts `prepare` in a thread, once. The block waits for it to end.

    It saves time only beside work that leaves the interpreter free, such as a network. If
    `prepare` fails, that is left for whoever needs its outcome to report.
    """
    with ThreadPoolExecutor(1) as pool:

        @cache
        def start() -> None:
            pool.submit(prepare)

        yield start


def import_quietly(*modules: str) -> None:
    """Import modules ahead of their use. Whoever uses one that fails will report it."""
    with suppress(Exception):
        for module in modules:
            import_module(module)
