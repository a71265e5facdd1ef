"""LungCAD finds, outlines and measures lung nodules on chest CT.

    import LungCADLib as lungcad

    result = lungcad.analyze("ct.nii.gz")
    result.save("out")

See `analyze`, `load`, `features`, `fuse`, `score` and `from_array`. They are imported on first use,
since Slicer imports this package as it starts.
"""

import os
from importlib import import_module

__version__ = "0.3.0"
__all__ = ["InputError", "Result", "analyze", "features", "from_array", "fuse", "load", "score"]

# onnxruntime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TYPE_CHECKING = False  # Type checkers know this name, and `typing` is slow to import.
if TYPE_CHECKING:
    from LungCADLib.errors import InputError
    from LungCADLib.library.arrays import from_array
    from LungCADLib.library.nodules import features, fuse
    from LungCADLib.library.result import Result, analyze, load
    from LungCADLib.library.scoring import score

_MODULES = {
    "InputError": "errors",
    "from_array": "library.arrays",
    "score": "library.scoring",
    **dict.fromkeys(("features", "fuse"), "library.nodules"),
    **dict.fromkeys(("Result", "analyze", "load"), "library.result"),
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
