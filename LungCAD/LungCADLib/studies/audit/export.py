"""Reviews as data for other work: a cohort table with crops, and a reference in LUNA16's form."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from LungCADLib.imaging.image_files import write_volume
from LungCADLib.malignancy.cropping import WIDE_CROP
from LungCADLib.results.folder import read_analysis, read_findings
from LungCADLib.studies.audit.reviews import Review, Warn, own_marks
from LungCADLib.studies.froc import PLACE_COLUMNS, table_row
from LungCADLib.tables import write_table

_COHORT_COLUMNS = ("id", "patient", "image", "mask", "label", "exam", "density", "lung_rads")


def export_reviews(folder: Path, reviews: Sequence[Review], warn: Warn) -> None:
    """Write both into `folder`. Unlike the audit, they name each exam's series and folder."""
    names = [review.scan.name for review in reviews]
    if len(set(names)) < len(names):  # Such as a ct.nii.gz in each patient's folder.
        names = [review.name for review in reviews]
    scans = list(zip(names, reviews, strict=True))
    listed = [
        {"seriesuid": name, "exam": r.name, "folder": r.folder.resolve()} for name, r in scans
    ]
    write_table(folder / "seriesuids.csv", listed)
    for file, verdicts in (
        ("annotations.csv", ("accepted", "added")),
        ("annotations_excluded.csv", ("undecided",)),
    ):
        rows = (
            table_row(review.annotation(one)) | {"seriesuid": name}
            for name, review in scans
            for one in review.judged
            if one.verdict in verdicts
        )
        write_table(folder / file, rows, (*PLACE_COLUMNS, "diameter_mm"))
    marks = (mark for name, r in scans for mark in own_marks(name, read_findings(r.folder)))
    write_table(folder / "marks.csv", map(table_row, marks), (*PLACE_COLUMNS, "probability"))
    rows = (row for review in reviews if review.nodules for row in _cropped(folder, review, warn))
    write_table(folder / "cohort.csv", rows, _COHORT_COLUMNS)


def _cropped(folder: Path, review: Review, warn: Warn) -> Iterator[dict[str, object]]:
    """Write a crop and a mask of each of an exam's nodules, and give their rows."""
    analysis, volume = read_analysis(review.folder), review.read_ct(warn)
    for one in review.nodules:
        id = f"{review.name}-{one.id}"
        crop, mask = WIDE_CROP.apply(volume, analysis.masks[one.id])
        write_volume(crop, folder / f"{id}-image.nrrd")
        write_volume(mask, folder / f"{id}-mask.nrrd")
        yield {
            "id": id,
            "patient": review.patient,
            "image": f"{id}-image.nrrd",
            "mask": f"{id}-mask.nrrd",
            "exam": review.name,
            "density": one.density,
            "lung_rads": analysis.findings.nodule(one.id).lung_rads,
        }
