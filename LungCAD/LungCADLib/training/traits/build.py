"""From rated nodules to the trait model, scored by patient-wise folds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import GroupKFold
from tqdm import tqdm

from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.nodules.appearance import appearance
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.density import DENSITIES, core_opacity, density_index
from LungCADLib.nodules.ratings import Ratings
from LungCADLib.nodules.traits import is_calcified
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.learning.export import check_export
from LungCADLib.training.traits import variants
from LungCADLib.training.traits.examples import RatedNodule, rated_nodules
from LungCADLib.training.traits.kernel_ridge import KernelRidge
from LungCADLib.training.work import WorkFolder

FOLDS = 5
# Fewer readers' ratings are learnt from, but are too noisy to score by.
SURE_READERS = 3
_RESCANS, _DRAWN, _DRAWN_TRUST = 2, 700, 0.6
# The scales' own lines: the readers' for non-solid, a core of about -450 HU, halfway to "medium"
# spiculation, and the majority's word on calcium. Solid starts below 4, since a small solid nodule
# on thick slices is rated near 4, and would change its type from one scan to the next.
_CUTS = {"solid": 3.8, "non_solid": 2.5, "core": 0.44, "spiculation": 2.5, "calcium": 0.5}


@dataclass(frozen=True)
class Examples:
    """A row for each nodule, then its variants, then the drawn ones, whose `nodule` is -1."""

    numbers: list[dict[str, float]]
    features: np.ndarray
    ratings: np.ndarray
    trust: np.ndarray
    nodule: np.ndarray

    def fit(self, nodules: np.ndarray, seed: int) -> KernelRidge:
        rows = np.isin(self.nodule, [*nodules, -1])
        return KernelRidge.fit(self.features[rows], self.ratings[rows], self.trust[rows], seed)


def build_traits(
    cohort: Path, outliner: Model, left_out: Collection[str], seed: int, work: WorkFolder
) -> tuple[ModelCard, dict[str, bytes]]:
    """The trait model's card and weights. It learns from `outliner`'s outlines of the cohort's
    nodules, but for the patients who are `left_out`.
    """
    nodules = rated_nodules(cohort, outliner, Cache(work.folder / "outlines"), left_out)
    training = {"outliner": outliner.version, "seed": seed, "nodules": len(nodules)}
    examples, everyone = _examples(nodules, seed), np.arange(len(nodules))
    estimated = np.zeros((len(nodules), 3))
    for learnt, left in GroupKFold(FOLDS).split(everyone, groups=[n.patient for n in nodules]):
        estimated[left] = examples.fit(learnt, seed).predict(examples.features[left])
    model = examples.fit(everyone, seed)
    patients = len({nodule.patient for nodule in nodules})
    card = ModelCard(
        task="traits",
        name="traits",
        files={"ratings": "ratings.onnx.gz"},
        feature_names=tuple(examples.numbers[0]),
        thresholds=_CUTS,
        training=training | {"patients": patients},
        figures=_figures(nodules, examples, estimated),
    )
    sample = examples.features[:: len(nodules) // 20].astype(np.float32)
    check_export(onnx_model := model.to_onnx(), sample, model.predict(sample))
    return card, {"ratings": onnx_model}


def _examples(nodules: Sequence[RatedNodule], seed: int) -> Examples:
    rng = np.random.default_rng(seed)
    sure = [at for at, nodule in enumerate(nodules) if nodule.readers >= SURE_READERS]
    rows = []
    for row, at in enumerate(tqdm([*range(len(nodules)), *sure * _RESCANS], disable=None)):
        nodule = nodules[at]
        closeup = (
            Closeup.of(nodule.ct, nodule.mask) if row == at else variants.rescanned(nodule, rng)
        )
        weight = min(nodule.readers / 3, nodule.readers**2 / 8)
        trust = (weight, weight * (not nodule.spiculation_is_contradicted), weight)
        ratings = Ratings(nodule.texture, nodule.spiculation, nodule.calcium_share)
        rows.append((appearance(closeup), ratings, trust, at))
    for _ in range(_DRAWN):
        closeup, ratings = variants.drawn(rng)
        rows.append((appearance(closeup), ratings, (_DRAWN_TRUST,) * 3, -1))
    numbers, *columns = zip(*rows, strict=True)
    features = np.array([list(row.values()) for row in numbers])
    return Examples(list(numbers), features, *map(np.array, columns))


def _figures(
    nodules: Sequence[RatedNodule], examples: Examples, estimated: np.ndarray
) -> dict[str, object]:
    """The agreement with the readers, on the nodules that three or four of them rated."""

    def of_each(name: str) -> np.ndarray:
        return np.array([getattr(nodule, name) for nodule in nodules])

    sure, density = of_each("readers") >= SURE_READERS, of_each("density")
    cores = [core_opacity(numbers) for numbers in examples.numbers[: len(nodules)]]
    called = density_index(estimated[:, 0], cores, _CUTS)
    calcified = (called == 2) & [
        is_calcified(calcium, numbers, _CUTS["calcium"])
        for calcium, numbers in zip(estimated[:, 2], examples.numbers, strict=False)
    ]
    spiculated, agreed = of_each("spiculation") >= 3, sure & ~of_each("spiculation_is_contradicted")

    def proposed(flags: np.ndarray, where: np.ndarray) -> str:
        return f"{flags[where].sum()} of {where.sum()}"

    def auc(where: np.ndarray) -> float:
        return round(roc_auc_score(spiculated[where], estimated[where, 1]), 3)

    spicules = estimated[:, 1] >= _CUTS["spiculation"]
    table = confusion_matrix(density[sure], called[sure]).tolist()
    return {
        "nodules": int(sure.sum()),
        "density": {
            "kappa": round(cohen_kappa_score(density[sure], called[sure]), 3),
            "called_by_readers_type": dict(zip(DENSITIES, table, strict=True)),
        },
        "spiculation": {
            "auc": auc(sure),
            "auc_without_contradictions": auc(agreed),
            "proposed_of_spiculated": proposed(spicules, agreed & spiculated),
            "proposed_of_smooth": proposed(spicules, agreed & (of_each("spiculation") < 2)),
        },
        "calcium": {
            "proposed_of_calcified": proposed(calcified, sure & (of_each("calcium_share") == 1)),
            "proposed_of_uncalcified": proposed(calcified, sure & (of_each("calcium_share") == 0)),
            "proposed_of_malignant": proposed(calcified, sure & of_each("is_rated_malignant")),
        },
    }
