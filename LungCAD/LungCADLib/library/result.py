"""Analysing a scan from Python, and the result: to look at, review, save and load."""

import html
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from LungCADLib.analysis.pipeline import is_analysis_of, scan_facts
from LungCADLib.analysis.progress import Progress, Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.stored_ct import read_ct
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import as_earlier, edited_outlines
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.library.arguments import Image, file_or_image, warn
from LungCADLib.library.threads import one_blas_thread
from LungCADLib.reports.nodule_table import nodule_rows
from LungCADLib.reports.page import render_page
from LungCADLib.reports.text import report_text
from LungCADLib.results import folder as stored
from LungCADLib.results.export import export_review
from LungCADLib.results.manifest import result_folder, revision
from LungCADLib.results.snapshot import Snapshot
from LungCADLib.review.reading import Reading
from LungCADLib.workflows.job import NEEDS_PRIOR, analyze_scan

Folder = str | os.PathLike[str]
Source = tuple[Path, str | None]


@one_blas_thread()
def analyze(
    scan: Image,
    *,
    series: str | int | None = None,
    prior: "Result | Folder | None" = None,
    interval_days: int | None = None,
    trust_prior: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> "Result":
    """Find, outline, measure and rate the nodules of a chest CT.

    `scan` is a path or a SimpleITK image. If a folder holds several DICOM series, `series` gives
    the number or the UID of one.

    `prior` is the result of an earlier CT, or its folder. Give `interval_days` if the scans have
    no dates, and `trust_prior=True` to accept a prior that seems to be of another patient.

    `progress` is called with each stage's name and the share done. `options` are those of
    `lungcad analyze`, such as `threshold=0.3`, `at=[(x, y, z)]`, `exam="incidental"`,
    `guideline="bts"` or `age=67`.
    """
    settings, stages = _settings(options), Stages(progress)
    if interval_days is not None and prior is None:
        raise InputError(*NEEDS_PRIOR)
    models, earlier = Models(settings), None
    with stages("reading"):
        ct, source = _read(scan, series)
        if prior is not None:
            before = prior if isinstance(prior, Result) else _load(prior)
            earlier = as_earlier(
                before.findings,
                before._as_prior(),
                scan_facts(ct),
                interval_days=interval_days,
                trust=trust_prior,
            )
    return Result(analyze_scan(ct, settings, stages, models, earlier), settings, ct, source)


def load(folder: Folder, scan: Image | None = None, **options: Any) -> "Result":
    """Open a result folder.

    The CT is needed only if you go on to review the result. It is then read from where it was
    analysed; if it has moved, give it as `scan`. `options` name your own models for that review.
    """
    result = _load(folder, _settings(options))
    if scan is not None:
        result._use(*_read(scan, result.findings.scan.series_uid if _is_folder(scan) else None))
    if edited := edited_outlines(result.findings, result.analysis.masks):
        warn(f"The outline of {', '.join(edited)} was edited; review() measures it again")
    return result


class Result:
    """The findings of one scan, with their outlines. In a notebook it shows its report.

    A loaded result does not change if its folder is later changed or deleted.
    """

    def __init__(
        self,
        analysis: Analysis,
        settings: Settings,
        scan: Scan | None = None,
        source: Source | None = None,
        loaded: Snapshot | None = None,
    ) -> None:
        self._analysis, self._settings = analysis, settings
        self._scan, self._source, self._loaded = scan, source, loaded
        self._reading: Reading | None = None
        # The saved versions that this result continues, and so may replace.
        self._revisions = [loaded.revision] if loaded else []

    @property
    def analysis(self) -> Analysis:
        """The findings with the cropped masks of nodules, lungs, lobes and opacities."""
        return self._reading.analysis if self._reading else self._analysis

    @property
    def findings(self) -> Findings:
        """What findings.json holds, as of the last step of a review."""
        return self.analysis.findings

    @property
    def masks(self) -> Mapping[str, Mask]:
        """Each nodule's outline by its id, on the whole grid of the scan."""
        masks = {nodule.id: self.analysis.masks[nodule.id] for nodule in self.findings.nodules}
        return _OnGrid(masks, self._grid) if masks else {}

    def table(self) -> list[dict[str, object]]:
        """The rows of nodules.csv, one for each nodule, as `pandas.DataFrame` takes them."""
        return nodule_rows(self.findings)

    def review(self) -> Reading:
        """Start or continue this result's review. Each step changes `findings` and `masks`."""
        if self._reading is None:
            reading = Reading(self._ct(), self._analysis, self._settings)
            reading.measure_stored_edits()
            self._reading = reading
        return self._reading

    def save(self, folder: Folder, overwrite: bool = False) -> Path:
        """Write a result folder, as `lungcad analyze` does.

        A folder that holds another review is replaced only with `overwrite=True`.
        """
        out = Path(folder).expanduser()
        if self._loaded and self._reading is None:  # Nothing has changed, so no CT is needed.
            with result_folder(out, overwrite, self._revisions) as partial:
                self._loaded.write_to(partial)
        else:
            export_review(out, self._ct(), self.analysis, self._source, overwrite, self._revisions)
        self._revisions.append(revision(out))
        return out

    def __repr__(self) -> str:
        return report_text(self.findings)

    def _repr_html_(self) -> str | None:
        """The report. Notebooks get shared, so it is without the DICOM header's patient details."""
        if self._scan:
            volume = self._scan.volume
        elif self._loaded and stored.CT_FILE in self._loaded.files:
            with self._loaded.unpacked(stored.CT_FILE) as folder:
                volume = read_ct(folder / stored.CT_FILE)
        else:
            return None
        facts = self.findings.scan
        page = render_page(Scan(volume, facts.name, facts.slice_thickness_mm), self.analysis)
        # In a frame, the page's styles leave the notebook's alone.
        style = "width: 100%; height: 700px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'

    @cached_property
    def _grid(self) -> Grid:
        if self._scan or not self._loaded:
            return self._ct().volume.grid
        with self._loaded.unpacked(stored.NODULES_FILE) as folder:
            contour, *_ = read_contours(folder / stored.NODULES_FILE)
        return contour.source_grid or contour.mask.grid

    def _ct(self) -> Scan:
        if self._scan is None:
            assert self._loaded
            try:
                source = stored.find_source(
                    self._loaded.folder, self._loaded.files.get(stored.SOURCE_FILE)
                )
            except InputError as error:
                raise InputError(f"{error}, as `scan` of lungcad.load") from error
            self._use(read_scan(*source), source)
        assert self._scan
        return self._scan

    def _use(self, scan: Scan, source: Source | None) -> None:
        if not is_analysis_of(self._analysis, scan):
            raise InputError(f"{self._loaded and self._loaded.folder} is the result of another CT")
        self._scan, self._source = scan, source

    def _as_prior(self) -> PriorImages:
        if self._loaded and self._reading is None:
            stored.check_has_lungs(self._loaded.folder, self._loaded.files)
            with self._loaded.unpacked(stored.CT_FILE) as folder:
                volume = read_ct(folder / stored.CT_FILE)
            return PriorImages(
                volume, {n.id: self._analysis.masks[n.id] for n in self.findings.nodules}
            )
        return stored.prior_images(self._ct(), self.analysis)


class _OnGrid(Mapping[str, Mask]):
    """Cropped masks, each put on the whole grid only when it is asked for."""

    def __init__(self, masks: dict[str, Mask], grid: Grid) -> None:
        self._masks, self._grid = masks, grid

    def __getitem__(self, id: str) -> Mask:
        box, inside = place_in_box(self._masks[id], self._grid)
        voxels = np.zeros(self._grid.shape, bool)
        voxels[box] = inside
        return Mask(voxels, self._grid)

    def __iter__(self) -> Iterator[str]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)

    def __repr__(self) -> str:
        return f"<masks of {', '.join(self)}>"


def _settings(options: dict[str, Any]) -> Settings:
    for name, value in options.items():
        if name in ("marks", "lobes") and value is not None:
            options[name] = file_or_image(value, name)
        elif name in ("at", "points_lps_mm") and np.array(value, object).shape == (3,):
            options[name] = [value]
    return Settings.from_options(**{name: v for name, v in options.items() if v is not None})


def _read(scan: Image, series: str | int | None) -> tuple[Scan, Source | None]:
    """The scan, and where it can be read again."""
    source, name = file_or_image(scan, "scan"), None if series is None else str(series)
    return read_scan(source, name), (source.resolve(), name) if isinstance(source, Path) else None


def _load(folder: Folder, settings: Settings | None = None) -> Result:
    path = Path(folder).expanduser().absolute()
    findings, analysis = stored.read_findings(path), stored.read_analysis(path)
    snapshot = Snapshot.of(path)
    if snapshot.findings != findings:
        raise InputError(f"{path} was replaced while it was being read; load it again")
    return Result(analysis, settings or Settings(), loaded=snapshot)


def _is_folder(scan: Image) -> bool:
    return isinstance(scan, str | os.PathLike) and Path(scan).is_dir()
