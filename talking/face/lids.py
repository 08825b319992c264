"""The colour of a shut lid, of which a picture with open eyes shows little. Lengths are in face space."""

from collections.abc import Callable

import numpy as np

_OVER, _UNDER = np.linspace(-0.07, -0.02, 9), np.linspace(0.025, 0.07, 9)  # from the upper lid, and from the lower
_OVER_PERCENTILE, _OVER_SHARE = 65, 0.6  # above the median, since the crease is dark


def lid_colour(
    band: Callable[[np.ndarray, np.ndarray], np.ndarray], upper: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    """[n, 3] from the skin on both sides. `band(edge, offsets)` reads colours [offsets, n, 3] below a lid's edge."""
    over, under = np.percentile(band(upper, _OVER), _OVER_PERCENTILE, axis=0), np.median(band(lower, _UNDER), 0)
    return _OVER_SHARE * over + (1 - _OVER_SHARE) * under
