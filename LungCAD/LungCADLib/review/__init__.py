"""A clinician's steps on an analysis, without any window or scene."""
