"""Grids, volumes and masks, and what is done to them: resampling, morphology, axes."""
