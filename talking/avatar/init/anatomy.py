"""The layers of a new avatar, laid on one picture: skin and hair, eyeballs, lids, teeth, throat, neck and shoulders."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from talking.avatar.init.surface import Patch, cover, inflate, sample
from talking.face import landmarks as marks
from talking.face.curves import smoothstep
from talking.face.matte import extend, grow, polygon


class Layer(NamedTuple):
    name: str
    patch: Patch
    colours: np.ndarray  # [n, 3]
    follows: np.ndarray  # [n, 3] which of the 478 points, and
    weights: np.ndarray  # [n, 3] how much
    head_weights: np.ndarray  # [n]
    changes: np.ndarray  # bool [n]: whether speech and expression can change its look


class Anatomy:
    def __init__(self, picture: np.ndarray, face: np.ndarray, detail: float) -> None:
        """`picture` is premultiplied uint8 [h, w, 4] with `face` [478, 3] in it; `detail` the finest spacing."""
        self.face, self.detail, self.shape = face, detail, picture.shape[:2]
        self.unit = float(np.linalg.norm(face[marks.EYE_CORNERS[1]] - face[marks.EYE_CORNERS[0]]))
        self.y, self.x = np.indices(self.shape) + 0.5
        self.oval = self._inside(marks.OVAL)
        self.person = (cv2.GaussianBlur(picture[..., 3], (0, 0), 0.02 * self.unit) > 140) | grow(
            self.oval, -0.05 * self.unit
        )
        self.person = self._near(self._near(self.person, -0.05), 0.05) & self.person  # wisps would become lumps
        self.colour = picture[..., :3] / np.maximum(picture[..., 3:], 1).astype(np.float32)
        self.colour = extend(self.colour, picture[..., 3] > 200)
        self.mouth, self.eyes = self._inside(marks.MOUTH), self._inside(marks.EYES[0]) | self._inside(marks.EYES[1])
        jaw = face[marks.JAW_LINE[2:-2]]  # beside it the head ends at the ear lobes, through any long hair
        self.head = self.person & (self.oval | (self.y < np.interp(self.x, jaw[[0, -1], 0], jaw[[0, -1], 1])))
        temples = (
            self.head & ~self._near(self.oval, 0.03) & (self.y < face[marks.EYE_CORNERS, 1].min() - 0.15 * self.unit)
        )
        self.crown = self._first_of(
            temples & self._near(self.person, -0.04) & ~self._near(self.person, -0.2), self.head
        )
        self.hair, self.skin = (np.median(self.colour[part], 0) for part in (self.crown, self.oval))
        under_jaw = (
            self._near(self.oval, 0.15)
            & ~self.head
            & self.person
            & (np.abs(self.x - face[marks.CHIN, 0]) < 0.4 * self.unit)
        )
        self.neck = np.median(self.colour[self._first_of(under_jaw, self.oval)], 0)
        self.ears = self._find_ears()
        self.skull, self.head = self.head & ~self.ears, self.head | self.ears
        # Long hair carries on below the head, so the head's shape must not close above it.
        hanging = (
            self.person
            & ~self.head
            & ((self.x < jaw[1, 0]) | (self.x > jaw[-2, 0]))
            & (self.y < face[marks.CHIN, 1] - 0.15 * self.unit)
        )
        self.mass = self.skull | hanging
        self.below = self._first_of(self._near(self.person, -0.015) & ~self._near(self.head, 0.02), self.head)
        self.middle = face[marks.EARS, 2].mean() + 0.05 * self.unit
        relief = LinearNDInterpolator(face[:468, :2], face[:468, 2])(self.x, self.y)
        relief[~grow(self.oval & self.person, -0.06 * self.unit)] = np.nan
        self.height = np.sqrt(inflate(self.mass, 4, (self.middle - relief).clip(0)))
        self.front = self.middle - self.height

    def layers(self) -> list[Layer]:
        shell = [self._skin(), self._back(), *self._body()]
        return [*shell, *map(self._lining, shell), self._ear_flaps(), *self._eyes(), *self._mouth()]

    def _lining(self, layer: Layer) -> Layer:
        """A coarse second skin under the sides, where the front and back meet and training may open cracks."""
        points, normals, spacing = layer.patch
        gap = 4.5 * self.detail
        steep = np.flatnonzero((np.abs(normals[:, 2]) < 0.4) & (sample(self._near(self.oval, -0.1), points) < 0.5))
        kept = steep[np.unique(np.floor(points[steep] / gap), axis=0, return_index=True)[1]]
        inwards = normals[kept] * (1 if layer.name == "back" else -1)
        patch = Patch(points[kept] + 0.06 * self.unit * inwards, normals[kept], 1.3 * np.maximum(spacing[kept], gap))
        return Layer._make(["lining", patch, *(part[kept] for part in layer[2:-1]), np.zeros(len(kept), bool)])

    @staticmethod
    def _first_of(wanted: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        return wanted if wanted.any() else otherwise

    def _skin_like(self, colours: np.ndarray) -> np.ndarray:
        """[..., 3] to [...], from 0 for the hair's colour to 1 for the skin's."""
        to_skin, to_hair = (np.linalg.norm(colours - known, axis=-1) + 0.01 for known in (self.skin, self.hair))
        return smoothstep(to_hair / (to_skin + to_hair), 0.2, 0.46)

    def _find_ears(self) -> np.ndarray:
        """What is beside the face, between the brows and the mouth, and more like skin than hair."""
        level = (self.y > self.face[marks.EYE_CORNERS, 1].min() - 0.12 * self.unit) & (
            self.y < self.face[marks.MOUTH_CORNERS, 1].max()
        )
        colour = cv2.GaussianBlur(self.colour, (0, 0), 0.012 * self.unit)
        beside = self.person & level & ~self._near(self.oval, 0.015)
        cores = self._near(beside & (self._skin_like(colour) > 0.6), -0.025) & self._near(self.oval, 0.2)
        return beside & self._near(cores, 0.07)

    def _ear_flaps(self) -> Layer:
        """Each ear stands off the skull, leaning back."""
        outwards = cv2.GaussianBlur(
            cv2.distanceTransform((~self.oval).view(np.uint8), cv2.DIST_L2, 5), (0, 0), 0.03 * self.unit
        )
        flaps = self._near(self.ears, 0.02) & self._near(self.head, -0.004)
        patch = cover(self.middle - 0.2 * self.unit + 1.1 * outwards, flaps, 1.4 * self.detail)
        return self._layer("ear", patch, self._paint(self._near(self.head, -0.01), patch), {}, False)

    def _strands(self, patch: Patch) -> np.ndarray:
        """Streaks [n, 1] around 1, falling from the crown and as strong as those in the hair that the picture shows."""
        grey = self.colour.mean(-1)
        contrast = np.median(np.abs(grey / (cv2.GaussianBlur(grey, (0, 0), 0.05 * self.unit) + 0.02) - 1)[self.crown])
        x, y, z = ((patch.points - [*self.face[marks.FOREHEAD, :2], self.middle]) / self.unit).T
        noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(300, 300)), (0, 0), 0.8, sigmaY=5)
        around, down = np.arctan2(x, z - 0.45 * y - 0.3), np.arctan2(np.hypot(x, z), 0.5 - y)
        return np.exp(1.3 * min(contrast, 0.2) * sample(noise / noise.std(), np.c_[150 + 42 * around, 55 * down]))[
            :, None
        ]

    def _inside(self, outline: list[int]) -> np.ndarray:
        return polygon(self.face[outline], self.shape)

    def _near(self, mask: np.ndarray, units: float) -> np.ndarray:
        return grow(mask, units * self.unit)

    def _paint(self, known: np.ndarray, patch: Patch) -> np.ndarray:
        """The picture's colours where `known`, continued elsewhere, and blurred where the surface is seen edge on."""
        sharp = extend(self.colour, known)
        soft = cv2.GaussianBlur(extend(self.colour, known & self._near(self.person, -0.06)), (0, 0), 0.03 * self.unit)
        facing = smoothstep(np.abs(patch.normals[:, 2:]), 0.15, 0.45)
        return facing * sample(sharp, patch.points) + (1 - facing) * sample(soft, patch.points)

    def _layer(self, name: str, patch: Patch, colours: np.ndarray, follows: dict[int, float], changes: bool) -> Layer:
        count = len(patch.points)
        pairs = np.tile([*follows.items(), (0, 0), (0, 0), (0, 0)][:3], (count, 1, 1))
        return Layer(
            name,
            patch,
            colours,
            pairs[..., 0].astype(int),
            pairs[..., 1] * 1.0,
            np.ones(count),
            np.full(count, changes),
        )

    def _on_mesh(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corners and weights [n, 3] of the face's triangle under each point. Motion fades out beyond the face."""
        mesh = self.face[:468, :2]
        corners = np.r_[mesh, mesh.mean(0) + 1.25 * (mesh[marks.OVAL] - mesh.mean(0))]
        triangles = Delaunay(corners)
        found = triangles.find_simplex(points[:, :2])
        transform = triangles.transform[found]
        two = np.einsum("nij,nj->ni", transform[:, :2], points[:, :2] - transform[:, 2])
        follows = triangles.simplices[found]
        moving = (follows < len(mesh)) & (found[:, None] >= 0)
        return np.where(moving, follows, 0), np.where(moving, np.c_[two, 1 - two.sum(1)], 0)

    def _skin(self) -> Layer:
        openings = self.mouth | self.eyes
        features = self._near(self.eyes, 0.07) | self._near(self._inside(marks.LIPS), 0.03)
        spacing = self.detail * np.where(features, 1, np.where(self._near(self.oval, -0.04), 1.6, 2.2))
        patch = cover(self.front, self.skull & ~grow(openings, 0.4 * self.detail), spacing)
        changes = sample(self.oval, patch.points) > 0.5
        colours = self._paint(self._near(self.skull, -0.01) & ~openings, patch)
        unseen = 1 - smoothstep(np.abs(patch.normals[:, 2:]), 0.2, 0.5)
        colours += unseen * (self._imagined(colours, patch) - colours)
        follows, weights = self._on_mesh(patch.points)
        return Layer("skin", patch, colours, follows, weights, np.ones(len(changes)), changes)

    def _imagined(self, colours: np.ndarray, patch: Patch) -> np.ndarray:
        """The head's unseen sides: hair above and behind the ears, and below them a shading into the neck."""
        y, z = ((patch.points[:, 1:] - [self.face[marks.EYE_CORNERS, 1].mean(), self.middle]) / self.unit).T[..., None]
        skin = colours + smoothstep(y + 1.2 * z, 0.1, 0.8) * self._skin_like(colours)[:, None] * (self.neck - colours)
        hair = (colours + smoothstep(z, -0.6, 0.3) * (self.hair - colours)) * self._strands(patch)
        return hair + smoothstep(y - np.interp(z, [-0.3, -0.1, 0.1, 0.6], [-0.05, 0.05, 0.25, 0.7]), -0.1, 0.1) * (
            skin - hair
        )

    def _back(self) -> Layer:
        round_height = 0.85 * np.sqrt(inflate(self.mass, 4))
        patch = cover(
            self.middle + round_height - 0.07 * self.unit,
            self.skull,
            self.detail * np.where(round_height < 0.55 * self.unit, 2.8, 8),
        )
        rim = self._near(self.skull, -0.05) & ~self._near(self.skull, -0.12)
        colours = sample(cv2.GaussianBlur(extend(self.colour, rim), (0, 0), 0.03 * self.unit), patch.points)
        behind = smoothstep(patch.points[:, 2:] - self.middle, 0.1 * self.unit, 0.45 * self.unit)
        layer = self._layer("back", patch, self._imagined(colours, patch), {}, False)
        follows, weights = self._on_mesh(patch.points)
        return layer._replace(follows=follows, weights=weights * (1 - behind))

    def _eyes(self) -> list[Layer]:
        layers = []
        for outline, upper, lower, iris in zip(
            marks.EYES, marks.UPPER_LIDS, marks.LOWER_LIDS, marks.IRISES, strict=True
        ):
            eye, centre = self._inside(outline), self.face[iris[0], :2]
            socket = self._near(eye, 0.045)
            depth = cv2.GaussianBlur(self.front, (0, 0), 0.02 * self.unit)
            ball = cover(depth + 0.05 * self.unit, socket, self.detail * 0.9)
            radius = np.linalg.norm(self.face[iris[1:], :2] - centre, axis=1).mean()
            disc = np.hypot(self.x - centre[0], self.y - centre[1]) < radius
            in_iris = sample(disc, ball.points)[:, None]
            colours = in_iris * self._paint(eye & disc, ball) + (1 - in_iris) * self._paint(eye & ~disc, ball)
            layer = self._layer("eyeball", ball, colours, {iris[0]: 1}, True)
            layer.weights[:, 0] = 1 - smoothstep(np.abs(ball.points[:, 0] - centre[0]), 1.3 * radius, 2.8 * radius)
            layers.append(layer)

            # A lid that unfolds between the crease and the lashes, since footage may hold no blink to learn from.
            along, down = (grid.ravel() for grid in np.meshgrid(np.linspace(0.3, 7.7, 30), np.linspace(0, 1, 12)))
            column, share = along.astype(int), along % 1
            follows = np.c_[np.take(upper, column), np.take(upper, column + 1), np.zeros_like(column)]
            weights = np.c_[1 - share, share, 0 * share]
            flat = (self.face[follows, :2] * weights[..., None]).sum(1) - np.outer(0.04 - 0.036 * down, [0, self.unit])
            points = np.c_[flat, sample(depth, flat) - 0.03 * self.unit]
            lid = Patch(points, np.tile([0.0, 0, -1], (len(flat), 1)), np.full(len(flat), 0.013 * self.unit))
            below = self.face[np.take(lower, column), :2] + [0, 0.05 * self.unit]
            skin = sample(cv2.GaussianBlur(self.colour, (0, 0), 0.02 * self.unit), below)
            shade = 0.72 + 0.26 * np.sin(np.pi * down * 0.85) * np.sin(np.pi * along / 8) ** 0.5
            shade *= 1 - 0.72 * smoothstep(down, 0.75, 0.95)  # the lashes
            layers.append(
                self._layer("lid", lid, skin * shade[:, None], {}, True)._replace(
                    follows=follows, weights=weights * down[:, None]
                )
            )
        return layers

    def _mouth(self) -> list[Layer]:
        left, right = self.face[marks.MOUTH_CORNERS]
        top, bottom = (self.face[line[5]] for line in (marks.UPPER_LIP_INNER, marks.LOWER_LIP_INNER))
        across = (self.x - (left[0] + right[0]) / 2) / self.unit
        level = self.y - (self.x - top[0]) * (right[1] - left[1]) / (right[0] - left[0])
        below_top, below_bottom = (level - top[1]) / self.unit, (level - bottom[1]) / self.unit
        gap = max((bottom[1] - top[1]) / self.unit, 0.02)
        lips = cv2.GaussianBlur(self.front, (0, 0), 0.04 * self.unit)
        wide = np.abs(across) < (right[0] - left[0]) / 2 / self.unit + 0.03
        seen = self._first_of(self.mouth, self._inside(marks.LIPS))
        throat = np.median(self.colour[self._inside(marks.LIPS)], 0) * [0.35, 0.22, 0.22]
        jaw = {marks.CHIN_PAD[-1]: 0.8, marks.LOWER_LIP_OUTER[5]: 0.3}
        layers = []
        for name, region, behind, spacing, follows in (
            ("teeth", (below_top > -0.06) & (below_top < min(0.4 * gap, 0.06)), 0.08, 0.9, {}),
            ("teeth", (below_bottom > -min(0.35 * gap, 0.05)) & (below_bottom < 0.07), 0.12, 0.9, jaw),
            ("throat", (below_top > -0.06) & (below_bottom < 0.1), 0.2, 1.8, {marks.CHIN_PAD[-1]: 0.6}),
        ):
            patch = cover(lips + behind * self.unit, region & wide, spacing * self.detail)
            colours = self._paint(self._first_of(seen & region, seen), patch)
            if name == "throat":
                colours = (colours + throat) / 2
            layers.append(self._layer(name, patch, colours, follows, True))
        return layers

    def _body(self) -> list[Layer]:
        jaw, chin = self.face[marks.JAW_LINE], self.face[marks.CHIN]
        neck = (self.x > jaw[4, 0]) & (self.x < jaw[-5, 0]) & (self.y > jaw[0, 1]) & self.skull
        visible = self.person & ~self.head
        mask = visible | neck | (self._near(visible, 0.15) & self._near(self.skull, -0.02))
        height = np.sqrt(inflate(mask, 2))
        height = self.unit * np.tanh(height / self.unit)
        middle = self.middle + 0.1 * self.unit + 0.25 * (self.y - chin[1]).clip(0)
        clear_of_head = cv2.GaussianBlur(
            np.where(self.head, self.front + 0.1 * self.unit, middle - height), (0, 0), 0.04 * self.unit
        )
        front = np.maximum(middle - height, clear_of_head)
        away = np.hypot(self.x - chin[0], 1.5 * (self.y - chin[1])) / self.unit
        spacing = self.detail * np.select([self._near(self.head, -0.3), away < 1.0, away < 1.8], [5, 2.2, 3.6], 9)
        layers = []
        for name, patch in (
            ("body", cover(front, mask, spacing)),
            (
                "back",
                cover(
                    middle + height - 0.07 * self.unit,
                    mask & ((away < 1.3) | self._near(mask, -0.06)),
                    self.detail * np.where(away < 1.3, 4.5, 12),
                ),
            ),
        ):
            colours = self._paint(self.below if name == "body" else self.below & ~self._near(self.person, -0.15), patch)
            x, y = ((patch.points[:, :2] - chin[:2]) / self.unit).T
            hidden = sample(
                cv2.GaussianBlur(self._near(self.oval, 0.02).astype("f4"), (0, 0), 0.03 * self.unit), patch.points
            )
            colours += hidden[:, None] * (self.neck - colours)
            throat = (np.abs(x) < 0.55) & (y > -0.35) & (y < 0.3) & (name == "body")
            layer = self._layer(name, patch, colours, {}, False)
            layers.append(layer._replace(head_weights=1 - smoothstep(y + 0.45 * np.abs(x), -0.5, 0.65), changes=throat))
        return layers
