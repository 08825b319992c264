"""The 4K stage: each animated frame is upsampled, and its face is restored and put back."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from talking.face.landmarks import OVAL
from talking.face.tracker import FaceTracker
from talking.media.images import warp
from talking.portrait.hallo2.framing import align, blend, resize
from talking.portrait.hallo2.pixels import to_pictures, to_tensor
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.upsampler import Upsampler

CONTEXT = 4  # earlier frames that a window of the restorer sees
STRIDE = 12  # frames that it restores
_TEMPLATE = np.array(
    [
        [192.98138, 239.94708],
        [318.90277, 240.1936],
        [256.63416, 314.01935],
        [201.26117, 371.41043],
        [313.08905, 371.15118],
    ]
)
_TEMPLATE_SIDE = 512


def upsample(upsampler: Upsampler, picture: np.ndarray) -> np.ndarray:
    """uint8 (h, w, 3) -> (2h, 2w, 3)"""
    pictures = to_tensor(picture[None]).to(upsampler.conv_first.weight) / 2 + 0.5
    return to_pictures(upsampler.tiled(pictures).float() * 2 - 1)[0]


def face_to_frame(points: np.ndarray, size: int) -> np.ndarray:
    """The similarity (2, 3) from the restorer's square to the frame in which the face is at `points`."""
    return align(points, _TEMPLATE * size / _TEMPLATE_SIDE)


def smoothed_faces(frames: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Each frame's face (frames, 478, 2), averaged with the `CONTEXT` before it. A lost face stays where it was.

    Nothing later is used, so segments that are enhanced apart still join smoothly. The lag does not show, because a
    face is put back by the transform that cut it out.
    """
    faces = [fallback]
    for points in FaceTracker().track(frames)[..., :2]:
        faces.append(faces[-1] if np.isnan(points).any() else points)
    return np.array([np.mean(faces[max(end - CONTEXT, 1) : end + 1], axis=0) for end in range(1, len(faces))])


def restore(restorer: Restorer, faces: Tensor, lead: int, fidelity: float) -> Iterator[Tensor]:
    """Yield (1, 3, size, size) for each of `faces` after the first `lead`, which are encoded but never decoded."""
    like = restorer.position_emb
    earlier = [restorer.encoder(face[None].to(like))[0] for face in faces[:lead]]
    for window in faces[lead:].split(STRIDE):
        encoded = [restorer.encoder(face[None].to(like)) for face in window]
        seen = earlier[-CONTEXT:] + [features for features, _ in encoded]
        codes = restorer.predict(torch.cat(seen)[None])[0, -len(window) :].argmax(-1)
        for frame_codes, (features, skips) in zip(codes, encoded, strict=True):
            yield restorer.decode(frame_codes[None], features, skips, fidelity)
        earlier = seen


def enhance(
    restorer: Restorer,
    upsampler: Upsampler,
    frames: np.ndarray,
    lead: int,
    points: np.ndarray,
    side: int,
    fidelity: float,
) -> Iterator[np.ndarray]:
    """Yield (side, side, 3) for each of the square `frames` after the first `lead`. `points` is the portrait's face."""
    size, scale = restorer.config.size, side / frames.shape[1]
    tracked = smoothed_faces(frames, points)
    to_frames = [face_to_frame(face, size) for face in tracked]
    aligned = np.stack([warp(frame, to_frame, (size, size)) for frame, to_frame in zip(frames, to_frames, strict=True)])
    for index, restored in enumerate(restore(restorer, to_tensor(aligned), lead, fidelity), lead):
        to_face = cv2.invertAffineTransform(to_frames[index] * scale)
        face = warp(upsample(upsampler, to_pictures(restored)[0]), 2 * to_face, (side, side))
        outline = cv2.transform(tracked[index][None, OVAL] * scale, to_face)[0]
        alpha = warp(_face_alpha(outline, size), to_face, (side, side), cv2.BORDER_CONSTANT).clip(0, 1)
        yield blend(face, resize(upsample(upsampler, frames[index]), side, side), alpha)


def _face_alpha(outline: np.ndarray, size: int) -> np.ndarray:
    """One inside the face's `outline` (points, 2), fading to zero before the crop's edge: (size, size)."""
    alpha, margin = np.zeros((size, size), np.float32), size // 16
    grown = outline + 0.12 * (outline - outline.mean(0))
    cv2.fillPoly(alpha, [grown.clip(margin, size - margin).round().astype(np.int32)], 1.0)
    return cv2.GaussianBlur(alpha, (0, 0), margin / 3)
