"""The panel of the LungCAD module. It only shows what `ReviewLogic` does."""
