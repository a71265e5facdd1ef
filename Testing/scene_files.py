"""Opening a saved scene without the application."""

import slicer

from LungCADLib.scene.nodes import enable_saving


def open_bundle(path, unpack_folder):
    scene, manager = slicer.vtkMRMLScene(), slicer.vtkDataIOManager()
    cache = slicer.vtkCacheManager()
    cache.SetRemoteCacheDirectory(str(unpack_folder))
    manager.SetCacheManager(cache)
    scene.SetDataIOManager(manager)
    enable_saving(scene)
    assert scene.ReadFromMRB(str(path))
    return scene
