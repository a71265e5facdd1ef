"""Whole jobs, as the command line and Slicer both run them."""
