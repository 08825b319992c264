"""What is drawn, and from where.

Axes everywhere: x to the right, y down, z away from the camera. The first pixel's centre is (0.5, 0.5).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

NEAR = 0.01
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999  # as in gsplat, so that a model looks the same on every device
SH_CONSTANT = 0.28209479177387814

# Real spherical harmonics to degree 3, in the order and signs of 3DGS, as sums of terms:
# coefficient's index, factor, and the powers of x, y and z.
SH_TERMS = np.array(
    [
        (0, SH_CONSTANT, 0, 0, 0),
        *[(1, -0.48860251, 0, 1, 0), (2, 0.48860251, 0, 0, 1), (3, -0.48860251, 1, 0, 0)],
        *[(4, 1.09254843, 1, 1, 0), (5, -1.09254843, 0, 1, 1), (6, 0.94617470, 0, 0, 2), (6, -0.31539157, 0, 0, 0)],
        *[(7, -1.09254843, 1, 0, 1), (8, 0.54627422, 2, 0, 0), (8, -0.54627422, 0, 2, 0)],
        *[(9, -1.77013077, 2, 1, 0), (9, 0.59004359, 0, 3, 0), (10, 2.89061144, 1, 1, 1)],
        *[(11, -2.28522900, 0, 1, 2), (11, 0.45704580, 0, 1, 0), (12, 1.86588166, 0, 0, 3), (12, -1.11952900, 0, 0, 1)],
        *[(13, -2.28522900, 1, 0, 2), (13, 0.45704580, 1, 0, 0), (14, 1.44530572, 2, 0, 1), (14, -1.44530572, 0, 2, 1)],
        *[(15, -0.59004359, 3, 0, 0), (15, 1.77013077, 1, 2, 0)],
    ],
    np.float32,
)


class Gaussians(NamedTuple):
    means: Tensor  # [n, 3]
    rotations: Tensor  # [n, 4] quaternions, w first, of any length
    scales: Tensor  # [n, 3] standard deviations
    opacities: Tensor  # [n] from 0 to 1
    harmonics: Tensor  # [n, 1 | 4 | 9 | 16, 3]; colour is 0.5 plus their sum, and at least 0


@dataclass(frozen=True)
class Camera:
    view: np.ndarray  # [4, 4] rigid, from the world to the camera
    focal: float  # in pixels
    centre: tuple[float, float]  # where the axis meets the picture, in pixels
    width: int
    height: int
    blur: float = 0.3  # variance in square pixels added to every splat, against aliasing

    @property
    def position(self) -> np.ndarray:
        return -self.view[:3, :3].T @ self.view[:3, 3]
