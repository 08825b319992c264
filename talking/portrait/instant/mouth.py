"""The inside of the mouth: upper teeth on the skull, lower teeth and tongue on the jaw, and the lips' shadow."""

import numpy as np

from talking.face import landmarks, teeth
from talking.face.articulation import JAW, OPENING, SPREAD, measure
from talking.face.curves import smoothstep
from talking.face.matte import extend
from talking.portrait.instant.appearance import Appearance
from talking.portrait.instant.lips import Lips
from talking.portrait.instant.opening import LOWER, UPPER, Gap
from talking.portrait.instant.photo import LUMA, Grid, Photo

_CROWN_HEIGHT = 0.125  # a gap up to this high shows only the upper teeth
_USUAL_WIDTH, _BITE_BELOW_LIP = 0.58, 0.031  # the mouth that the rows were drawn for, and where they meet in it
_JAW_SHARE, _LOWER_ROW_LIGHT = 0.52, 0.66  # of the lips' gap, and of the upper row's light
_UPPER_SHADOW, _LOWER_SHADOW = 0.62, 0.3  # the light that each lip takes from what is just behind it
_PURSED_SHADE = 0.88  # lips that push forward leave the teeth in the dark


class Mouth:
    def __init__(self, photo: Photo, appearance: Appearance, lips: Lips) -> None:
        self._appearance, self._lips, self._lengths = appearance, lips, measure(photo.face)
        upper, lower = lips.knots[:, UPPER], lips.knots[:, LOWER]
        low, high = np.array([lips.columns[0], upper.min() - 0.25]), np.array([lips.columns[-1], lower.max() + 0.3])
        self._grid = grid = Grid(low, high, max(256, photo.unit))
        colours = teeth.mouth_colours(appearance.skin, appearance.eye_white, appearance.lips)
        self._enamel, gums = map(appearance.in_gamut, colours)
        self._throat = appearance.in_gamut(0.55 * appearance.black + 0.18 * gums)

        # The row's own coordinate across, for each column of a head that may be turned.
        row = np.linspace(-0.36, 0.36, 73)
        seen = np.maximum.accumulate(photo.facing[0, 0] * row + photo.facing[0, 2] * (teeth.arch_depth(row) + 0.04))
        across = np.interp(grid.u - lips.centre, seen, row) / np.clip(self._lengths[SPREAD] / _USUAL_WIDTH, 0.92, 1.05)
        middle = np.interp(lips.centre, lips.columns, 0.73 * upper + 0.27 * lower)
        bite = middle + _BITE_BELOW_LIP + (photo.facing[1, 2] - 0.1) * teeth.arch_depth(across.clip(-0.3, 0.3))
        lighting = _lighting(appearance, across)
        self._upper = self._row(teeth.UPPER_ROW, across, bite - grid.v, gums, lighting)
        self._photo_teeth = self._read_teeth(photo)
        bite += _JAW_SHARE * max(self._lengths[OPENING], 0)  # as far as the jaw hangs in the photo
        lower_row = self._row(teeth.LOWER_ROW, across, grid.v - bite + 0.008, gums, _LOWER_ROW_LIGHT * lighting)
        self._lower = _over(lower_row, self._tongue(across, grid.v - bite, gums))
        self._upper, self._lower = (grid.blur(layer, appearance.softness) for layer in (self._upper, self._lower))

    def _row(
        self, row: teeth.Row, across: np.ndarray, rise: np.ndarray, gums: np.ndarray, lit: np.ndarray
    ) -> np.ndarray:
        """Premultiplied [h, w, 4], as every layer is."""
        alpha, light, gum = (part[..., None] for part in teeth.draw_row(row, across, rise))
        colour = self._enamel + gum * (gums - self._enamel)
        # Light that reaches the back of the mouth has come off its red walls.
        shade = light * lit[..., None]
        bounce = 0.8 * shade * (1 - shade).clip(0) * (gums - gums @ LUMA)
        colour = self._throat + shade * (colour - self._throat) + bounce
        return (alpha * np.dstack([colour, np.ones_like(alpha)])).astype(np.float32)

    def _tongue(self, across: np.ndarray, below_bite: np.ndarray, gums: np.ndarray) -> np.ndarray:
        depth = below_bite + 0.06 - 1.3 * across**2 - 0.008 * np.exp(-np.square(across / 0.03))
        alpha = (smoothstep(depth, -0.015, 0.055) * smoothstep(abs(across), 0.27, 0.12))[..., None]
        return (alpha * np.append(0.72 * gums, 1)).astype(np.float32)

    def _read_teeth(self, photo: Photo) -> tuple[np.ndarray, np.ndarray] | None:
        """What the photo shows between its lips, as a layer for the skull and one for the jaw, if it shows teeth."""
        grid, soft, lips = self._grid, self._appearance.softness, self._lips
        upper, lower = lips.at(grid.u, lips.knots[:, UPPER]), lips.at(grid.u, lips.knots[:, LOWER])
        inside = (grid.v > upper + 1.2 * soft) & (grid.v < lower - 1.5 * soft)
        if self._lengths[OPENING] < teeth.SLIVER or not inside.any():
            return None
        picture, height = photo.view(grid), lower - upper
        # Teeth have the green that lips and shadow lack. This is its mean down the middle of the gap.
        shares, middle = np.linspace(0, 1.1, 45)[:, None], abs(lips.across) < 0.4
        places = lips.knots[middle, UPPER] + shares * (lips.knots[middle, LOWER] - lips.knots[middle, UPPER])
        green = grid.read(picture[..., 1], np.broadcast_to(lips.columns[middle], places.shape), places).mean(1)
        brightest = green[shares[:, 0] * height.max() < min(_CROWN_HEIGHT, 0.85 * height.max())].argmax()
        enamel = green[brightest]
        if enamel < teeth.LEAST_GREEN * self._appearance.skin[1]:
            return None
        past_tips = np.append(green[brightest:-1] < 0.7 * enamel, True)
        split = upper + height * min(shares[brightest + past_tips.argmax(), 0] + 0.05, 1)
        colour = np.dstack([extend(picture, inside), np.ones_like(grid.u)])
        tooth = grid.blur(smoothstep(colour[..., 1], 0.45 * enamel, 0.85 * enamel), soft)
        below = grid.v - split
        on_skull = smoothstep(below, 0.8 * soft, -3 * soft) * np.maximum(tooth, smoothstep(-below, 0.015, 0.04))
        on_jaw = smoothstep(below, 0, 0.02) * smoothstep(grid.v - lower, 0.04, 0)
        on_jaw *= smoothstep(lower - split, 0.03, 0.07)
        return (colour * on_skull[..., None]).astype(np.float32), (colour * on_jaw[..., None]).astype(np.float32)

    def paint(self, gap: Gap, u: np.ndarray, v: np.ndarray, lengths: np.ndarray, pursed: float) -> np.ndarray:
        """The colours [h, w, 3] in a gap whose pixels lie at `u`, `v` [h, w] on the skull."""
        change, lips = lengths - self._lengths, self._lips
        on_jaw = v - np.float32(0.5 * change[JAW] + 0.25 * change[OPENING])
        lower = self._grid.read(self._lower, u, on_jaw)
        if self._photo_teeth:
            lower = _over(self._grid.read(self._photo_teeth[1], u, on_jaw), lower)
            # The photo holds nothing above its upper lip or past its corners, so there its teeth keep to the lips.
            across = u + (gap.u - u) * lips.at(gap.u, smoothstep(abs(lips.across), 0.4, 1))
            hanging = lips.at(across, lips.knots[:, UPPER]) + gap.v - gap.upper
            upper = self._grid.read(self._photo_teeth[0], across, np.maximum(v, hanging))
        else:
            upper = self._grid.read(self._upper, u, v)
        layers = _over(upper, lower)
        colour = layers[..., :3] + (1 - layers[..., 3:]) * self._throat

        height, below_lip = gap.lower - gap.upper, (gap.v - gap.upper).clip(0)
        light = (1 - _UPPER_SHADOW * np.exp(-below_lip / 0.014)) * (0.12 + 0.88 * smoothstep(height, 0.008, 0.06))
        light *= 1 - _LOWER_SHADOW * np.exp(-(gap.lower - gap.v).clip(0) / 0.008)
        light *= 0.5 + 0.5 * smoothstep(height / height.max(), 0.35, 0.9)  # the corners are deepest in shadow
        grain = self._appearance.grain_at(u, v)
        if self._photo_teeth:  # the photo's teeth have their grain already, and the shadow of lips that far apart
            shadowed = float(smoothstep(-change[OPENING] / self._lengths[OPENING], 0, 0.6))
            light += upper[..., 3] * (1 - light) * (1 - shadowed * smoothstep(height, 0.09, 0.035))
            grain += upper[..., 3] * (1 - grain)
        light *= 1 - _PURSED_SHADE * pursed**2
        return (self._throat + light[..., None] * (colour - self._throat)) * grain[..., None]


def _over(front: np.ndarray, behind: np.ndarray) -> np.ndarray:
    return front + (1 - front[..., 3:]) * behind


def _lighting(appearance: Appearance, across: np.ndarray) -> np.ndarray:
    """Teeth are darker on the side where the cheek is."""
    left, right = (np.median(appearance.around(cheek, 0.1) @ LUMA) + 10 for cheek in landmarks.LOWER_CHEEKS)
    slope = np.clip(np.log(right / left), -0.8, 0.8) / 0.7
    return np.exp(slope * across - 0.06 * abs(slope)).clip(0, 1)
