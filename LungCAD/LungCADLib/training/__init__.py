"""Training the shipped models: the chest network, the detector, the outliner and the traits."""
