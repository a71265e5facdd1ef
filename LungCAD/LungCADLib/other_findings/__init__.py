"""Findings that are no nodule. Each kind is one file here, and one field of `Findings`."""
