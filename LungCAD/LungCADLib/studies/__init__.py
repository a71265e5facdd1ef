"""The papers' studies, FROC scoring, and a site's audit."""
