"""The instant engine's two jobs: the frames of a video, and a still with another expression."""

from collections.abc import Iterable, Iterator

import numpy as np

from talking.face.articulation import OPENING, measure
from talking.face.pose import template
from talking.motion.stream import animate, at_rest
from talking.portrait.instant.performance import faces_for
from talking.portrait.instant.renderer import WarpRenderer
from talking.portrait.picture import Portrait
from talking.portrait.prompts import Reading
from talking.threads import CORES, in_order

_WORKERS = min(CORES, 6)  # more would only wait for the encoder, each with frames in hand


def frames(portrait: Portrait, articulation: Iterable[np.ndarray], reading: Reading, seed: int) -> Iterator[np.ndarray]:
    """A frame [h, w, 3] for each row of the pieces of articulation [n, 4]."""
    renderer, actions = WarpRenderer(portrait.pixels, portrait.points), reading.actions() if reading.emotions else None
    poses = (
        pose
        for motion in animate(articulation, seed, reading.liveliness)
        for pose in zip(faces_for(renderer, motion, actions), motion.turn, motion.shift, strict=True)
    )
    yield from in_order(lambda pose: renderer.frame(*pose), poses, _WORKERS)


def repose(portrait: Portrait, reading: Reading) -> np.ndarray:
    """The still [h, w, 3] with the prompt's expression. A mouth that is open stays so if the expression is happy."""
    if not reading.emotions:
        return portrait.pixels
    renderer, still = WarpRenderer(portrait.pixels, portrait.points), at_rest()
    if reading.emotion == "happy":
        still.articulation[:] = template().with_opening * 0.75 * max(measure(renderer.photo.face)[OPENING], 0)
    return renderer.frame(faces_for(renderer, still, reading.actions())[0], still.turn[0], still.shift[0])


def expected_seconds(portrait: Portrait, count: int) -> float:
    """A rough time for `count` frames on a laptop's cores, encoding included."""
    megapixels = portrait.pixels.shape[0] * portrait.pixels.shape[1] / 1e6
    return 1 + count * (0.009 + 0.024 * megapixels) / _WORKERS
