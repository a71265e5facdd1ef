"""DICOM input: `series.find_series` reads headers only, and `loading.load_series` the pixels."""
