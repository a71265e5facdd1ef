"""Segment Editor effects. They are loaded at start-up, so they import the core late."""
