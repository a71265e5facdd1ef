lungcad_module(LungCAD)
