"""The copy of the CT that a result keeps."""

import numpy as np

from LungCADLib.findings.stored_ct import read_ct, write_ct
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume


def test_a_ct_that_is_stored_again_loses_no_more_and_a_part_of_it_is_stored_anew(tmp_path):
    grid = Grid((5, 32, 32), (2, 1, 1), (0, 0, 0))
    levels_hu = np.linspace(-900, 100, 5)[:, None, None]
    voxels = np.random.default_rng(0).normal(levels_hu, 20, grid.shape).astype(np.int16)
    first, again, part = (tmp_path / f"{name}.zip" for name in ("first", "again", "part"))
    write_ct(first, Volume(voxels, grid))
    stored = read_ct(first)
    assert np.abs(stored.voxels - voxels).mean(axis=(1, 2)).max() < 15

    write_ct(again, stored)
    assert again.read_bytes() == first.read_bytes()
    write_ct(part, stored.cropped((slice(1, 3), slice(0, 32), slice(0, 32))))
    assert read_ct(part).grid.shape == (2, 32, 32)
