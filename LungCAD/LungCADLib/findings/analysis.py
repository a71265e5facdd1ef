"""An exam's findings together with their masks, as they pass from one step to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.volume import Mask
from LungCADLib.other_findings.shape import OtherFinding


@dataclass(frozen=True)
class Analysis:
    """Findings with their images: the anatomy, and the masks of all findings by their ids.

    `masks` are the nodules', and `other_masks` the other findings'. A rejected nodule whose segment
    was deleted has no mask. `organs` are the heart and the aorta, if the chest model knows them.
    """

    findings: Findings
    masks: dict[str, Mask]
    lungs: dict[Side, Mask]
    prior: PriorImages | None = None
    other_masks: dict[str, Mask] = field(default_factory=dict)
    lobes: dict[tuple[Side, Lobe], Mask] = field(default_factory=dict)
    organs: dict[str, Mask] = field(default_factory=dict)

    def updated(self, **fields: Any) -> "Analysis":
        """With these fields of the findings replaced."""
        return replace(self, findings=self.findings.model_copy(update=fields))

    def with_nodule(self, nodule: Nodule, mask: Mask | None) -> "Analysis":
        """With this nodule added, or in place of the one with its id."""
        others = [other for other in self.findings.every_nodule if other.id != nodule.id]
        masks = self.with_nodules(others).masks | ({nodule.id: mask} if mask else {})
        return replace(self, masks=masks).with_nodules([*others, nodule])

    def with_other_finding(self, other: OtherFinding, mask: Mask | None) -> "Analysis":
        """With this finding and its mask added, or in place of those with its id."""
        masks = {id: kept for id, kept in self.other_masks.items() if id != other.id}
        masks |= {other.id: mask} if mask else {}
        return replace(self, findings=self.findings.with_other_finding(other), other_masks=masks)

    def with_fields(self, id: str, **fields: Any) -> "Analysis":
        """With these fields of one nodule replaced."""
        nodule = self.findings.nodule(id).model_copy(update=fields)
        return self.with_nodule(nodule, self.masks.get(id))

    def with_nodules(self, nodules: Sequence[Nodule]) -> "Analysis":
        """With these nodules, and the masks of no others."""
        ids = {nodule.id for nodule in nodules}
        return replace(
            self,
            findings=self.findings.with_nodules(nodules),
            masks={id: mask for id, mask in self.masks.items() if id in ids},
        )
