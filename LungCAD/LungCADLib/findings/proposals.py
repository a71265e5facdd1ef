"""Traits that the software proposes for a nodule, and how a clinician answers them."""

from typing import Any

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.types import Nodule
from LungCADLib.guidelines.facts import Trait

# The field of a `Decision` that confirms each trait, and its value.
_CONFIRMED_BY: dict[Trait, tuple[str, str | bool]] = {
    "calcified": ("benign", "calcium"),
    "fat": ("benign", "fat"),
    "perifissural": ("juxtapleural", True),
    "spiculated": ("spiculated", True),
    "cavity": ("cavity", True),
}


def open_proposals(nodule: Nodule) -> tuple[Trait, ...]:
    """The proposed traits that the clinician has neither confirmed nor turned down."""
    decision = nodule.decision
    return tuple(
        trait
        for trait in nodule.proposed
        if trait not in decision.dismissed and not _is_answered(decision, trait)
    )


def confirmation(nodule: Nodule) -> dict[str, Any]:
    """The changes to its `Decision` that accept the nodule with all its open proposals."""
    return {"state": "accepted"} | dict(_CONFIRMED_BY[trait] for trait in open_proposals(nodule))


def dismissal(nodule: Nodule) -> dict[str, Any]:
    """The changes to its `Decision` that turn down all its open proposals."""
    traits = open_proposals(nodule)
    spiculation = {"spiculated": False} if "spiculated" in traits else {}
    return {"dismissed": (*nodule.decision.dismissed, *traits), **spiculation}


def _is_answered(decision: Decision, trait: Trait) -> bool:
    name = _CONFIRMED_BY[trait][0]
    return bool(getattr(decision, name) != Decision.model_fields[name].default)
