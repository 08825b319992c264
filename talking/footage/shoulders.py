"""Where the neck and shoulders are, which the face's points do not tell."""

from contextlib import suppress

import cv2
import numpy as np

_SIDE = 128


def _simplified(cut_out: np.ndarray) -> np.ndarray:
    small = cv2.resize(cut_out, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return (small[..., :3].mean(-1) + small[..., 3] / 2) / 255


def track_shoulders(reference: np.ndarray, chin: float, frames: np.ndarray) -> np.ndarray:
    """How the body moves from `reference` to each of `frames`, all premultiplied squares [size, size, 4].

    `chin` is the chin's height in `reference`, from 0 at the top to 1. Returns [frames, 3]: the turn in radians about
    the picture's centre, then the shift in x and y, where the picture is 2 wide.
    """
    top = min(round((chin + 0.02) * _SIDE), _SIDE - 10)
    body, found = _simplified(reference)[top:], []
    to_frame = np.array([[1, 0, 0], [0, 1, top]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
    for frame in frames:
        with suppress(cv2.error):  # no match: the body stays where it last was
            _, match = cv2.findTransformECC(body, _simplified(frame), to_frame.copy(), cv2.MOTION_EUCLIDEAN, stop)
            if abs(match[1, 0]) < 0.2 and np.abs(match[:, 2] - [0, top]).max() < _SIDE / 4:
                to_frame = np.asarray(match, np.float32)
        middle = (_SIDE - 1) / 2
        found.append([np.arcsin(to_frame[1, 0]), *(to_frame @ [middle, middle - top, 1] - middle) * 2 / _SIDE])
    return np.array(found)
