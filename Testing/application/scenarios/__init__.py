"""What a user does, played inside Slicer by `driver.py`."""
