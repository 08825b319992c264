"""Trains the speech model and the face template. It sits above `footage`, which `speech` cannot import."""
