"""The result of an analysis, and how its categories and advice follow from its measurements.

`types.py` has the result itself. `interpretation.py` is where the rules start.
"""
