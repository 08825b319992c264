"""The layers inside the mouth: upper teeth on the skull, lower teeth on the jaw, and the throat."""

from dataclasses import dataclass

import numpy as np

from talking.avatar.init.anatomy import Anatomy, or_else
from talking.avatar.init.layer import Layer, PartConfig
from talking.avatar.init.surface import cover, sample
from talking.face import landmarks as marks
from talking.face import teeth


@dataclass(frozen=True)
class MouthConfig(PartConfig):
    """Triples are for the upper teeth, the lower teeth and the throat."""

    depths: tuple[float, ...] = 0.08, 0.12, 0.2  # behind the lips
    spacings: tuple[float, ...] = 0.9, 0.9, 1.8
    hidden: tuple[float, ...] = 0.06, 0.07, 0.1  # how far each reaches behind its lip
    joints: tuple[dict[int, float], ...] = (
        {},
        {marks.CHIN_PAD[-1]: 0.8, marks.LOWER_LIP_OUTER[5]: 0.3},
        {marks.CHIN_PAD[-1]: 0.6},
    )
    gap_shares: tuple[float, float] = 0.4, 0.35  # that each row fills, and
    longest: tuple[float, float] = 0.06, 0.05  # up to this length
    least_gap: float = 0.02
    past_corners: float = 0.03
    lips_blur: float = 0.04  # of their depth
    throat_tint: tuple[float, ...] = 0.35, 0.22, 0.22  # of the lips' colour
    lower_light: float = 0.66  # on drawn lower teeth


MOUTH = MouthConfig()


def mouth(person: Anatomy) -> list[Layer]:
    """The teeth are the picture's where it shows them, and else drawn."""
    (left, right), unit = person.face[marks.MOUTH_CORNERS], person.unit
    top, bottom = (person.face[line[5]] for line in (marks.UPPER_LIP_INNER, marks.LOWER_LIP_INNER))
    across = (person.x - (left[0] + right[0]) / 2) / unit
    level = person.y - (person.x - top[0]) * (right[1] - left[1]) / (right[0] - left[0])
    gap = max(person.lip_gap, MOUTH.least_gap)
    tips = np.minimum(np.multiply(MOUTH.gap_shares, gap), MOUTH.longest)
    up, down = (top[1] - level) / unit, (level - bottom[1]) / unit  # from each lip's edge, away from the gap
    upper, lower, throat = MOUTH.hidden
    regions = (up < upper) & (up > -tips[0]), (down < lower) & (down > -tips[1]), (up < upper) & (down < throat)
    wide = np.abs(across) < (right[0] - left[0]) / 2 / unit + MOUTH.past_corners
    patches = [
        cover(person.blur(person.front, MOUTH.lips_blur) + depth * unit, region & wide, spacing * person.spacing)
        for region, depth, spacing in zip(regions, MOUTH.depths, MOUTH.spacings, strict=True)
    ]
    shown, lips = or_else(person.mouth, person.lips), np.median(person.colour[person.lips], 0)
    dark = lips * MOUTH.throat_tint
    if teeth.are_shown(gap, person.colour[shown], person.skin_colour):
        colours = [person.texture(or_else(shown & r, shown), patch) for r, patch in zip(regions, patches, strict=True)]
        colours[-1] = (colours[-1] + dark) / 2
    else:
        white = np.quantile(person.colour[or_else(person.eyes, person.oval)], 0.9, 0)
        enamel, gums = (part / 255 for part in teeth.mouth_colours(255 * person.skin_colour, 255 * white, 255 * lips))
        rows, colours = [(teeth.UPPER_ROW, up + tips[0], 1), (teeth.LOWER_ROW, down + tips[1], MOUTH.lower_light)], []
        for (row, rise, lit), patch in zip(rows, patches, strict=False):
            alpha, light, gum = (sample(part, patch.points)[:, None] for part in teeth.draw_row(row, across, rise))
            colours.append(dark + lit * alpha * light * (enamel + gum * (gums - enamel) - dark))
        colours.append(np.tile(dark, (len(patches[-1].points), 1)))
    parts = zip(("teeth", "teeth", "throat"), patches, colours, MOUTH.joints, strict=True)
    return [Layer.rigid(*part, True) for part in parts]
