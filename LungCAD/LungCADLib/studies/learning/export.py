"""Saving models as ONNX, and proving that they score the same afterwards."""

import gzip
from pathlib import Path

import numpy as np

from LungCADLib.models.card import CARD_FILE, ModelCard
from LungCADLib.models.loader import open_session, run_session

# onnxruntime 1.19, the newest that macOS 12 gets, reads these.
OPSET = 17
IR_VERSION = 8
TOLERANCE = 1e-5


def check_export(onnx_model: bytes, examples: np.ndarray, expected: np.ndarray) -> None:
    """Raise RuntimeError unless the exported model gives the `expected` scores."""
    scores = run_session(open_session(onnx_model), examples)[0].reshape(expected.shape)
    difference = np.abs(scores - expected).max()
    if not difference <= TOLERANCE:
        raise RuntimeError(f"The exported model's scores differ by {difference:.2g}")


def write_model(folder: Path, card: ModelCard, parts: dict[str, bytes]) -> None:
    """Write the card, and each part under the file name that the card gives its role."""
    folder.mkdir(parents=True, exist_ok=True)
    for role, name in card.files.items():
        data = gzip.compress(parts[role], mtime=0) if name.endswith(".gz") else parts[role]
        (folder / name).write_bytes(data)
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
