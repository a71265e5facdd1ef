"""Whether a model's own figures show it to be better than the nodule's size alone."""

from collections.abc import Mapping, Sequence
from typing import Any

SIZE_ALONE = "size alone"
_TESTS = {"cross_validation": "in cross-validation", "external": "on its external cohort"}


def caution(figures: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """A sentence for a model that did not beat size alone, from its card's figures; else empty."""
    for test, words in _TESTS.items():
        aucs = {row["model"] == SIZE_ALONE: row["auc"] for row in figures.get(test, ())}
        if len(aucs) < 2:
            continue
        auc, size_auc = aucs[False], aucs[True]
        # A few external nodules often leave both with no mistake, which says nothing.
        if auc <= 0.5 or auc < size_auc or (auc == size_auc and test == "cross_validation"):
            verdict = "is no better than chance" if auc <= 0.5 else "does not beat size alone"
            return f"This model {verdict}: AUC {auc:.3f} {words}, against {size_auc:.3f} for size"
    return ""
