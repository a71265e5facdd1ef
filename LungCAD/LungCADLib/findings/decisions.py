"""What a clinician decided about one nodule. Nothing that is computed overwrites it."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from LungCADLib.errors import InputError, Setting, faults
from LungCADLib.findings.measures import Lobe, Point, Side
from LungCADLib.guidelines.facts import Density, Frozen, NoduleFacts, State, Trait

Length = Annotated[float, Field(ge=0.1, le=500)]
OneLine = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
_Facts = TypeVar("_Facts", bound=Frozen)


class Decision(NoduleFacts):
    """A clinician's decisions on one nodule. A value that is None leaves the measured one.

    `solid_part_mm` is a mean diameter. `match` is the id of the same nodule in the prior.
    `dismissed` are the proposed traits that the clinician turned down. The axes' ends are
    known where they were dragged. `comment` is free text for the report.
    """

    state: State = "proposed"
    name: OneLine = ""
    outline_edited: bool = False
    long_axis_mm: Length | None = None
    short_axis_mm: Length | None = None
    long_ends_lps_mm: tuple[Point, Point] | None = None
    short_ends_lps_mm: tuple[Point, Point] | None = None
    solid_part_mm: Length | None = None
    density: Density | None = None
    side: Side | None = None
    lobe: Lobe | None = None
    match: str | None = None
    dismissed: tuple[Trait, ...] = ()
    comment: str = ""

    @property
    def corrects_axes(self) -> bool:
        return bool(self.long_axis_mm or self.short_axis_mm)


def changed(facts: _Facts, changes: Mapping[str, Any]) -> _Facts:
    """A copy with these changes. A value that is not valid raises `InputError`."""
    try:
        return type(facts)(**dict(facts) | dict(changes))
    except ValidationError as error:
        fault = faults(error)[0]
        raise InputError(Setting(str(fault.place[0])), f" {fault.problem}") from error
