"""The detection paper's candidates, features and forest. `detection.chain` runs them in order."""
