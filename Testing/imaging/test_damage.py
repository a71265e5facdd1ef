"""A damaged file gives the same result as before, or a clear error, in bounded time and memory."""

import multiprocessing
import os
import re

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydicom.uid import JPEGLSLossless, RLELossless

from capped_reading import cap_memory, outcome
from dicom_contours import save_rtstruct, save_seg, square
from dicom_files import ct_slices, enhanced, save, small_ct
from drawing import ball

SECONDS = 30
# LUNGCAD_DAMAGE_EXAMPLES=2000 gives a longer search.
MANY = settings(
    max_examples=int(os.environ.get("LUNGCAD_DAMAGE_EXAMPLES", "15")), phases=[Phase.generate]
)
CT = small_ct()
SCANS = [
    "dicom",
    "rle",
    "jpeg-ls",
    "enhanced",
    "ct.nii",
    "ct.nii.gz",
    "raw.nrrd",
    "ct.nrrd",
    "ct.mha",
]
CONTOURS = ["rtstruct.dcm", "seg.dcm", "mask.nii.gz", "mask.nrrd"]
SHARES = st.integers(0, 9999).map(lambda parts: parts / 10_000)


@pytest.fixture(scope="module")
def reader():
    with multiprocessing.get_context("spawn").Pool(1, cap_memory) as pool:
        yield lambda path: pool.apply_async(outcome, (path, path.name in SCANS)).get(SECONDS)


def write(path):
    """Write the input of this name, and return the file of it that is to be damaged."""
    if path.name in SCANS[:4]:
        slices = ct_slices(CT, SeriesInstanceUID="1.2.3.4", SOPInstanceUID="1.2.3.5")
        if syntax := {"rle": RLELossless, "jpeg-ls": JPEGLSLossless}.get(path.name):
            for dataset in slices:
                dataset.compress(syntax, generate_instance_uid=False)
        files = sorted(
            save([enhanced(slices)] if path.name == "enhanced" else slices, path).iterdir()
        )
        return files[len(files) // 2]
    if path.name == "rtstruct.dcm":
        return save_rtstruct(path, {"GTV": [square(z, 4) for z in (0.6, 2.6, 4.6)]})
    if path.name == "seg.dcm":
        return save_seg(path, [ball()])
    sitk.WriteImage((CT if path.name in SCANS else ball()).to_sitk(), path, path.name != "raw.nrrd")
    return path


@pytest.fixture(scope="module", params=SCANS + CONTOURS)
def damaged(request, tmp_path_factory, reader):
    """A function that damages the file, reads it, and says whether it silently came out changed."""
    path = tmp_path_factory.mktemp("damage") / request.param
    file = write(path)
    whole, (expected, _) = file.read_bytes(), reader(path)

    def is_silently_changed(damage):
        file.write_bytes(damage(whole))
        result = reader(path)
        if isinstance(result, str):
            assert "memory" not in result, "the damage was believed until memory ran out"
            assert re.search(rf"{re.escape(path.name)}|[Ss]eries|Hounsfield", result)
            return False
        images, warnings = result
        same = len(images) == len(expected) and all(
            np.array_equal(ours.voxels, theirs.voxels) and ours.grid.matches(theirs.grid)
            for ours, theirs in zip(images, expected, strict=True)
        )
        return not same and not warnings

    is_silently_changed.name = request.param
    return is_silently_changed


def splice(share, lost, added, within=None):
    """Damage that puts `added` in place of `lost` bytes, at a share of the first `within`."""

    def damage(data):
        at = int(share * len(data[:within]))
        return data[:at] + added + data[at + lost :]

    return damage


@MANY
@given(SHARES)
def test_a_file_cut_short_is_never_misread(damaged, share):
    assert not damaged(splice(share, 10**9, b""))


@MANY
@given(SHARES, st.integers(16, 2000))
def test_a_file_that_lost_a_stretch_is_never_misread(damaged, share, lost):
    changed = damaged(splice(share, lost, b""))
    # A MetaImage header is valid without its origin, which lies in the first 2% of this file.
    assert not changed or (damaged.name == "ct.mha" and share < 0.02)


@MANY
@given(SHARES, st.binary(min_size=1, max_size=6), st.sampled_from([360, 1500, None]))
def test_overwritten_bytes_end_in_a_result_or_a_clear_error(damaged, share, noise, within):
    changed = damaged(splice(share, len(noise), noise, within))
    # Elsewhere, other bytes can be a valid file with other values: only a checksum would tell.
    if damaged.name.endswith(".gz"):
        assert not changed


@MANY
@given(SHARES, st.sampled_from([b"0", b"-1", b"nan", b"inf", b"1e30", b"1e-9", b"99999", b""]))
def test_an_absurd_number_in_a_header_ends_in_a_result_or_a_clear_error(damaged, share, number):
    def damage(data):
        found = list(re.finditer(rb"-?\d[\d.]*", data[:4000]))
        old = found[int(share * len(found))] if found else None
        return data[: old.start()] + number.ljust(len(old[0])) + data[old.end() :] if old else data

    damaged(damage)
