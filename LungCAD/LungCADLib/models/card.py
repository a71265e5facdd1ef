"""What a model says about itself."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

CARD_FILE = "card.json"


class ModelCard(BaseModel):
    """`files` maps each part's role to its ONNX file, which may be gzipped."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    task: str
    name: str
    files: dict[str, str]
    preprocessing: dict[str, Any] = {}
    feature_names: tuple[str, ...] = ()
    thresholds: dict[str, float] = {}
    training: dict[str, Any] = {}
    figures: dict[str, Any] = {}
