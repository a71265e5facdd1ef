"""What the chest phantom is built from. Positions are LPS mm about the middle of the chest."""
