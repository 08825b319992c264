"""Whether a face wears glasses, which must not bend with its brows and cheeks."""

import numpy as np

from talking.face import landmarks
from talking.portrait.instant.appearance import Appearance
from talking.portrait.instant.photo import LUMA, Photo

_BAR_CONTRAST = 0.05  # a step in log brightness


def wears_glasses(photo: Photo, appearance: Appearance) -> bool:
    """By the contrast of the strongest thin bar across the top of the nose."""
    light = np.log(appearance.grid.blur(appearance.picture @ LUMA, 0.006) + 30)
    (u, v), down = photo.points[landmarks.NOSE_BRIDGE, :2], np.linspace(-0.06, 0.17, 47)
    strip = appearance.grid.read(light, *np.meshgrid(u + np.linspace(-0.035, 0.035, 9), v + down))
    slope = np.median(strip[4:] - strip[:-4], 1)
    return bool(min(slope.max(), -slope.min()) > _BAR_CONTRAST)
