import os
from pathlib import Path

import pytest
from hypothesis import settings

import LungCADLib  # noqa: F401  It turns onnxruntime's telemetry off before any test imports that.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The nodule crops, one whole scan and the LUNA16 reference."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("there is no ../shared/data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def assembled_data():
    """The DICOM series, masses, wide crops and IBSI phantoms."""
    if "LUNGCAD_DATA" not in os.environ:
        pytest.skip("LUNGCAD_DATA does not name the assembled data")
    return Path(os.environ["LUNGCAD_DATA"])


@pytest.fixture(scope="session")
def phantom():
    from LungCADLib.imaging.phantom import chest_phantom

    return chest_phantom()


@pytest.fixture(scope="session")
def phantom_scan(phantom):
    from LungCADLib.imaging.scan import Scan

    return Scan(phantom.volume, "phantom", 1.5)


@pytest.fixture(scope="session")
def phantom_chain(phantom):
    from LungCADLib.detection.chain import Chain

    return Chain(phantom.volume)


@pytest.fixture(scope="session")
def phantom_analysis(phantom_scan):
    from LungCADLib.analysis.pipeline import analyze

    return analyze(phantom_scan)
