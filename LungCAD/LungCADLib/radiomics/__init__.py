"""Radiomic features, under pyradiomics' names."""
