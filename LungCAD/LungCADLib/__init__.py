"""The core of LungCAD, shared by the Slicer modules and the `lungcad` command."""

import os

__version__ = "0.1.0"

# onnxruntime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
