"""Train the trait model: python -m LungCADLib.training.traits --help"""

import argparse
import json
from pathlib import Path

from LungCADLib.models.loader import SHIPPED, Model
from LungCADLib.studies.cache import Cache
from LungCADLib.training.traits.build import build_traits
from LungCADLib.training.traits.examples import rated_nodules

parser = argparse.ArgumentParser(description="Train the trait model on the outliner's outlines.")
parser.add_argument("--nodules", type=Path, required=True, help="a cohort with LIDC's ratings")
parser.add_argument("--scans", type=Path, help="patients named as its entries are left out")
parser.add_argument("--work", type=Path, required=True, help="a folder that keeps the outlines")
parser.add_argument("--out", type=Path, default=SHIPPED / "traits", help="default: the shipped one")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--credit", default="", help="whose data it is, for the model's card")
arguments = parser.parse_args()

outliner = Model("outliner")
left_out = {path.name for path in arguments.scans.iterdir()} if arguments.scans else set()
nodules = rated_nodules(arguments.nodules, outliner, Cache(arguments.work), left_out)
training = {"outliner": outliner.version, "credit": arguments.credit}
card = build_traits(nodules, training, arguments.seed, arguments.out)
print(json.dumps({"thresholds": card.thresholds} | card.figures, indent=2))
