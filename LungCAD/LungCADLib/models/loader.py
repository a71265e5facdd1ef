"""Loading a model folder. Shipped models and users' own load the same way."""

import gzip
import hashlib
import os
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from LungCADLib.errors import Fault, InputError, explain, faults
from LungCADLib.models.card import CARD_FILE, ModelCard
from LungCADLib.threads import usable_threads

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED = Path(__file__).parent / "weights"
_Settings = TypeVar("_Settings")


class Model:
    """A card and its ONNX parts, each opened on first use."""

    def __init__(
        self, task: str, folder: Path | None = None, before_run: Callable[[], None] = lambda: None
    ) -> None:
        """The model for `task` in `folder`, or else the shipped one.

        `before_run` is called just before a part runs, which leaves the interpreter free.
        """
        self._before_run = before_run
        self.folder = folder or SHIPPED / task
        self._sessions: dict[str, InferenceSession] = {}
        self._opening = Lock()
        try:
            self.card = ModelCard.model_validate_json((self.folder / CARD_FILE).read_bytes())
        except OSError as error:
            raise InputError(f"{self.folder} is not a model: it has no {CARD_FILE}") from error
        except ValidationError as error:
            raise InputError(
                f"The {CARD_FILE} in {self.folder} is not valid: {faults(error)[0]}"
            ) from error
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

    def settings(self, kind: type[_Settings]) -> _Settings:
        """The card's `preprocessing`, checked against the dataclass that describes it."""
        try:
            return _adapter(kind).validate_python(self.card.preprocessing)
        except ValidationError as error:
            place, problem = faults(error)[0]
            fault = Fault(("preprocessing", *place), problem)
            raise InputError(f"The {CARD_FILE} in {self.folder} is not valid: {fault}") from error

    def roles(self, prefix: str) -> list[str]:
        """The parts whose role starts so, of which there must be one at least."""
        if roles := [role for role in self.card.files if role.startswith(prefix)]:
            return roles
        raise InputError(f"The {CARD_FILE} in {self.folder} lists no {prefix} among its files")

    def run(self, role: str, *inputs: np.ndarray) -> list[np.ndarray]:
        """Every output of one part, for a batch of each of its inputs."""
        with self._opening:
            if role not in self._sessions:
                self.roles(role)
                self._sessions[role] = _open_file(self.folder / self.card.files[role])
        self._before_run()
        return run_session(self._sessions[role], *inputs)


def open_session(onnx_model: bytes) -> "InferenceSession":
    import onnxruntime

    # Builds that report through Windows' event tracing ignore the variable that the package sets.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if usable_threads() != os.cpu_count():  # Otherwise onnxruntime knows best.
        options.intra_op_num_threads = usable_threads()
    # An arena would hold on to the largest block's memory for the rest of the analysis.
    options.enable_cpu_mem_arena = False
    # Spinning threads would take a core from the numpy work between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"])


def run_session(session: "InferenceSession", *inputs: np.ndarray) -> list[np.ndarray]:
    pairs = zip(session.get_inputs(), inputs, strict=True)
    return session.run(
        None, {slot.name: batch.astype(np.float32, copy=False) for slot, batch in pairs}
    )


def _open_file(path: Path) -> "InferenceSession":
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return open_session(file.read())
    except Exception as error:  # onnxruntime's errors share no narrower base.
        if isinstance(error, ImportError) or explain(error)[1].startswith("There is not enough"):
            raise
        raise InputError(f"{path} is damaged or not an ONNX model: {error}") from error


_adapter: Callable[..., TypeAdapter] = cache(TypeAdapter)
