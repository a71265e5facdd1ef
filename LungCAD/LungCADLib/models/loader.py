"""Loading a model folder. Shipped models and users' own load the same way."""

import gzip
import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from LungCADLib.errors import InputError
from LungCADLib.models.card import CARD_FILE, ModelCard

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED = Path(__file__).parent / "weights"


class Model:
    """A card and its ONNX parts, each opened on first use."""

    def __init__(self, task: str, folder: Path | None = None) -> None:
        """The model for `task` in `folder`, or else the shipped one."""
        self.folder = folder or SHIPPED / task
        self._sessions: dict[str, InferenceSession] = {}
        try:
            self.card = ModelCard.model_validate_json((self.folder / CARD_FILE).read_bytes())
        except OSError as error:
            raise InputError(f"{self.folder} is not a model: it has no {CARD_FILE}") from error
        except ValidationError as error:
            raise InputError(f"The {CARD_FILE} in {self.folder} is not valid: {error}") from error
        if self.card.task != task:
            raise InputError(f"{self.folder} holds a model for '{self.card.task}', not '{task}'")
        for name in self.card.files.values():
            if not (self.folder / name).is_file():
                raise InputError(f"The model in {self.folder} lacks its file {name}")

    @cached_property
    def version(self) -> str:
        """The name, and a digest that changes with the card or any weight."""
        digest = hashlib.sha256(self.card.model_dump_json().encode())
        for name in self.card.files.values():
            digest.update((self.folder / name).read_bytes())
        return f"{self.card.name} {digest.hexdigest()[:10]}"

    def run(self, role: str, batch: np.ndarray) -> list[np.ndarray]:
        """Every output of one part, for a batch of its one input."""
        if role not in self._sessions:
            path = self.folder / self.card.files[role]
            try:
                with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                    self._sessions[role] = open_session(file.read())
            except Exception as error:  # onnxruntime's errors share no narrower base.
                raise InputError(f"{path} is damaged or not an ONNX model: {error}") from error
        return run_session(self._sessions[role], batch)


def open_session(onnx_model: bytes) -> "InferenceSession":
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Workers that share a machine are each told their share of its cores. 0 is all of them.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or 0)
    # Spinning threads would take a core from the numpy work between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"])


def run_session(session: "InferenceSession", batch: np.ndarray) -> list[np.ndarray]:
    return session.run(None, {session.get_inputs()[0].name: batch.astype(np.float32, copy=False)})
