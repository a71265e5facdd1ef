"""Training and scoring the chest network."""
