"""Several readers' contours into one, and how well they agree."""
