"""The light, colour, sharpness and grain of a photo's face, which whatever is painted into it must share."""

import numpy as np

from talking.face import landmarks
from talking.face.matte import polygon
from talking.portrait.instant.photo import LUMA, Grid, Photo

_FINEST = 320  # cells to the unit; finer detail than this says nothing about the light


class Appearance:
    def __init__(self, photo: Photo) -> None:
        outline = photo.points[landmarks.OVAL, :2]
        self.grid = Grid(outline.min(0), outline.max(0), min(photo.unit, _FINEST))
        self.picture, self._points = photo.view(self.grid), photo.points
        face = self.inside(landmarks.OVAL)
        face = face if len(face) else self.picture.reshape(-1, 3)
        self.skin = _brightest(face, 60, 90)
        self.black = _brightest(face, 0, 0.7)
        self.lips = _brightest(self.inside(landmarks.LIPS), 20, 70)
        self.eye_white = _brightest(np.concatenate([self.inside(eye) for eye in landmarks.EYES]), 80, 97)
        self._mean, self._axes = face.mean(0), np.linalg.eigh(np.cov(face.T))[1][:, :2]
        self._spread = 4 * ((face - self._mean) @ self._axes).std(0)
        light = self.picture @ LUMA
        self.softness = max(self._softness(light), 0.45 / photo.unit)
        self._texture = self._grain(light)

    def inside(self, outline: list[int]) -> np.ndarray:
        """The colours [n, 3] within an outline of landmarks."""
        return self.picture[polygon((self._points[outline, :2] - self.grid.low) * self.grid.density, self.grid.u.shape)]

    def around(self, point: int, radius: float) -> np.ndarray:
        """The colours [n, 3] near a landmark."""
        u, v = self._points[point, :2]
        return self.picture[np.hypot(self.grid.u - u, self.grid.v - v) < radius + 1 / self.grid.density]

    def grain_at(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """A factor about 1 [h, w] that gives a flat colour the photo's texture."""
        return self.grid.read(self._texture, u, v)

    def in_gamut(self, colour: np.ndarray) -> np.ndarray:
        """The nearest colour [3] that this picture could hold: grey in a grey photo, and sepia in a sepia one."""
        off = (colour - self._mean) @ self._axes
        return (colour - (off - off.clip(-self._spread, self._spread)) @ self._axes.T).clip(0, 255).astype(np.float32)

    def _softness(self, light: np.ndarray) -> float:
        """The blur of the sharpest edges, as a Gaussian's deviation: the sharper, the more a known blur takes away."""
        known = max(0.012, 1.2 / self.grid.density)
        slopes = [np.hypot(*np.gradient(image)) for image in (light, self.grid.blur(light, known))]
        edges = slopes[1] >= np.percentile(slopes[1], 96)
        ratio = np.percentile(slopes[0][edges] / (slopes[1][edges] + 1e-3), 70)
        return float(np.clip(0.6 * known / np.sqrt(max(ratio**2 - 1, 0.01)), 0.003, 0.02))

    def _grain(self, light: np.ndarray) -> np.ndarray:
        """The fine texture of the smoother cheek, as a factor about 1 over the whole grid: [h, w]."""
        fine = (light - self.grid.blur(light, 0.014)) / (self.grid.blur(light, 0.03) + 20)
        radius, patches = max(2, round(0.1 * self.grid.density)), []
        for cheek in landmarks.CHEEKS:
            x, y = ((self._points[cheek, :2] - self.grid.low) * self.grid.density).astype(int).clip(radius)
            patches.append(fine[y - radius : y + radius, x - radius : x + radius])
        patch = min(patches, key=np.std)
        limit = min(3 * np.median(abs(patch)), 0.06)  # what stands out further is a wrinkle or a rim, not grain
        rest = [(0, max(0, whole - part)) for whole, part in zip(light.shape, patch.shape, strict=True)]
        return 1 + np.pad(patch.clip(-limit, limit), rest, "wrap")


def _brightest(colours: np.ndarray, low: float, high: float) -> np.ndarray:
    """The mean of the colours [n, 3] between two percentiles of brightness."""
    first = int(len(colours) * low / 100)
    return colours[np.argsort(colours @ LUMA)[first : max(first + 1, int(len(colours) * high / 100))]].mean(0)
