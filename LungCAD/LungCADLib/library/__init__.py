"""What `import LungCADLib as lungcad` offers. It writes nothing until asked."""

from LungCADLib.errors import InputError
from LungCADLib.library.arrays import from_array
from LungCADLib.library.nodules import features, fuse, score
from LungCADLib.library.result import Result, analyze, load

__all__ = ["InputError", "Result", "analyze", "features", "from_array", "fuse", "load", "score"]
