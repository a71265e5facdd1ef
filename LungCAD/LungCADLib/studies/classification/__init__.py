"""Cross-validating benign against malignant: the routes, the comparisons and the report."""
