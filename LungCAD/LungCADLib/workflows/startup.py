"""Settings for a process that is LungCAD's own: a command or a worker, never the library's user."""

import gc
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec


def start_quickly() -> None:
    """Call this before the slow imports."""
    # The stages have threads of their own, from which BLAS's would take the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
