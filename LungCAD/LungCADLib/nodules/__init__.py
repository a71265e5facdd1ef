"""Outlining and measuring one nodule."""
