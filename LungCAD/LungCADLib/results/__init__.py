"""The result folder: writing it, reading it, and guarding it against replacement."""
