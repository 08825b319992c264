"""Where the neck and shoulders are, which the face's points do not tell."""

from contextlib import suppress

import cv2
import numpy as np

_SIDE, _REACH, _SEARCH_EVERY = 128, 20, 25
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


def _simplified(cut_out: np.ndarray) -> np.ndarray:
    small = cv2.resize(cut_out, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return (small[..., :3].mean(-1) + small[..., 3]) / 255


def _search(body: np.ndarray, top: int, frame: np.ndarray) -> np.ndarray:
    """The best of all turns and whole-pixel shifts, as a transform [2, 3] from `body` to `frame`."""
    size, found = (_SIDE + 2 * _REACH, len(body) + 2 * _REACH), []
    for degrees in range(-12, 13, 2):
        to_frame = cv2.getRotationMatrix2D((_SIDE / 2, top), degrees, 1) @ [
            [1, 0, -_REACH],
            [0, 1, top - _REACH],
            [0, 0, 1],
        ]
        around = cv2.warpAffine(
            frame, to_frame, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
        )
        error, _, place, _ = cv2.minMaxLoc(cv2.matchTemplate(around, body, cv2.TM_SQDIFF))
        found.append((error, np.c_[to_frame[:, :2], to_frame @ [*place, 1]]))
    return min(found, key=lambda match: match[0])[1].astype(np.float32)


def track_shoulders(reference: np.ndarray, chin: float, frames: np.ndarray) -> np.ndarray:
    """How the body moves from `reference` to each of `frames`, all premultiplied squares [size, size, 4].

    `chin` is the chin's height in `reference`, from 0 at the top to 1. Returns [frames, 3]: the turn in radians about
    the picture's centre, then the shift in x and y, where the picture is 2 wide.
    """
    top, middle = min(round((chin - 0.06) * _SIDE), _SIDE - 16), (_SIDE - 1) / 2
    body, found = _simplified(reference)[top:], []
    for index, frame in enumerate(map(_simplified, frames)):
        if index % _SEARCH_EVERY == 0:
            start = to_frame = _search(body, top, frame)
        with suppress(cv2.error):  # no match: the body stays where it last was
            match = np.asarray(cv2.findTransformECC(body, frame, to_frame.copy(), cv2.MOTION_EUCLIDEAN, _STOP)[1], "f4")
            if abs(match[1, 0] - start[1, 0]) < 0.1 and np.abs(match[:, 2] - start[:, 2]).max() < _REACH / 2:
                to_frame = match
        found.append([np.arcsin(to_frame[1, 0]), *(to_frame @ [middle, middle - top, 1] - middle) * 2 / _SIDE])
    return np.array(found)
