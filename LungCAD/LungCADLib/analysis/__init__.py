"""The pipeline from one scan to its findings, and its settings."""
