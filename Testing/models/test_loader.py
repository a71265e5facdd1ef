import shutil

import numpy as np
import pytest

from LungCADLib.errors import InputError
from LungCADLib.models.loader import SHIPPED, Model


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED / "outliner", tmp_path / "Félix 肺")


def test_a_users_folder_loads_as_the_shipped_one_does(copy):
    batch = np.zeros((1, 1, 32, 32, 32))
    ours, theirs = Model("outliner"), Model("outliner", copy)
    assert ours.version == theirs.version
    assert np.array_equal(ours.run("network", batch)[0], theirs.run("network", batch)[0])


def test_a_wrong_or_damaged_model_is_named(copy):
    with pytest.raises(InputError, match="not 'detector'"):
        Model("detector", copy)
    with pytest.raises(InputError, match="is not a model"):
        Model("outliner", copy.parent)
    (copy / "network.onnx").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        Model("outliner", copy).run("network", np.zeros(1))


def test_the_shipped_weights_stay_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 10e6
