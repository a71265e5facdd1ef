"""The phantoms in Slicer's Sample Data module."""

from functools import partial

import slicer

from LungCADWidgets import packages
from LungCADWidgets.gate import RESOURCES

# The function in `scene.samples`, and the module to try it in.
_SAMPLES = {
    "Chest phantom": ("add_phantom", "LungCAD"),
    "Chest phantom, earlier": ("add_earlier_phantom", "LungCAD"),
    "Chest phantom with readers": ("add_phantom_with_readers", "LungCADFusion"),
}


def register() -> None:
    from SampleData import SampleDataLogic

    for name in _SAMPLES:
        SampleDataLogic.registerCustomSampleDataSource(
            category="LungCAD",
            sampleName=name,
            uris="",
            thumbnailFileName=str(RESOURCES / "Icons" / "LungCADPhantom.png"),
            customDownloader=partial(_load, name),
        )


def _load(name: str, _source: object) -> None:
    if not packages.ensure():
        return
    from LungCADLib.scene import samples
    from LungCADWidgets.slices import show_ct
    from LungCADWidgets.status import wait

    function, module = _SAMPLES[name]
    with slicer.util.WaitCursor():
        show_ct(getattr(samples, function)(slicer.mrmlScene, wait))
    slicer.util.selectModule(module)
