"""From a folder of reviews to an adapted detector, compared with the shipped one."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from LungCADLib import __version__
from LungCADLib.anatomy.chest import Chest, find_chest
from LungCADLib.detection.dense import DenseDetector
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.audit.reviews import Review, Warn, read_reviews
from LungCADLib.studies.cache import step_rng
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.adapting.comparison import Comparison
from LungCADLib.training.adapting.lessons import painted_lessons, reviewed_lessons
from LungCADLib.training.adapting.tuning import tune_judge
from LungCADLib.training.networks import Judge
from LungCADLib.training.onnx_networks import from_onnx, to_onnx
from LungCADLib.training.simulation.closeups import SIZE
from LungCADLib.training.simulation.fields import joined

STEPS = 300
FEWEST_PATIENTS, MOST_EXAMS = 6, 150
_HELD_OUT_EVERY = 3
_PAINTED = 1200
_PAINTED_AT_ONCE = 60


def adapt_detector(
    results: Path, folder: Path, warn: Warn, steps: int = STEPS, seed: int = 0, credit: str = ""
) -> ModelCard:
    """Write an adapted detector into `folder`. Its card's figures say whether it is recommended.

    Only the judge learns. A third of the patients are held out, and the saved detector is the very
    one that is compared on them.
    """
    reviews, _ = read_reviews(results, warn)
    if len(reviews) > MOST_EXAMS:
        warn(f"Of {len(reviews)} reviewed exams, the latest {MOST_EXAMS} are used")
        reviews = sorted(reviews, key=lambda one: one.scan.study_date or date.min)[-MOST_EXAMS:]
    taught, held_out = split_by_patient(reviews, seed)
    shipped = Model("detector")
    detector, threshold = DenseDetector(shipped), shipped.card.thresholds["network"]
    judge = from_onnx(Judge(), shipped.folder / shipped.card.files[shipped.roles("judge")[0]])

    torch.manual_seed(seed)
    rng, lessons = step_rng(seed, "adapting"), []
    each = -(-_PAINTED // len(taught))
    for review, volume, chest in _scans(taught, "Reading the reviewed scans", warn):
        lessons.append(reviewed_lessons(review, volume, chest, detector, threshold))
        for done in range(0, each, _PAINTED_AT_ONCE):
            count = min(each - done, _PAINTED_AT_ONCE)
            lessons.append(painted_lessons(volume, chest, judge, count, rng))
    tune_judge(judge, joined(lessons), steps, rng)

    files = {"proposer": "proposer.onnx", "judge": "judge.onnx"}
    parts = {
        "proposer": (shipped.folder / shipped.card.files["proposer"]).read_bytes(),
        "judge": to_onnx(judge, SIZE, takes_scale=True),
    }
    training = {"adapted_from": shipped.version, "scans": len(taught), "steps": steps, "seed": seed}
    credits = filter(None, (credit, shipped.card.training.get("credit")))
    card = ModelCard(
        task="detector",
        name="adapted detector",
        files=files,
        preprocessing=shipped.card.preprocessing,
        thresholds={"network": threshold},
        training=training | {"versions": {"lungcad": __version__}, "credit": " ".join(credits)},
    )
    write_model(folder, card, parts)

    both, comparison = (detector, DenseDetector(Model("detector", folder))), Comparison(threshold)
    for review, volume, chest in _scans(held_out, "Comparing on held-out patients", warn):
        comparison.add(review, [one.search(volume, chest, nullcontext).marks for one in both])
    card = card.model_copy(update={"figures": {"held_out": comparison.figures()}})
    write_model(folder, card, parts)
    return card


def split_by_patient(reviews: Sequence[Review], seed: int) -> tuple[list[Review], list[Review]]:
    """The exams to learn from, and those held out. Both get their share of the nodules."""
    nodules = dict.fromkeys(sorted({review.patient for review in reviews}), 0)
    for review in reviews:
        nodules[review.patient] += len(review.nodules)
    with_nodules = np.count_nonzero(list(nodules.values()))
    if len(nodules) < FEWEST_PATIENTS or with_nodules < 2:
        raise InputError(
            f"Adapting needs the reviews of at least {FEWEST_PATIENTS} patients, two of them with "
            f"a nodule. There are {len(nodules)}, and {with_nodules} with a nodule"
        )
    shuffled = step_rng(seed, "held out").permutation(list(nodules)).tolist()
    held_out = set(sorted(shuffled, key=lambda patient: -nodules[patient])[::_HELD_OUT_EVERY])
    return (
        [review for review in reviews if review.patient not in held_out],
        [review for review in reviews if review.patient in held_out],
    )


def _scans(
    reviews: Sequence[Review], title: str, warn: Warn
) -> Iterator[tuple[Review, Volume, Chest]]:
    """Each review with its CT and its chest. One whose CT can't be used is passed over."""
    model, passed_over = Model("chest"), 0
    for review in tqdm(reviews, title, unit="scan", leave=False, disable=None):
        try:
            volume = review.read_ct(warn)
            yield review, volume, find_chest(volume, model)
        except InputError as error:
            warn(f"{review.name} is left out: {error}")
            passed_over += 1
    if passed_over == len(reviews):
        raise InputError(f"{title} failed, since none of those CTs could be used")
