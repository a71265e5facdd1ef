"""What the studies and the training of the shipped models share: data, implants and export."""
