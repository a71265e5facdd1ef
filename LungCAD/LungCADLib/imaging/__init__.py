"""Voxels with their geometry: reading, resampling and writing them."""
