"""What an analysis found. The scene, the tables and the stored files are all drawn from this."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Literal, get_args

from pydantic import Field

from LungCADLib.errors import InputError
from LungCADLib.findings.decisions import Decision, changed
from LungCADLib.findings.exam import Exam, ScanFacts
from LungCADLib.findings.measures import Side
from LungCADLib.findings.nodule import (
    Nodule,
    WeakMark,
)
from LungCADLib.findings.priors import (
    Prior,
    UnusedPrior,
)
from LungCADLib.guidelines import lung_rads
from LungCADLib.guidelines.advice import Guideline, Urgency
from LungCADLib.guidelines.choice import guideline_for
from LungCADLib.guidelines.facts import Frozen, Patient
from LungCADLib.other_findings.coronary_calcium import CoronaryCalcium
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.other_findings.emphysema import Emphysema
from LungCADLib.other_findings.infection import Infection
from LungCADLib.other_findings.metastases import Metastases
from LungCADLib.other_findings.shape import OtherDecision, OtherFinding


class Conclusion(Frozen):
    """The category and the advice for the exam as a whole.

    `lung_rads` is the highest category of all that is shown. `likely_lung_rads` is what the
    accepted and the confident marks give, with the proposals. Both are None under another
    guideline, and where nothing is marked and no reader has confirmed that. `look_at` names the
    marks, opacities and lost nodules ("N3", "O1", "prior N2") that a reader must settle. Every
    view shows `headline` and `advice` as they are.

    `deciding_id` is the nodule that the advice rests on. The next step is due `due_months` after
    the exam, on `due_date` if the scan has a date: 0 means now, and None that there is no next
    step. `urgency` sorts exams for reading, and counts what is still open. `suggests_s` names the
    other findings that call for modifier S.
    """

    guideline: str = lung_rads.GUIDELINE.title
    lung_rads: str | None = None
    likely_lung_rads: str | None = None
    look_at: tuple[str, ...] = ()
    headline: str = ""
    meaning: str = ""
    advice: str = ""
    rule: str = ""
    deciding_id: str | None = None
    due_months: int | None = None
    due_date: date | None = None
    urgency: Urgency = Urgency.NONE
    suggests_s: tuple[str, ...] = ()


class FirstAnswer(Frozen):
    """What the software said before any reader decided anything, for a site's audit."""

    operating_point: float
    likely_lung_rads: str | None = None


class SignOff(Frozen):
    """Who signed a finished read, and when. An amended one replaces its `predecessor`."""

    name: str
    organization: str = ""
    at: datetime
    version: int = 1
    predecessor: "SignOff | None" = None
    amendment_reason: str = ""


class Findings(Frozen):
    """All that is known of one exam, as findings.json stores it.

    `operating_point` is None where points were given and nothing was searched for. `assumptions`
    make the conclusion provisional, and `notes` say where facts came from. `patches` are marks
    that are reported together as `infection`, and not as nodules. `detector_marks` are the search's
    best marks as it gave them, which no review changes.

    `rejected_warnings` are those that the reader overruled, and `comment` is the reader's free
    text. While a signed read is being amended, `amending` holds its signature.
    """

    format: Literal[1] = 1
    scan: ScanFacts
    versions: dict[str, str]
    operating_point: float | None
    warnings: tuple[str, ...] = ()
    scan_warnings: tuple[str, ...] = ()
    rejected_warnings: tuple[str, ...] = ()
    seconds: dict[str, float]
    patient: Patient = Patient()
    exam: Exam = Exam()
    conclusion: Conclusion = Conclusion()
    first_answer: FirstAnswer | None = None
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nodules: tuple[Nodule, ...]
    rejected: tuple[Nodule, ...] = ()
    patches: tuple[Nodule, ...] = ()
    lobe_sources: dict[Side, Literal["fissures", "position", "segmentation"]] = Field(default={})
    opacities: tuple[Opacity, ...] = ()
    infection: Infection | None = None
    metastases: Metastases | None = None
    emphysema: Emphysema | None = None
    coronary_calcium: CoronaryCalcium | None = None
    weak_marks: tuple[WeakMark, ...] = ()
    detector_marks: tuple[WeakMark, ...] = ()
    prior: Prior | None = None
    unused_prior: UnusedPrior | None = None
    comment: str = ""
    reviewed: bool = False
    signed: SignOff | None = None
    amending: SignOff | None = None

    @property
    def every_nodule(self) -> tuple[Nodule, ...]:
        return (*self.nodules, *self.unlisted)

    @property
    def unlisted(self) -> tuple[Nodule, ...]:
        """The marks that keep their outlines, though no report lists them."""
        return (*self.patches, *self.rejected)

    @property
    def other_findings(self) -> tuple[OtherFinding, ...]:
        """Every finding that is no nodule, whatever the reader decided about it."""
        found: list[OtherFinding] = []
        for kind in OTHER_KINDS:
            value = getattr(self, kind.kind) or ()
            found += value if isinstance(value, tuple) else [value]
        return tuple(found)

    @property
    def reported_other_findings(self) -> tuple[OtherFinding, ...]:
        """The other findings that a report states.

        Rejected ones are left out. After signing, so are those that the reader did not accept,
        unless leaving one out would falsely reassure.
        """
        return tuple(
            other
            for other in self.other_findings
            if other.decision.state != "rejected"
            and (
                other.decision.state == "accepted"
                or other.counts_unless_rejected
                or not self.signed
            )
        )

    @property
    def last_number(self) -> int:
        """The highest number that this exam or an earlier one gave a nodule."""
        prior = self.prior
        earlier = [before for before in prior.nodules if before.marked] if prior else []
        ids = [nodule.id for nodule in (*self.every_nodule, *earlier)]
        numbers = [int(id[1:]) for id in (*ids, *(mark.id for mark in self.weak_marks)) if id]
        return max([prior.last_number if prior else 0, *numbers])

    @property
    def is_untouched(self) -> bool:
        """Whether no reader has added, corrected or decided anything."""
        return (
            all(nodule.decision == Decision() for nodule in self.every_nodule)
            and all(other.decision == OtherDecision() for other in self.other_findings)
            and not (self.exam.lungs_read or self.exam.incomplete or self.rejected_warnings)
        )

    @property
    def is_provisional(self) -> bool:
        """Whether it rests on assumptions that no reader has signed for."""
        return bool(self.assumptions) and not self.signed

    @property
    def guideline(self) -> Guideline:
        """The guideline that the exam is rated by."""
        return guideline_for(self.exam.purpose, self.exam.guideline)

    @property
    def known_patient(self) -> Patient:
        """The facts that were given, and where they were not, those that the scan shows."""
        recorded = {"age_years": self.scan.age_years, "sex": self.scan.sex}
        for other in self.reported_other_findings:
            recorded |= other.patient_facts.model_dump(exclude_none=True)
        return Patient.model_validate(recorded | self.patient.model_dump(exclude_none=True))

    def nodule(self, id: str) -> Nodule:
        for nodule in self.every_nodule:
            if nodule.id == id:
                return nodule
        raise InputError(f"There is no nodule {id}")

    def with_nodules(self, nodules: Sequence[Nodule]) -> "Findings":
        """These nodules, in the order of their ids, with the rejected ones set apart."""
        ordered = sorted(nodules, key=lambda nodule: int(nodule.id[1:]))
        kept = tuple(nodule for nodule in ordered if nodule.decision.state != "rejected")
        rejected = tuple(nodule for nodule in ordered if nodule.decision.state == "rejected")
        return self.model_copy(update={"nodules": kept, "rejected": rejected, "patches": ()})

    def other_finding(self, id: str) -> OtherFinding:
        """The finding with this id. A graded kind that was not measured is blank, to be graded."""
        for other in self.other_findings:
            if other.id == id:
                return other
        for kind in OTHER_KINDS:
            if kind.is_graded and kind.model_fields["id"].default == id:
                return kind(id=id)
        raise InputError(f"There is no finding {id}")

    def with_other_finding(self, other: OtherFinding) -> "Findings":
        """With this finding added, or in place of the one with its id."""
        present = getattr(self, other.kind)
        if not isinstance(present, tuple):
            return self.model_copy(update={other.kind: other})
        by_id = {each.id: each for each in (*present, other)}
        return self.model_copy(update={other.kind: tuple(by_id.values())})

    def with_other_decision(self, id: str, **changes: Any) -> "Findings":
        """With the reader's `state` or `grade` for one finding that is no nodule."""
        other = self.other_finding(id)
        if changes.get("grade") and not other.is_graded:
            raise InputError(f"{other.title} has no grade; accept or reject it")
        decision = changed(other.decision, changes)
        return self.with_other_finding(other.model_copy(update={"decision": decision}))

    def with_signature(
        self, name: str, organization: str, at: datetime, amendment_reason: str = ""
    ) -> "Findings":
        """A signed copy, as the next version if it was being amended. Call `interpret` on it."""
        before = self.amending
        signed = SignOff(
            name=name,
            organization=organization,
            at=at,
            version=before.version + 1 if before else 1,
            predecessor=before,
            amendment_reason=amendment_reason,
        )
        return self.model_copy(update={"signed": signed, "amending": None})

    def opened_for_amending(self) -> "Findings":
        """An unsigned copy that remembers the signature. Call `interpret` on it."""
        return self.model_copy(update={"signed": None, "amending": self.signed or self.amending})


# Each field of `Findings` that holds an `OtherFinding` makes its kind known.
OTHER_KINDS: tuple[type[OtherFinding], ...] = tuple(
    kind
    for info in Findings.model_fields.values()
    for kind in get_args(info.annotation)
    if isinstance(kind, type) and issubclass(kind, OtherFinding)
)
