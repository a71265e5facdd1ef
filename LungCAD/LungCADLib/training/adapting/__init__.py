"""Adapting the shipped detector to a site, from the reviews of its readers."""
