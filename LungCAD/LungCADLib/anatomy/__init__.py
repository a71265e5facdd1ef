"""The parts of a chest: lungs, airways, opacities and lobes."""
