"""Scoring how suspicious a nodule is with a saved model, and saying why."""
