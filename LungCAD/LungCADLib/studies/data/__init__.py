"""The scans, annotations and outlines that models learn from and are scored on."""
