"""Two rows of teeth, drawn from their usual sizes. Lengths are in face space, whose unit is about 90 mm."""

from typing import NamedTuple

import numpy as np

from talking.face.curves import smoothstep

SLIVER = 0.06  # a narrower gap shows too little of the teeth to use
LEAST_GREEN = 0.75  # of teeth, against the skin's
_LUMA, _IVORY, _GUM_TINT = np.array([[0.299, 0.587, 0.114], [1, 1, 0.95], [1.08, 0.8, 0.9]])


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


def are_shown(gap: float, colours: np.ndarray, skin: np.ndarray) -> bool:
    """Whether teeth are among the `colours` [n, 3] between lips that far apart: they have the green that lips lack."""
    return bool(gap >= SLIVER and np.quantile(colours[:, 1], 0.9) >= LEAST_GREEN * skin[1])


def mouth_colours(skin: np.ndarray, eye_white: np.ndarray, lips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of enamel and of gums, in the light of a face with these colours. All are [3], from 0 to 255."""
    gums = (0.6 * lips + 0.25 * skin) * _GUM_TINT
    skin, white = skin + 1, eye_white + 1
    tint = (skin / (skin @ _LUMA)) ** 0.24 * (white / (white @ _LUMA)) ** 0.12 * _IVORY
    return min(max(1.25 * skin @ _LUMA, 0.6 * (skin + white) @ _LUMA), 238) * tint / (tint @ _LUMA), gums
