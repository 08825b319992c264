"""Easing."""

import numpy as np


def smoothstep(values: np.ndarray | float, zero: np.ndarray | float, one: np.ndarray | float) -> np.ndarray:
    """0 at `zero` and 1 at `one`, whichever is larger."""
    t = np.clip(np.subtract(values, zero) / (one - zero), 0, 1)
    return t * t * (3 - 2 * t)
