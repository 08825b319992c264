"""Drawn eyes and their blinks. The tracker knows only real ones, and puts a small almond inside a cartoon's."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter1d

from talking.face import landmarks
from talking.face.curves import smoothstep
from talking.face.matte import extend, grow, polygon
from talking.portrait.instant.opening import COLUMNS, Gap, Opening
from talking.portrait.instant.photo import LUMA, Grid, Photo

_REACH, _DENSITY = 0.5, 160  # the square that is searched: half its side on the plane, and cells to the unit
_INK_LIGHT, _WHITE_TINT = 0.45, 0.6  # ink has less than this of the skin's light, and the white of its colour
_HAIR, _GAP, _LINE, _RING = (width * _DENSITY for width in (0.09, 0.02, 0.025, 0.1))
# A drawn eye is convex, has a hard edge (a step in log brightness), and lies in skin that is many times flatter.
_CONVEX, _HARD_EDGE, _FLATTER = 0.8, 0.97, 7
_LENS_INK = 0.8  # a blob with a larger share of ink is a dark lens
_MISSED, _TALL = 3, 0.2  # times the tracked area, and a height. Real eyes with their lashes stay under both
_SAG, _LASHES = 0.3, 0.12  # of the eye's height: the shut lid's curve, and its stroke
_THINNEST_LASHES = 0.022
_RIM = 5  # cells around the eye that its lids cover too


class _Blob(NamedTuple):
    grid: Grid
    mask: np.ndarray  # bool [h, w] the eye and its lashes
    skin: np.ndarray  # [h, w, 3] the skin around it, continued over it
    ink: np.ndarray  # [3]
    enlargement: float  # its area against the tracked eye's


class DrawnEye(Opening):
    """Nothing is warped, which would crumple the lines. Lids are painted over the eye, with a stroke for the lashes."""

    def __init__(self, photo: Photo, side: int, blob: _Blob, softness: float) -> None:
        self._blob, self._lids = blob, [landmarks.UPPER_LIDS[side][3:6], landmarks.LOWER_LIDS[side][3:6]]
        self._open, grid = self._gap(photo.face), blob.grid
        seen = np.flatnonzero(blob.mask.any(0))
        rows = np.array([blob.mask[:, seen].argmax(0), len(blob.mask) - blob.mask[::-1, seen].argmax(0)])
        rows = gaussian_filter1d(rows / _DENSITY + grid.low[1], 2, mode="nearest")
        columns = np.linspace(grid.u[0, seen[0]], grid.u[0, seen[-1]], COLUMNS, dtype=np.float32)
        self._top, self._bottom = top, bottom = [np.interp(columns, grid.u[0, seen], line) for line in rows]
        arch, height = 1 - np.linspace(-1, 1, COLUMNS) ** 2, (bottom - top).max()
        slope = np.polynomial.Polynomial.fit(columns, (top + bottom) / 2, 1)(columns)
        self._shut = slope + _SAG * height * arch
        self._lashes = max(_LASHES * height, _THINNEST_LASHES) * np.sqrt(arch)
        super().__init__(photo, columns, np.stack([top] * 3 + [bottom] * 3, 1) + np.repeat([-0.05, 0.05], 3), softness)

    def _gap(self, face: np.ndarray) -> float:
        return float(np.diff(face[self._lids, 1].mean(1))[0])

    def knots_for(self, face: np.ndarray) -> np.ndarray:
        return self.knots

    def paint(self, gap: Gap, face: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The alpha [h, w] and colours [h, w, 3] of the lids, and then of the lashes."""
        shut = float(np.clip(1 - self._gap(face) / max(self._open, 1e-3), 0, 1))
        if not (strength := float(smoothstep(shut, 0.18, 0.22))):
            return
        grid, soft = self._blob.grid, 1.5 * self._softness
        upper = self.at(gap.u, self._top + shut * (self._shut - self._lashes - self._top))
        lower = self.at(gap.u, self._bottom + shut**3 * (self._shut - self._lashes - self._bottom))
        within = grid.read(grid.blur(grow(self._blob.mask, _RIM).astype(np.float32), 0.008), gap.u, gap.v)
        below_upper = smoothstep(gap.v - upper, -soft, soft)
        lids = 1 - below_upper + smoothstep(gap.v - lower, -soft, soft) * smoothstep(shut, 0.4, 0.7)
        yield strength * within * lids.clip(0, 1), grid.read(self._blob.skin, gap.u, gap.v)
        lashes = below_upper - smoothstep(gap.v - upper - self.at(gap.u, self._lashes), -soft, soft)
        yield strength * lashes, self._blob.ink


def drawn_eyes(photo: Photo, softness: float = 0) -> list[DrawnEye]:
    """Both eyes, or none where the tracked lids serve."""
    blobs = [blob for eye in landmarks.EYES if (blob := _drawn_eye(photo, photo.points[eye, :2]))]
    if len(blobs) < 2 or all(
        blob.enlargement < _MISSED and blob.mask.any(1).sum() < _TALL * _DENSITY for blob in blobs
    ):
        return []
    return [DrawnEye(photo, side, blob, softness) for side, blob in enumerate(blobs)]


def _drawn_eye(photo: Photo, tracked: np.ndarray) -> _Blob | None:
    """All that is not skin around the outline `tracked` [n, 2], if that looks drawn."""
    grid = Grid(tracked.mean(0) - _REACH, tracked.mean(0) + _REACH, _DENSITY)
    picture = grid.blur(photo.view(grid), 0.004) + 8
    eye, face = (
        polygon((line - grid.low) * _DENSITY, grid.u.shape) for line in (tracked, photo.points[landmarks.OVAL, :2])
    )
    light, cheek = picture @ LUMA, face & ~grow(eye, _RING)
    if not eye.any() or not cheek.any():
        return None
    skin = np.median(picture[cheek & (light >= np.percentile(light[cheek], 30))], 0)
    skin_hue = skin / (skin @ LUMA) - 1
    ink = light < _INK_LIGHT * (skin @ LUMA)
    white = (picture / light[..., None] - 1) @ skin_hue < _WHITE_TINT * (skin_hue @ skin_hue) - 0.006
    hair = _opened(ink, _HAIR)
    mask = binary_fill_holes(~_opened(~(ink | white | eye), _GAP)) & ~grow(hair & ~_touching(hair, eye), _GAP)
    mask = _touching(_opened(mask, _LINE) | eye, eye)
    hull = polygon(cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2) + 0.5, mask.shape)
    if hull[1:-1, 1:-1].sum() < hull.sum() or mask.sum() < _CONVEX * hull.sum() or ink[hull].mean() > _LENS_INK:
        return None
    steps = cv2.morphologyEx(np.log(picture), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).max(-1)
    edge, around = np.median(steps[mask & ~grow(mask, -1.5)]), np.median(steps[grow(hull, _RING) & ~grow(hull, _LINE)])
    if edge < max(_HARD_EDGE, _FLATTER * around):
        return None
    colours, bare = photo.view(grid), ~grow(ink | white | hull, _RIM)
    darkest = colours[hull & (light <= np.percentile(light[hull], 10))].mean(0)
    return _Blob(grid, hull, extend(colours, bare), darkest, hull.sum() / eye.sum())


def _opened(mask: np.ndarray, radius: float) -> np.ndarray:
    """Without the parts that a disc of this radius does not fit in."""
    return grow(grow(mask, -radius), radius)


def _touching(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` that overlap `seed`."""
    parts = cv2.connectedComponents(mask.view(np.uint8))[1]
    return mask & np.isin(parts, parts[seed])
