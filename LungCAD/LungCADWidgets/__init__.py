"""What the three panels share. Only `packages`, `gate` and `sample_data` load at start-up."""
