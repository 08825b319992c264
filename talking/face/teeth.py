"""Two rows of teeth, drawn from their usual sizes. Lengths are in face space, whose unit is about 90 mm."""

from typing import NamedTuple

import numpy as np

from talking.face.curves import smoothstep


class Row(NamedTuple):
    widths: tuple[float, ...]  # from the middle outwards, as seen from the front
    short: tuple[float, ...]  # how far each stops short of the bite
    rounded: tuple[float, ...]  # how far its corners are cut back
    height: float


UPPER_ROW = Row(
    (0.088, 0.064, 0.052, 0.04, 0.034, 0.04),
    (0, 0.009, 0.005, 0.012, 0.017, 0.022),
    (0.011, 0.014, 0.022, 0.02, 0.018, 0.012),
    0.115,
)
LOWER_ROW = Row(
    (0.054, 0.056, 0.054, 0.046, 0.04, 0.05),
    (0.001, 0, -0.002, 0.002, 0.002, 0.002),
    (0.006, 0.007, 0.016, 0.016, 0.014, 0.01),
    0.095,
)


def arch_depth(across: np.ndarray) -> np.ndarray:
    """How far behind the front teeth the row is."""
    return 1.3 * across**2 + 16 * across**4


def draw_row(row: Row, across: np.ndarray, rise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row's cover, its brightness, and how much of it is gum, at `rise` from the bite towards the roots: [h, w]."""
    bounds, side = np.r_[0, np.cumsum(row.widths)], abs(across)
    place = np.interp(side, bounds, np.arange(len(bounds))).clip(0, len(row.widths) - 1e-3)
    tooth, within = place.astype(int), 2 * (place % 1) - 1
    power = np.where(tooth < 2, 5, 2.2)  # incisors end square, and the others in a point
    above_tip = rise - np.take(row.short, tooth) - np.take(row.rounded, tooth) * abs(within) ** power
    cover = smoothstep(above_tip, -0.002, 0.002) * smoothstep(side, bounds[-1], bounds[-1] - 0.05)
    from_crack = (1 - abs(within)) * np.take(row.widths, tooth) / 2
    uneven = 1 + 0.025 * np.sin(2.4 * tooth + 2 * np.sign(across))
    light = uneven * (1 - 0.09 * within**2) * (1 - 0.42 * np.exp(-np.square(from_crack / 0.0035)))
    light *= (0.86 + 0.14 * smoothstep(above_tip, 0, 0.02)) * (1 - 0.72 * smoothstep(side, 0.07, 0.31))
    gum = smoothstep(rise - row.height * (1 - 0.1 * tooth.clip(0, 2)) + 0.03 * abs(within) ** 2.5, -0.004, 0.004)
    return cover.astype(np.float32), light.astype(np.float32), gum.astype(np.float32)
