"""The layers of the neck and shoulders: their front, and their back."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter1d

from talking.avatar.init.anatomy import Anatomy, or_else
from talking.avatar.init.layer import Layer, PartConfig
from talking.avatar.init.surface import CYLINDER, cover, inflate, sample
from talking.face import landmarks as marks
from talking.face.curves import smoothstep


@dataclass(frozen=True)
class BodyConfig(PartConfig):
    under_head: float = 0.15  # how far the body reaches behind the head
    head_margin: float = 0.02
    fringe: float = 0.015  # inside the outline, with the background's colour
    behind_head: float = 0.1  # its middle behind the head's, and its front behind the head's front
    lean: float = 0.25  # backwards, below the chin
    depth_blur: float = 0.04
    downward: float = 1.5  # how much height counts in a distance from the chin
    spacings: tuple[float, ...] = 5, 2.2, 3.6, 9  # deep behind the head, and then by distance from the chin
    zones: tuple[float, ...] = 0.3, 1.0, 1.8  # that depth, and those distances
    back_spacings: tuple[float, float] = 4.5, 12  # within, and beyond,
    back_zone: float = 1.3  # this distance from the chin
    back_overlap: float = 0.07  # with the front
    back_colours: float = 0.15  # the band inside the outline that gives them
    throat: tuple[float, ...] = 0.55, -0.35, 0.3  # from the chin: half its width, its top and its bottom
    head_ramp: tuple[float, float] = 0.65, -0.5  # below the chin: how much the neck turns with the head
    hair_from_face: float = 0.06  # less beside the jaw is no long hair
    hair_ramp: tuple[float, float] = 1.1, 0.15  # below where it leaves the head: from the body's shape to the head's
    hair_narrowing: float = 2.5  # how much distance to the side counts in that
    fine_hair: float = 0.2  # the share from which it is as finely drawn as the head's
    head_slope: float = 0.45  # how much distance to the side counts in that


BODY = BodyConfig()


def _hanging_hair(person: Anatomy) -> np.ndarray:
    """[h, w]: 1 where hair leaves the head beside the face, falling to 0 where it would lie on the shoulders."""
    beside = person.skull & ~person.grow(person.oval, BODY.hair_from_face)
    roots = beside & person.grow(
        person.grow(person.person & ~person.head, -BODY.hair_from_face), 2 * BODY.hair_from_face
    )
    if not roots.any():
        return np.zeros(person.shape)
    squashed = distance_transform_edt(~roots, sampling=(1, BODY.hair_narrowing)) / person.unit
    return person.blur(smoothstep(squashed, *BODY.hair_ramp), BODY.depth_blur)


def _continued(person: Anatomy, depth: np.ndarray) -> np.ndarray:
    """One of the head's depths [h, w], carried on straight down, as far out as the person is wide there."""
    seam = round(person.face[marks.JAW_LINE[2], 1] / 2 + person.face[marks.JAW_LINE[-3], 1] / 2)
    ends = [[np.flatnonzero(row)[end] for end in (0, -1)] if row.any() else [0, 1] for row in person.person]
    edges = gaussian_filter1d(np.array(ends, float), BODY.depth_blur * person.unit, axis=0)
    middle, continued = person.face[marks.CHIN, 0], depth.copy()
    for row in range(seam + 1, len(depth)):
        columns = np.interp(
            person.x[0], [edges[row, 0], middle, edges[row, 1]], [edges[seam, 0], middle, edges[seam, 1]]
        )
        continued[row] = np.interp(columns, person.x[0], depth[seam])
    return continued


def body(person: Anatomy) -> list[Layer]:
    jaw, chin, unit = person.face[marks.JAW_LINE], person.face[marks.CHIN], person.unit
    neck = (person.x > jaw[4, 0]) & (person.x < jaw[-5, 0]) & (person.y > jaw[0, 1]) & person.skull
    visible = person.person & ~person.head
    mask = visible | neck | (person.grow(visible, BODY.under_head) & person.grow(person.skull, -BODY.head_margin))
    height = unit * np.tanh(np.sqrt(inflate(mask, CYLINDER)) / unit)
    middle = person.middle + BODY.behind_head * unit + BODY.lean * (person.y - chin[1]).clip(0)
    clear = person.blur(np.where(person.head, person.front + BODY.behind_head * unit, middle - height), BODY.depth_blur)
    away, (deep, near, far) = np.hypot(person.x - chin[0], BODY.downward * (person.y - chin[1])) / unit, BODY.zones
    spacing = np.select([person.grow(person.head, -deep), away < near, away < far], BODY.spacings[:3], BODY.spacings[3])
    hair = _hanging_hair(person)
    front = np.maximum(middle - height, clear)
    front += hair * (_continued(person, person.front) + BODY.head_margin * unit * person.head - front)
    front = cover(
        front, mask, person.spacing * np.where(hair > BODY.fine_hair, np.minimum(spacing, BODY.spacings[1]), spacing)
    )
    behind = middle + height - BODY.back_overlap * unit
    back = cover(
        behind + hair * (_continued(person, person.back) - behind),
        mask & ((away < BODY.back_zone) | person.grow(mask, -person.config.rim)),
        person.spacing * np.where(away < BODY.back_zone, *BODY.back_spacings),
    )
    covered = person.oval | person.ears | (person.head & (hair < BODY.fine_hair))  # hair goes on behind the head's
    known = or_else(person.grow(person.person, -BODY.fringe) & ~person.grow(covered, BODY.head_margin), person.head)
    behind_face = person.blur(person.grow(person.oval, BODY.head_margin).astype("f4"), person.config.blur)
    layers, outer, (half_width, top, bottom) = [], known & ~person.grow(person.person, -BODY.back_colours), BODY.throat
    for name, patch, source in (("body", front, known), ("back", back, outer)):
        colours, (x, y) = person.texture(source, patch), ((patch.points[:, :2] - chin[:2]) / unit).T
        colours += sample(behind_face, patch.points)[:, None] * (person.neck_colour - colours)
        throat = (np.abs(x) < half_width) & (y > top) & (y < bottom) & (name == "body")
        head_weights = smoothstep(y + BODY.head_slope * np.abs(x), *BODY.head_ramp)
        head_weights += sample(hair, patch.points) * (1 - head_weights)
        layers.append(Layer.rigid(name, patch, colours, {}, False)._replace(head_weights=head_weights, dynamic=throat))
    return layers
