"""Between pictures and what the networks read."""

import numpy as np
import torch
from torch import Tensor


def to_tensor(pictures: np.ndarray) -> Tensor:
    """uint8 (n, y, x, 3) -> float32 (n, 3, y, x) in [-1, 1]"""
    return torch.tensor(pictures).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def to_pictures(frames: Tensor) -> np.ndarray:
    """The way back, clamped."""
    return ((frames + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
