"""How many keys it takes in Slicer to go through each result of a folder, and to sign it.

    python Testing/benchmarks/key_counts.py RESULTS

The reader accepts each confident mark and each warning, and rejects the doubtful marks. Then they
scroll through the lungs, and press S and, unless the exam is plainly negative, Enter.
"""

import sys
from pathlib import Path
from statistics import median

from LungCADLib.findings.nodule import Nodule
from LungCADLib.review import listing
from LungCADLib.review.reading import Reading
from LungCADLib.workflows.batch.worklist import load_case, read_worklist


def keys_for(folder: Path) -> int:
    case = load_case(folder)
    reading = Reading(case.scan, case.analysis)
    rows = listing.reading_order(reading.assume(purpose="screening"))
    keys, id = 0, listing.next_undecided(rows)
    while id != listing.WholeLungs.id:
        row = next(row for row in rows if row.id == id)
        is_doubtful = isinstance(row, listing.DoubtfulMarks) or (
            isinstance(row, Nodule) and row.doubtful
        )
        rows = listing.reading_order(reading.answer(row, not is_doubtful), [one.id for one in rows])
        keys, id = keys + 1, listing.next_undecided(rows, id)
    return keys + (1 if listing.is_plainly_negative(reading.set_facts(lungs_read=True)) else 2)


if __name__ == "__main__":
    counts = sorted(keys_for(case.folder) for case in read_worklist(Path(sys.argv[1])))
    print(f"Keys for each of {len(counts)} exams: {counts}; median {median(counts):g}")
