"""The frozen result of an analysis, and its stored form."""
