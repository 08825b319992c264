"""Aligned faces: cut from the footage once, and degraded afresh for each batch."""

from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save
from scipy.ndimage import uniform_filter1d
from torch import Tensor

from talking.files import replacing
from talking.footage.clips import track_face
from talking.footage.shots import Record, Shot, Shots, find_shots, missing_shots, shot_file
from talking.media.images import warp
from talking.media.video import read_frames
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.hallo2.checkpoint import reading
from talking.portrait.hallo2.enhancer import CONTEXT, face_to_frame
from talking.portrait.hallo2.pixels import to_tensor

_FULL_COLOUR = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def _to_jpeg(face: np.ndarray, quality: int, *options: int) -> np.ndarray:
    return cv2.imencode(".jpg", face[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality, *options])[1]


def _from_jpeg(content: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def cut_faces(size: int, video: Path, folder: Path) -> Record:
    """Each shot's file holds a JPEG for each frame, under its number. The video needs no sound."""
    points, most_faces = track_face(video, None)
    spans = find_shots(video, points)
    for span, frames in missing_shots(folder, spans, read_frames(video)):
        steady = uniform_filter1d(points[span], CONTEXT + 1, axis=0, mode="nearest")
        faces = (
            warp(frame, face_to_frame(face, size), (size, size)) for frame, face in zip(frames, steady, strict=True)
        )
        stored = {str(number): _to_jpeg(face, 98, *_FULL_COLOUR) for number, face in enumerate(faces)}
        with replacing(shot_file(folder, span.start)) as draft:
            draft.write_bytes(save(stored))
    step = np.linalg.norm(face_to_frame(points[spans[0][0]], size)[:, 0])
    return Record(spans, len(points), most_faces, bool(step < 0.5))


def degrade(clip: np.ndarray, harshest: EnhancerSettings, random: np.random.Generator) -> np.ndarray:
    """uint8 (frames, size, size, 3), blurred, shrunk, noised and compressed. One draw serves the clip, as in a video.

    Mild damage is as common as harsh, since that is what Hallo2's own frames have.
    """
    size, (blur, shrink, noise, loss) = clip.shape[1], random.random(4)
    deviation = max((harshest.blur + 1) ** blur - 1, 0.01) * size / 512
    small = max(4, round(size / (1 + (harshest.shrink**shrink - 1) * size / 512)))

    def one(face: np.ndarray) -> np.ndarray:
        face = cv2.resize(cv2.GaussianBlur(face, (0, 0), deviation), (small, small), interpolation=cv2.INTER_AREA)
        face = (face + random.normal(0, harshest.noise * noise**2, face.shape)).round().clip(0, 255).astype(np.uint8)
        return cv2.resize(_from_jpeg(_to_jpeg(face, round(100 - loss * (100 - harshest.jpeg)))), (size, size))

    return np.stack([one(face) for face in clip])


class Faces:
    def __init__(self, shots: list[Shot], settings: EnhancerSettings) -> None:
        self._shots, self._settings = Shots(shots), settings

    def draw(self, count: int, frames: int, random: np.random.Generator, device: torch.device) -> tuple[Tensor, Tensor]:
        """Clean clips and their degraded copies: (count, frames, 3, size, size) in [-1, 1]."""
        clips = [self._clip(frames, random) for _ in range(count)]
        clean = torch.stack([to_tensor(clip) for clip in clips])
        degraded = torch.stack([to_tensor(degrade(clip, self._settings, random)) for clip in clips])
        return clean.to(device), degraded.to(device)

    def _clip(self, frames: int, random: np.random.Generator) -> np.ndarray:
        shot = self._shots.draw(random)
        start = random.integers(shot.frames - frames + 1)
        with reading(shot.file), safe_open(shot.file, "numpy") as stored:
            clip = np.stack([_from_jpeg(stored.get_tensor(str(start + number))) for number in range(frames)])
        return np.ascontiguousarray(clip[:, :, :: random.choice([1, -1])])
