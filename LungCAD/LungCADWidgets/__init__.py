"""What the three panels share. What loads at start-up imports nothing of the core."""
