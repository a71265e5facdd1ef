"""Traits that the software proposes for a nodule, and how a clinician answers them."""

from collections.abc import Iterable
from typing import Any

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.nodule import Nodule
from LungCADLib.guidelines.facts import Trait

# The field of a `Decision` that confirms each trait, and its value.
_CONFIRMED_BY: dict[Trait, tuple[str, str | bool]] = {
    "calcified": ("benign", "calcium"),
    "fat": ("benign", "fat"),
    "perifissural": ("juxtapleural", True),
    "spiculated": ("spiculated", True),
    "cavity": ("cavity", True),
}
_WORDS: dict[Trait, str] = {
    "calcified": "benign calcium",
    "fat": "fat",
    "perifissural": "perifissural shape",
    "spiculated": "spiculation",
    "cavity": "cavitation",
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


def with_proposals(nodule: Nodule) -> Decision:
    """Its `Decision` as it would be with every open proposal confirmed."""
    traits = open_proposals(nodule)
    return nodule.decision.model_copy(update=dict(_CONFIRMED_BY[trait] for trait in traits))


def confirmed_traits(decision: Decision) -> tuple[Trait, ...]:
    """The traits that a clinician has confirmed or given."""
    return tuple(
        trait for trait, (name, value) in _CONFIRMED_BY.items() if getattr(decision, name) == value
    )


def trait_words(traits: Iterable[Trait]) -> str:
    """Such as "benign calcium and spiculation"."""
    return " and ".join(_WORDS[trait] for trait in traits)


def _is_answered(decision: Decision, trait: Trait) -> bool:
    name = _CONFIRMED_BY[trait][0]
    return bool(getattr(decision, name) != Decision.model_fields[name].default)
