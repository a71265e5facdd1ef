"""Settings for a process that is LungCAD's own: a command or a worker, never the library's user."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from threading import Thread

# BLAS gets one thread: its others would spin between our small products, on the networks' cores.
BLAS_SETTINGS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def start_quickly() -> None:
    """Set threads and garbage collection, and put off unused imports. Call it before any others."""
    for name in BLAS_SETTINGS:
        os.environ.setdefault(name, "1")
    gc.set_threshold(1_000_000)  # Imports and DICOM headers make many objects, and no garbage.
    import numpy

    # SciPy imports all of numpy, and these two unused parts take as long as the rest.
    for part in ("f2py", "testing"):
        if (name := f"numpy.{part}") not in sys.modules and (spec := find_spec(name)):
            assert spec.loader
            spec.loader = LazyLoader(spec.loader)
            sys.modules[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, part, module)


@contextmanager
def imports_meanwhile(*modules: str) -> Iterator[Callable[[], None]]:
    """Yield a function that starts to import modules in a thread. The block waits for it to end.

    It saves time only beside work that leaves the interpreter free, such as reading pixels.
    """
    thread = Thread(target=import_quietly, args=modules)
    try:
        yield thread.start
    finally:
        if thread.is_alive():
            thread.join()


def import_quietly(*modules: str) -> None:
    """Import modules ahead of their use. Whoever uses one that fails will report it."""
    with suppress(Exception):
        for module in modules:
            import_module(module)
