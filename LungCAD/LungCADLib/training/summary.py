"""A trained model's held-out figures in plain words, and whether they are good enough to use it."""

from collections.abc import Iterator
from typing import Any

from LungCADLib.models.card import ModelCard

# A model that is worse than this has not learnt its job. The shipped ones are far better.
LEAST_LUNG_DICE, LEAST_FOUND_SHARE, LEAST_OUTLINE_DICE, MOST_ERROR_MM = 0.9, 0.6, 0.65, 2.0

# A sentence, and whether the figure in it is good enough.
_Lines = Iterator[tuple[str, bool]]


def summarise(card: ModelCard) -> tuple[list[str], bool]:
    """A line for each main figure, and whether all of them show a model that is fit for use."""
    describe = {"chest": _chest, "detector": _detector, "outliner": _outliner, "traits": _traits}
    lines = list(describe[card.task](card.figures))
    marked = [text if is_good else f"{text} This is too poor." for text, is_good in lines]
    return marked, all(is_good for _, is_good in lines)


def _chest(figures: dict[str, Any]) -> _Lines:
    dice = figures["mean_lung_dice"]
    yield (
        f"On {figures['scans']} held-out scans, the network's lungs have a Dice of {dice:.3f} with "
        f"a threshold's, and there are {len(figures['false_opacities_ml'])} false opacities.",
        dice >= LEAST_LUNG_DICE,
    )
    counts = [_count(text) for text in figures["simulated_reported"].values()]
    found, total = map(sum, zip(*counts, strict=True))
    yield f"It reports {found} of {total} simulated opacities.", found >= LEAST_FOUND_SHARE * total


def _detector(figures: dict[str, Any]) -> _Lines:
    real = figures["network"]
    found, total = real["found_at_operating_point"], real["nodules"]
    yield (
        f"On held-out scans it finds {found} of {total} nodules, with "
        f"{real['false_marks_per_scan']} false marks a scan. Its CPM is {real['cpm']:.3f}.",
        found >= LEAST_FOUND_SHARE * total,
    )
    for condition, implanted in figures["implanted"].items():
        found, total = _count(implanted["6 mm or more"])
        yield (
            f"Of implanted nodules of 6 mm or more ({condition}), it finds {found} of {total}, "
            f"with {implanted['false_marks_per_scan']} false marks a scan.",
            condition != "plain" or found >= LEAST_FOUND_SHARE * total,
        )


def _outliner(figures: dict[str, Any]) -> _Lines:
    crops = figures["held_out_patients"]["all"]
    yield (
        f"On {crops['nodules']} nodules of held-out patients, its Dice with the readers is "
        f"{crops['mean_dice']:.3f}.",
        crops["mean_dice"] >= LEAST_OUTLINE_DICE,
    )
    for where, scored in (("those nodules", crops), ("whole scans", figures.get("whole_scans"))):
        if scored:
            error_mm = scored["median_diameter_error_mm"]
            text = f"On {where}, the median error of the diameter is {error_mm} mm."
            yield text, error_mm <= MOST_ERROR_MM


def _traits(figures: dict[str, Any]) -> _Lines:
    kappa, auc = figures["density"]["kappa"], figures["spiculation"]["auc"]
    yield f"The density type has a kappa of {kappa} with the readers' type.", kappa >= 0.4
    yield f"Spiculation has an AUC of {auc}.", auc >= 0.7


def _count(text: str) -> tuple[int, int]:
    found, total = text.split("/")
    return int(found), int(total)
