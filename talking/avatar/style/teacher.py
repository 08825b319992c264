"""The teacher: a picture of the avatar, repainted in a style. The Gaussians are then fitted to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from talking.avatar.style.patches import synthesise
from talking.face import landmarks
from talking.face.matte import extend, grow, polygon
from talking.face.pose import to_face_space
from talking.face.tracker import Region, find_faces
from talking.media.images import warp

_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_LEVELS = np.linspace(0.01, 0.99, 33)
_BRUSH = 1.4  # strokes are enlarged by this, or the finest would fall between the Gaussians
_FACE_UNIT = 140  # about how many pixels apart an avatar's eye corners are at 512 px


@dataclass(frozen=True)
class Exemplar:
    """A style picture, at the scale of an avatar's face."""

    colours: np.ndarray  # float32 [h, w, 3]
    face: np.ndarray | None  # [478, 3] in its pixels

    @classmethod
    def of(cls, picture: np.ndarray) -> "Exemplar":
        faces = find_faces(picture)
        height, width = picture.shape[:2]
        # The strokes of a tiny face would be enlarged to a blur, so the whole picture serves instead.
        if faces and (pose := to_face_space(faces[0])[1]).scale > min(height, width) / 12:
            side = min(3.8 * float(pose.scale), height, width)
            x, y = np.clip(faces[0][landmarks.NOSE_TIP, :2], side / 2, [width - side / 2, height - side / 2])
            size = round(side * _FACE_UNIT / float(pose.scale))
            face = (faces[0] - [x - side / 2, y - side / 2, 0]) * size / side
            return cls(warp(picture, Region(x, y, side).to_image(size), (size, size)).astype("f4") / 255, face)
        zoom = 640 / np.sqrt(height * width)
        shape = np.clip(np.round(np.array([width, height]) * zoom), 128, 2048).astype(int).tolist()
        resized = cv2.resize(picture, shape, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        return cls(resized.astype("f4") / 255, None)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _regions(face: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Skin, and the eyes and lips."""
    features = np.any([polygon(face[part], shape) for part in (landmarks.LIPS, *landmarks.EYES)], 0)
    return polygon(face[landmarks.OVAL], shape), grow(features, 4)


def _matched(values: np.ndarray, inside: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`values` [h, w], remapped so that those `inside` are distributed as `like` is."""
    low = np.quantile(values[inside], _LEVELS) + 1e-5 * _LEVELS
    return np.interp(values, low, np.quantile(like, _LEVELS)).astype(np.float32)


def repaint(picture: np.ndarray, alpha: np.ndarray, face: np.ndarray, style: Exemplar) -> np.ndarray:
    """`picture` [h, w, 3], where `alpha` [h, w] shows a person with `face` [478, 3], painted in the style."""
    person = alpha > 0.5
    picture = extend(picture, person)
    grey, source_grey = picture @ _GREY, style.colours @ _GREY
    skin, features = _regions(face, picture.shape)
    skin_colour = np.median(picture[skin], 0)
    brightness = picture.sum(-1, keepdims=True) + 0.05
    like_skin = np.exp(-np.square(picture / brightness - skin_colour / (skin_colour.sum() + 0.05)).sum(-1) / 0.06**2)
    like_skin *= np.clip(3 * grey / (skin_colour @ _GREY) - 1.1, 0, 1)
    skin_share = _blur(np.maximum(like_skin, grow(skin, -25)).astype("f4"), 2)

    # Patches are matched by light and dark first, so the likeness stays.
    tones = np.sqrt(grey.clip(0))
    if style.face is None:
        source_skin_share, source_features = np.zeros_like(source_grey), np.zeros(source_grey.shape, bool)
        light = _matched(tones, person, source_grey)
        light, skin_share = (
            0.6 * light
            + 0.4 * np.interp(tones, np.quantile(tones[person], [0.02, 0.98]), np.quantile(source_grey, [0.02, 0.95])),
            0 * skin_share,
        )
    else:
        source_skin, source_features = _regions(style.face, style.colours.shape)
        source_skin_share = _blur(source_skin.astype("f4"), 3)
        ends = np.quantile(source_grey, 0.02), *np.quantile(source_grey[source_skin], [0.25, 0.6, 0.97])
        light = np.interp(tones, np.r_[0.15, np.quantile(tones[skin], [0.2, 0.55, 0.98])] + 1e-4 * np.arange(4), ends)
    light = light.astype(np.float32)
    contrast = 0.25 / max(float(source_grey.std()), 0.05)

    def guides(tone: np.ndarray, skin_share: np.ndarray, features: np.ndarray) -> np.ndarray:
        edges = _blur(tone, 1.2) - _blur(tone, 4)
        near_features = _blur(features.astype("f4"), 4)
        return np.dstack(
            [
                contrast * _blur(tone, 2.5),
                contrast * edges * (0.5 + 1.5 * near_features),
                0.3 * skin_share,
                0.15 * near_features,
            ]
        )

    goal, wanted = (
        cv2.resize(part, None, fx=1 / _BRUSH, fy=1 / _BRUSH, interpolation=cv2.INTER_AREA)
        for part in (guides(light, skin_share, features), alpha)
    )
    painted = synthesise(style.colours, guides(source_grey, source_skin_share, source_features), goal, wanted > 0.3)
    painted = cv2.resize(painted, alpha.shape[::-1], interpolation=cv2.INTER_CUBIC)

    painted += 0.4 * _blur(light - painted @ _GREY, 3.5)[..., None]  # patches only come near the face's modelling

    # The eyes, brows, nostrils and lips keep their own drawing, in the colours around them.
    hull = [cv2.convexHull(face[part, :2].astype("f4"))[:, 0] for part in (*landmarks.BROWS, [64, 294, 2, 4])]
    lines = 0.55 * grow(np.any([polygon(outline, picture.shape) for outline in hull], 0), 3)
    keep = _blur(np.maximum(0.85 * features, lines).astype("f4"), 3)[..., None]
    around = extend(_blur(painted, 3), person & ~features)
    relative = (picture + 0.03) / (extend(_blur(picture, 3), person & ~features) + 0.03)
    shade = (relative @ _GREY)[..., None]
    vivid = min(1, 6 * float(np.ptp(style.colours, axis=-1).mean()))
    own = (around + 0.03) * (shade + vivid * (relative - shade)) - 0.03
    return (painted + keep * (own - painted)).clip(0, 1)
