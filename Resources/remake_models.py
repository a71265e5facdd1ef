"""Remake the shipped networks from public data, and put them into the package.

    python Resources/remake_models.py DATA REFERENCE WORK [MODEL ...] [--rehearse]

DATA holds `scans/`, `unmarked/` and `wide.csv`. REFERENCE holds `luna16/` and `anatomy/`.
docs/training.md says what these are. WORK keeps the checkpoints, so a run that was interrupted
goes on where it stopped. With --rehearse, each network is trained for two steps and nothing is
put into the package, which shows whether the recipe works before hours are spent on it.
"""

import argparse
import shutil
import sys
from pathlib import Path

from LungCADLib.cli.commands.train import UNFIT
from LungCADLib.cli.main import main as lungcad
from LungCADLib.models.card import CARD_FILE
from LungCADLib.models.loader import SHIPPED, Model

# Each model learns with those before it. The steps are what a CPU does in about half an hour.
OPTIONS = {
    "outliner": ["--steps=16000", "--batch=6"],
    "traits": [],
    "chest": ["--steps=7500", "--batch=2", "--first-fold-only"],
    "detector": ["--steps=4680", "--batch=6"],
}
REHEARSAL = {
    "outliner": ["--steps=2"],
    "traits": [],
    "chest": ["--steps=2"],
    "detector": ["--steps=2", "--variants=1"],
}
# The other unmarked scans are kept to check on, or hold disease that nobody has outlined.
BODIES = (
    *("C3L-00189", "C3N-00247", "CMB-CRC-MSB-01068", "LungFCP-01-0001", "QIN-LSC-0003"),
    *("QIN-LSC-0009", "RIDER-1225316081", "RIDER-Pilot-0117", "TCGA-DE-A4MA"),
)
LIDC = "LIDC-IDRI (Armato et al. 2011, The Cancer Imaging Archive, CC BY 3.0)"
SCANS = (
    f"{LIDC}; LUNA16 (Setio et al. 2017, CC BY 4.0); RIDER Lung CT, RIDER Pilot, QIN LUNG CT, "
    "CPTAC-LSCC, CPTAC-PDA, CMB-CRC, TCGA-THCA and Lung-Fused-CT-Pathology (The Cancer Imaging "
    "Archive)"
)
ORGANS = (
    "organ labels of the TotalSegmentator data set (Wasserthal et al. 2023, CC BY 4.0) and of "
    "DiffDRR (Gopalakrishnan and Golland, MIT)"
)


def train(model: str, data: Path, reference: Path, work: Path, more: list[str]) -> int:
    """Train one model into `work`, and give the command's exit code."""
    options: dict[str, object] = {"scans": data / "scans", "work": work / model, "credit": LIDC}
    if model != "traits":
        options |= _scan_options(data, reference, work) | {"credit": SCANS}
    if model == "chest":
        options |= {"organs": reference / "anatomy", "credit": f"{SCANS}; {ORGANS}"}
    else:
        options["nodules"] = data / "wide.csv"
    if model == "detector":
        options["chest-work"] = work / "chest"
    out = work / "models" / model
    given = [f"--{name}={value}" for name, value in options.items()]
    return lungcad(["train", model, f"--out={out}", *given, *OPTIONS[model], *more])


def ship(model: str, work: Path) -> None:
    """Put a trained model into the package, where the next trainings use it."""
    out = work / "models" / model
    shutil.rmtree(SHIPPED / model)
    (SHIPPED / model).mkdir()
    for name in (CARD_FILE, *Model(model, out).card.files.values()):
        shutil.copyfile(out / name, SHIPPED / model / name)


def _scan_options(data: Path, reference: Path, work: Path) -> dict[str, object]:
    """Gather the unmarked bodies, and one table of all findings that count neither way."""
    for name in BODIES:
        if not (work / "bodies" / name).exists():
            shutil.copytree(data / "unmarked" / name, work / "bodies" / name)
    ours = (Path(__file__).parent / "studies" / "unmarked_excluded.csv").read_text("utf-8")
    lines = (reference / "luna16" / "annotations_excluded.csv").read_text("utf-8").splitlines()
    (work / "excluded.csv").write_text("\n".join([*lines, *ours.splitlines()[1:]]), "utf-8")
    return {
        "reference": reference / "luna16" / "annotations.csv",
        "excluded": work / "excluded.csv",
        "unmarked": work / "bodies",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    for folder in ("data", "reference", "work"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("models", nargs="*", default=list(OPTIONS), help=", ".join(OPTIONS))
    parser.add_argument("--rehearse", action="store_true", help="train briefly, and ship nothing")
    parser.add_argument("--folds-from", help="the detector of 0.2.0, to keep its judges and forest")
    arguments = parser.parse_intermixed_args()
    for model in arguments.models:
        more = [*REHEARSAL[model]] if arguments.rehearse else []
        if model == "detector" and arguments.folds_from:
            more.append(f"--folds-from={arguments.folds_from}")
        code = train(model, arguments.data, arguments.reference, arguments.work, more)
        if code and not (arguments.rehearse and code == UNFIT):
            sys.exit(code)
        if not arguments.rehearse:
            ship(model, arguments.work)
