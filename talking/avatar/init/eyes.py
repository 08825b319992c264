"""The layers of an eye: a ball, and a lid that unfolds over it, since footage may hold no blink to learn from."""

from dataclasses import dataclass

import numpy as np

from talking.avatar.init.anatomy import Anatomy
from talking.avatar.init.layer import Layer, PartConfig
from talking.avatar.init.surface import Patch, cover, sample
from talking.face import landmarks as marks
from talking.face.curves import smoothstep
from talking.face.lids import lid_colour


@dataclass(frozen=True)
class EyeConfig(PartConfig):
    blur: float = 0.02  # of the skin's depth and colour
    socket: float = 0.045  # how far the ball reaches under the lids
    ball_depth: float = 0.05
    ball_spacing: float = 0.9
    gaze_ramp: tuple[float, float] = 2.8, 1.3  # in the iris's radii from its centre: how much the ball turns
    lid_grid: tuple[int, int] = 30, 12  # along the lid, and from its crease to its lashes
    lid_ends: tuple[float, float] = 0.3, 7.7  # along its nine landmarks
    crease: float = 0.04  # above the open eye, and
    lid_height: float = 0.036  # from there down to the lashes
    lid_lift: float = 0.03  # before the skin
    lid_size: float = 0.013  # of its Gaussians
    lid_light: tuple[float, float, float] = 0.72, 0.26, 0.85  # at the crease, the bulge's gain, and its arc over pi
    lash_ramp: tuple[float, float] = 0.75, 0.95  # of the way down
    lash_darkness: float = 0.72


EYE = EyeConfig()


def eyeball(person: Anatomy, side: int) -> Layer:
    eye, iris = person.inside(marks.EYES[side]), marks.IRISES[side]
    depth, centre = person.blur(person.front, EYE.blur) + EYE.ball_depth * person.unit, person.face[iris[0], :2]
    ball = cover(depth, person.grow(eye, EYE.socket), person.spacing * EYE.ball_spacing)
    radius = np.linalg.norm(person.face[iris[1:], :2] - centre, axis=1).mean()
    disc = np.hypot(person.x - centre[0], person.y - centre[1]) < radius
    in_iris = sample(disc, ball.points)[:, None]
    colours = in_iris * person.texture(eye & disc, ball) + (1 - in_iris) * person.texture(eye & ~disc, ball)
    layer = Layer.rigid("eyeball", ball, colours, {iris[0]: 1}, True)
    layer.weights[:, 0] = smoothstep(np.abs(ball.points[:, 0] - centre[0]) / radius, *EYE.gaze_ramp)
    return layer


def lid(person: Anatomy, side: int) -> Layer:
    (columns, rows), lids = EYE.lid_grid, np.array([marks.UPPER_LIDS[side], marks.LOWER_LIDS[side]])
    along, down = map(np.ravel, np.meshgrid(np.linspace(*EYE.lid_ends, columns), np.linspace(0, 1, rows)))
    column, share = along.astype(int), along % 1
    joints, weights = (
        np.stack([lids[:, column], lids[:, column + 1], 0 * lids[:, column]], -1),
        np.c_[1 - share, share, 0 * share],
    )
    upper, lower = (person.face[joints, :2] * weights[..., None]).sum(-2)
    flat = upper - np.outer(EYE.crease - EYE.lid_height * down, [0, person.unit])
    points = np.c_[flat, sample(person.blur(person.front, EYE.blur), flat) - EYE.lid_lift * person.unit]
    patch = Patch(points, np.tile([0.0, 0, -1], (len(flat), 1)), np.full(len(flat), EYE.lid_size * person.unit))
    skin, (dim, bulge, arc) = person.blur(person.colour, EYE.blur), EYE.lid_light

    def band(edge: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.array([sample(skin, np.add(edge, [0, offset * person.unit])) for offset in offsets])

    light = dim + bulge * np.sin(np.pi * down * arc) * np.sin(np.pi * along / (lids.shape[1] - 1)) ** 0.5
    light *= 1 - EYE.lash_darkness * smoothstep(down, *EYE.lash_ramp)
    layer = Layer.rigid("lid", patch, lid_colour(band, upper, lower) * light[:, None], {}, True)
    return layer._replace(joints=joints[0], weights=weights * down[:, None])
