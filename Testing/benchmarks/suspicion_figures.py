"""How the suspicion score holds with LungCAD's own outlines, on whole scans and on masses.

    python Testing/benchmarks/suspicion_figures.py STUDY.toml CROPS ASSEMBLED --cache DIR

CROPS holds nodules.csv and masses.csv; ASSEMBLED holds wide.csv, scans/ and masses/.
"""

import argparse
import inspect
import time
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.models.loader import Model
from LungCADLib.nodules import outlining
from LungCADLib.studies.cache import Arrays, Cache, digest
from LungCADLib.studies.classification.preparation import Setup, set_up
from LungCADLib.studies.classification.settings import Study
from LungCADLib.studies.classification.views import InputView
from LungCADLib.studies.study_file import read_study_file, validated
from LungCADLib.tables import read_table
from LungCADLib.training.training_data import HELD_OUT_ONE_IN
from LungCADLib.workflows.cohort import CohortNodule, load_nodule, read_cohort

_NOISE_HU = 50


@cache
def _outliner() -> Model:
    return Model("outliner")


def _own_outline(volume: Volume, center_lps_mm: np.ndarray) -> Mask:
    return outlining.outline_nodule(volume, center_lps_mm, _outliner()).mask


@dataclass(frozen=True)
class OwnView:
    """A view of what the outliner draws from the readers' centre."""

    view: InputView
    outliner_version: str

    def __call__(self, nodule: CohortNodule, done: dict[str, Arrays]) -> Arrays:
        own = _own_outline(nodule.volume, nodule.mask.center_lps_mm)
        return self.view(replace(nodule, mask=own), done)


def own_outlines(setup: Setup, wide: Path, model: str) -> None:
    """Each fold's model, trained on the readers' outlines, scores its test nodules both ways."""
    cohort, route, validator = setup.cohort, setup.routes[0].only([model]), setup.validator
    view, folds = setup.main_view(route), validator.folds_of(cohort)
    rows = {row.get("id"): row for row in read_cohort(wide)}
    is_wide = np.array([row.get("id") in rows for row in cohort.rows])
    wide_rows = [rows[row.get("id")] for row in cohort[is_wide].rows]
    values = setup.values(cohort, view)
    own = values.copy()
    version = digest(_outliner().version, inspect.getsource(outlining))
    found = setup.reader.read(wide_rows, OwnView(view, version))
    own[is_wide] = [arrays["values"] for arrays in found]

    scores = np.empty((2, len(cohort)))
    for tested in folds == np.unique(folds)[:, None]:
        both = np.r_[values[tested], own[tested]]
        fit = validator.without(cohort[tested]).fit(route, cohort[~tested], values[~tested], both)
        scores[:, tested] = fit.scores[0].reshape(2, -1)
    sizes_mm = np.array([row.number("longest_mm") for row in cohort.rows])
    keys = np.array([zlib.crc32(row.get("patient").encode()) for row in cohort.rows])
    is_middling, is_unseen = (sizes_mm >= 6) & (sizes_mm <= 15), keys % HELD_OUT_ONE_IN == 0
    print(f"{model}: nodules, AUC with the readers' and with own outlines, mean change")
    for name, chosen in (
        ("all", is_wide),
        ("6 to 15 mm", is_wide & is_middling),
        ("new to the outliner", is_wide & is_unseen),
        ("new to the outliner, 6 to 15 mm", is_wide & is_unseen & is_middling),
    ):
        aucs = [f"{roc_auc_score(cohort.labels[chosen], each[chosen]):.4f}" for each in scores]
        print(
            f"  {name}:", chosen.sum(), *aucs, f"{np.diff(scores[:, chosen], axis=0).mean():+.3f}"
        )


def whole_scans(scorer: Scorer, crops: Path, scans: Path) -> None:
    """The shipped model on the nodules of the patients that it was not trained on."""
    rows, scores, seconds = read_cohort(crops), [], []
    for folder in sorted(scans.iterdir()):
        its_rows = [row for row in rows if row.get("patient") == folder.name]
        volume = read_scan(folder).volume.reoriented() if its_rows else None
        for nodule in map(load_nodule, its_rows):
            assert volume is not None
            # A crop's x and y start from the scan's first pixel.
            grid = nodule.mask.grid
            origin_lps_mm = grid.origin_lps_mm + volume.grid.origin_lps_mm * [1, 1, 0]
            mask = Mask(nodule.mask.voxels, replace(grid, origin_lps_mm=origin_lps_mm))
            crop = nodule.volume
            noise_hu = np.random.default_rng(0).normal(0, _NOISE_HU, crop.grid.shape)
            pairs = (
                (crop, nodule.mask),
                (volume, _own_outline(volume, mask.center_lps_mm)),
                (Volume(crop.voxels + noise_hu, crop.grid), nodule.mask),
            )
            scores.append([scorer.score(*pair).suspicion for pair in pairs])
            start = time.process_time()
            scores[-1].append(scorer.score(volume, mask).suspicion)
            seconds.append(time.process_time() - start)
    changes = np.abs(np.array(scores)[:, 1:] - np.array(scores)[:, :1])
    print(f"{len(scores)} nodules, {1000 * np.mean(seconds):.0f} CPU ms each; change from the crop")
    names = "whole scan, own outline", f"{_NOISE_HU} HU more noise", "whole scan, same outline"
    for name, change in zip(names, changes.T, strict=True):
        print(f"  {name}: median {np.median(change):.3f}, at most {change.max():.3f}")


def masses(scorer: Scorer, table: Path, scans: Path) -> None:
    print("Masses, with own outlines")
    for row in read_table(table, ["id", "diameter_mm"]):
        volume = read_scan(scans / row.get("id")).volume
        center_lps_mm = np.array([row.number(f"{axis}_lps") for axis in "xyz"])
        score = scorer.score(volume, _own_outline(volume, center_lps_mm))
        print(f"  {row.get('diameter_mm')} mm: {score.suspicion:.3f}, {len(score.flags)} flags")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("study", "crops", "assembled"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    crops, assembled, given = arguments.crops, arguments.assembled, read_study_file(arguments.study)
    given["cohort"]["table"] = crops.absolute() / "nodules.csv"
    setup = set_up(validated(Study, given, arguments.study), Cache(arguments.cache), workers=1)
    scorer = Scorer()
    shipped = scorer.model.card.figures["cross_validation"][0]["model"]
    own_outlines(setup, assembled / "wide.csv", shipped)
    whole_scans(scorer, crops / "nodules.csv", assembled / "scans")
    masses(scorer, crops / "masses.csv", assembled / "masses")


if __name__ == "__main__":
    main()
