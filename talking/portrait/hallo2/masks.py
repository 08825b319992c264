"""Where the face and the lips are, in the forms that the networks were trained on."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from talking.face.landmarks import LIPS, OVAL
from talking.portrait.hallo2.config import VAE_STRIDE, AnimationConfig

BLUR_SIDE = 64


class Masks(NamedTuple):
    region: Tensor  # (size, size) in [0, 1]: the box around the face
    levels: list[Tensor]  # per level of the UNet (positions, 3) in [0, 1]: background, face, lips


def face_masks(points: np.ndarray, side: int, config: AnimationConfig) -> Masks:
    """Make the masks from `points` (478, 2), in pixels of a square picture of `side`."""
    face_box, lip_box = _box(points[OVAL], 1.2, side), _box(points[LIPS], 2.0, side)
    face, lips = _soften(face_box, 51), _soften(lip_box, 31)
    background = ((1 - face / 255) * 255).astype(np.uint8)  # truncated as in the release: not always 255 - face
    parts = background, cv2.subtract(face, lips), lips
    sides = [config.size // VAE_STRIDE >> level for level in range(len(config.widths))]
    levels = [torch.stack([_resize(part, side).flatten() for part in parts], dim=1) for side in sides]
    return Masks(_resize(face_box, config.size), levels)


def _box(points: np.ndarray, expansion: float, side: int) -> np.ndarray:
    low, high = points.min(0).round(), points.max(0).round()
    half = ((high - low) * expansion // 2).astype(int)
    left, top = np.maximum(np.minimum((low + high) // 2 - half, side - 2 * half), 0).astype(int)  # slid back inside
    box = np.zeros((side, side), np.uint8)
    box[top : top + 2 * half[1], left : left + 2 * half[0]] = 255
    return box


def _soften(box: np.ndarray, kernel: int) -> np.ndarray:
    blurred = cv2.GaussianBlur(cv2.resize(box, (BLUR_SIDE, BLUR_SIDE)), (kernel, kernel), 0)
    return cv2.normalize(blurred, blurred, 0, 255, cv2.NORM_MINMAX)


def _resize(mask: np.ndarray, side: int) -> Tensor:
    return torch.from_numpy(np.array(Image.fromarray(mask).resize((side, side), Image.Resampling.BILINEAR))) / 255
