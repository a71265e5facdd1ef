"""The phantoms in Slicer's Sample Data module."""

from functools import partial

import slicer

from LungCADWidgets import packages
from LungCADWidgets.gate import RESOURCES

# The function in `scene.samples`, and the module to try it in.
_SAMPLES = {
    "Chest phantom": ("add_phantom", "LungCAD"),
    "Chest phantom, earlier": ("add_earlier_phantom", "LungCAD"),
    "Chest phantom, no nodules": ("add_clear_phantom", "LungCAD"),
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
            customDownloader=partial(load, name),
        )
    if widget := getattr(slicer.modules, "SampleDataWidget", None):  # It is the home module.
        sources = slicer.modules.sampleDataSources
        widget.setCategoriesFromSampleDataSources(widget.categoryLayout, sources, widget.logic)


def load(name: str, _source: object = None) -> None:
    """Draw the phantom of this name, and open it in its module."""
    if not packages.ensure():
        return
    from LungCADLib.scene import samples
    from LungCADWidgets.slices import show_ct, shown_volume
    from LungCADWidgets.status import wait

    function, module = _SAMPLES[name]
    with slicer.util.WaitCursor():
        ct = getattr(samples, function)(slicer.mrmlScene, wait)
    is_prior = function == "add_earlier_phantom" and shown_volume() is not None
    if not is_prior:
        show_ct(ct)
    slicer.util.selectModule(module)
    panel = slicer.util.getModuleWidget(module).panel
    if is_prior:
        panel.offer_prior(ct)
    else:
        panel.state.volume = ct
