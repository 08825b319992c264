"""How a person's articulation differs from the speech model's usual speaker."""

import numpy as np
from scipy.ndimage import binary_closing

from talking.face.articulation import LENGTHS, OPENING
from talking.media.audio import FPS

_SPEAKING = 0.01  # the predicted opening above which a frame counts
_PRIOR_FRAMES = FPS  # the usual speaker counts for this much footage, since a word or two say little about a person
# Smiles and the tracker's noise add to all but the opening, so those are trusted less.
_LEAST_GAIN, _MOST_GAIN = np.array([0.7, 0.6, 0.8, 0.8]), np.array([1.8, 2.2, 1.4, 1.4])


def articulation_gain(seen: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Factors [4] that bring the `predicted` lengths to the size of those `seen` in the same frames [n, 4 or more]."""
    speaking = predicted[:, OPENING] > _SPEAKING
    if not speaking.any():
        return np.ones(LENGTHS, np.float32)
    speaking = binary_closing(speaking, np.ones(FPS // 2)) | speaking  # whole phrases, with their closures
    theirs, usual = (np.abs(values[speaking, :LENGTHS]).mean(0) + 1e-6 for values in (seen, predicted))
    trust = speaking.sum() / (speaking.sum() + _PRIOR_FRAMES)
    return ((theirs / usual) ** trust).clip(_LEAST_GAIN, _MOST_GAIN).astype(np.float32)
