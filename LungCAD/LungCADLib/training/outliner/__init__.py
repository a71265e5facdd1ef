"""Training and scoring the outlining network."""
