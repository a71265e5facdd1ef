"""What `lungcad train` is told for each kind of model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChestRecipe:
    """With `first_fold_only`, the other folds are neither trained nor scored."""

    steps: int = 3000
    batch: int = 12
    folds: int = 3
    first_fold_only: bool = False
    seed: int = 0


@dataclass(frozen=True)
class OutlinerRecipe:
    steps: int = 3000
    batch: int = 18
    seed: int = 0


@dataclass(frozen=True)
class DetectorRecipe:
    """With `implants_only`, the scans' own nodules are used for scoring alone. The forest learns
    from `variants` simulated copies of each scan.
    """

    steps: int = 5000
    batch: int = 24
    folds: int = 3
    first_fold_only: bool = False
    implants_only: bool = False
    forest: bool = True
    variants: int = 4
    seed: int = 0
