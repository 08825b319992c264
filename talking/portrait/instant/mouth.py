"""The inside of the mouth: upper teeth on the skull, lower teeth and tongue on the jaw, and the lips' shadow."""

import cv2
import numpy as np

from talking.face.articulation import JAW, OPENING, measure
from talking.face.matte import extend
from talking.portrait.instant import teeth
from talking.portrait.instant.lips import Lips
from talking.portrait.instant.look import Look
from talking.portrait.instant.opening import LOWER, UPPER, Gap
from talking.portrait.instant.photo import LUMA, Photo, Sheet, ramp

_CROWN = 0.125  # a gap up to this high shows only the upper teeth


class Mouth:
    def __init__(self, photo: Photo, look: Look, lips: Lips) -> None:
        self._look, self._lips, self._lengths = look, lips, measure(photo.face)
        upper, lower = lips.knots[:, UPPER], lips.knots[:, LOWER]
        low, high = np.array([lips.columns[0], upper.min() - 0.25]), np.array([lips.columns[-1], lower.max() + 0.3])
        self._sheet = sheet = Sheet(low, high, max(256, photo.unit))
        self._black = look.black
        self._enamel, flesh = _colours(look)
        self._throat = look.in_gamut(0.75 * look.black + 0.13 * flesh)

        # The row's own coordinate across, for each column of a head that may be turned.
        row = np.linspace(-0.36, 0.36, 73)
        seen = np.maximum.accumulate(photo.facing[0, 0] * row + photo.facing[0, 2] * (teeth.arch_depth(row) + 0.04))
        across = np.interp(sheet.u - lips.centre, seen, row) / np.clip(self._lengths[3] / 0.58, 0.92, 1.05)
        middle = np.interp(lips.centre, lips.columns, 0.3 * upper + 0.7 * lower)
        bite = middle + 0.024 + (photo.facing[1, 2] - 0.1) * teeth.arch_depth(across.clip(-0.3, 0.3))
        side_light = _side_light(look, across)
        self._upper = self._row(teeth.UPPER_ROW, across, bite - sheet.v, flesh, side_light)
        lower_row = self._row(teeth.LOWER_ROW, across, sheet.v - bite + 0.012, flesh, 0.74 * side_light)
        self._lower = _over(lower_row, self._tongue(across, sheet.v - bite, flesh))
        self._upper, self._lower = (sheet.blur(layer, look.softness) for layer in (self._upper, self._lower))
        self._own = self._own_teeth(photo) if lips.parted else None

    def _row(
        self, row: teeth.Row, across: np.ndarray, rise: np.ndarray, flesh: np.ndarray, lit: np.ndarray
    ) -> np.ndarray:
        """Premultiplied [h, w, 4], as every layer is."""
        cover, light, gum = (part[..., None] for part in teeth.draw_row(row, across, rise))
        colour = self._enamel + gum * (flesh - self._enamel)
        # Light that reaches the back of the mouth has come off its red walls.
        shade = light * lit[..., None]
        colour = (
            self._throat + shade * (colour - self._throat) + 0.5 * shade * (1 - shade).clip(0) * (flesh - flesh @ LUMA)
        )
        return (cover * np.dstack([colour, np.ones_like(cover)])).astype(np.float32)

    def _tongue(self, across: np.ndarray, below_bite: np.ndarray, flesh: np.ndarray) -> np.ndarray:
        depth = below_bite + 0.075 - 1.3 * across**2 - 0.008 * np.exp(-np.square(across / 0.03))
        cover = (ramp(depth, -0.015, 0.045) * ramp(abs(across), 0.27, 0.12))[..., None]
        return (cover * np.append(0.66 * flesh, 1)).astype(np.float32)

    def _own_teeth(self, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
        """What the photo shows between its lips, as a layer for the skull and one for the jaw."""
        sheet, soft = self._sheet, self._look.softness
        upper, lower = (np.interp(sheet.u, self._lips.columns, self._lips.knots[:, edge]) for edge in (UPPER, LOWER))
        picture = photo.view(sheet)
        inside = (sheet.v > upper + 1.2 * soft) & (sheet.v < lower - 1.5 * soft)
        if not inside.any():
            inside = abs(sheet.v - (upper + lower) / 2) < 1 / sheet.density
        colour = np.dstack([extend(picture, inside), np.ones_like(sheet.u)])
        within = ramp(abs(np.interp(sheet.u, self._lips.columns, self._lips.across)), 1.25, 1.05)
        split = np.minimum(lower, upper + _CROWN + 0.03)
        on_skull = ramp(sheet.v - split, 0, -2.5 * soft) * within
        on_jaw = ramp(sheet.v - split, -2.5 * soft, 0) * ramp(sheet.v - lower, 0.03, 0) * ramp(lower - split, 0, 0.02)
        return (colour * on_skull[..., None]).astype(np.float32), (colour * on_jaw[..., None]).astype(np.float32)

    def paint(self, gap: Gap, u: np.ndarray, v: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The colours [h, w, 3] in a gap whose pixels lie at `u`, `v` [h, w] on the skull."""
        change = lengths - self._lengths
        on_jaw = v - np.float32(max(0.75 * change[JAW] + 0.42 * change[OPENING], -0.05))
        lower = self._sheet.read(self._lower, u, on_jaw)
        if self._own:
            lower = _over(self._sheet.read(self._own[1], u, on_jaw), lower)
        upper = self._sheet.read(self._own[0] if self._own else self._upper, u, v)
        layers = _over(upper, lower)
        colour = layers[..., :3] + (1 - layers[..., 3:]) * self._throat

        height, below_lip = gap.lower - gap.upper, (gap.v - gap.upper).clip(0)
        light = (1 - 0.55 * np.exp(-below_lip / 0.016)) * (0.25 + 0.75 * ramp(height, 0, 0.07))
        light *= 1 - 0.3 * np.exp(-(gap.lower - gap.v).clip(0) / 0.008)
        grain = self._look.sheet.read(self._look.grain, u, v, cv2.INTER_CUBIC)
        if self._own:  # the photo's teeth have their grain already, and the shadow of lips that far apart
            shadowed = float(ramp(-change[OPENING] / self._lengths[OPENING], 0, 0.6))
            light += upper[..., 3] * (1 - light) * (1 - shadowed * ramp(height, 0.09, 0.02))
            grain += upper[..., 3] * (1 - grain)
        return (self._throat + light[..., None] * (colour - self._throat)) * grain[..., None]


def _over(front: np.ndarray, behind: np.ndarray) -> np.ndarray:
    return front + (1 - front[..., 3:]) * behind


def _colours(look: Look) -> tuple[np.ndarray, np.ndarray]:
    """Of enamel and of the tongue [3], in the photo's light."""
    skin, white = look.skin + 1, look.eye_white + 1
    tint = (skin / (skin @ LUMA)) ** 0.2 * (white / (white @ LUMA)) ** 0.35
    brightness = min(max(0.98 * skin @ LUMA, 0.5 * (skin + white) @ LUMA), 222)
    flesh = (0.6 * look.lips + 0.25 * look.skin) * np.array([1.08, 0.8, 0.9])
    return look.in_gamut(brightness * tint / (tint @ LUMA)), look.in_gamut(flesh)


def _side_light(look: Look, across: np.ndarray) -> np.ndarray:
    """Teeth are darker on the side where the cheek is."""
    left, right = (np.median(look.around(cheek, 0.1) @ LUMA) + 10 for cheek in (205, 425))
    slope = np.clip(np.log(right / left), -0.8, 0.8) / 0.7
    return np.exp(slope * across - 0.12 * abs(slope)).clip(0, 1)
