"""The fusion methods by name. Slicer reads this at start-up, so it imports nothing."""

DEFAULT_METHOD = "mean"
METHOD_TITLES = {
    DEFAULT_METHOD: "Mean shape, of the mean volume",
    "spectrum": "Spectrum (the paper's vote)",
    "contour": "Contour (Fourier descriptors)",
    "majority": "Majority vote",
    "staple": "STAPLE",
}
DEFAULT_THRESHOLDS = {"spectrum": 0.7, "majority": 0.5, "staple": 0.5}
