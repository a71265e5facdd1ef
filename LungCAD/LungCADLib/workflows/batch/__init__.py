"""Analysing every scan of a folder tree or a list. `running.run_batch` is the way in."""
