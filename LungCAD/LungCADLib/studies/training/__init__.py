"""Training the shipped kinds of model."""
