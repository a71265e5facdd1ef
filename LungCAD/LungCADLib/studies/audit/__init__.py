"""A site's audit: how the detector did on the exams that its readers reviewed."""
