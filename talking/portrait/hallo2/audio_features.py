"""wav2vec's view of the speech, one entry per video frame."""

import math
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from talking.media.audio import FPS, SAMPLES_PER_FRAME
from talking.models import from_transformers
from talking.portrait.hallo2.config import AUDIO_WINDOW

PIECE_FRAMES = 60 * FPS  # the release hears each minute on its own


class Wav2Vec(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        # Without masking the model has no `masked_spec_embed`, which the published weights lack.
        self.model = from_transformers("Wav2Vec2ForCTC", folder, mask_time_prob=0.0).wav2vec2

    def forward(self, samples: Tensor, padding: int = 0) -> Tensor:
        """16 kHz `samples` (n,), and then `padding` silent frames -> (frames, layers, width)."""
        samples = samples.to(self.model.device)
        samples = (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()
        frames = math.ceil(len(samples) / SAMPLES_PER_FRAME) + padding
        samples = F.pad(samples, (0, max(padding * SAMPLES_PER_FRAME, SAMPLES_PER_FRAME - len(samples))))
        # The change to the video's rate comes between the convolutions and the transformer, as in Hallo2's training.
        with self.model.feature_extractor.register_forward_hook(
            lambda _module, _inputs, features: F.interpolate(features, frames, mode="linear", align_corners=True)
        ):
            layers = self.model(samples[None], output_hidden_states=True).hidden_states[1:]
        return torch.stack(layers, dim=2)[0]


def _hear_piece(wav2vec: Wav2Vec, recording: np.ndarray, total_frames: int, index: int) -> Tensor:
    start, frames = index * PIECE_FRAMES, min(PIECE_FRAMES, total_frames - index * PIECE_FRAMES)
    samples = torch.tensor(recording[start * SAMPLES_PER_FRAME : (start + frames) * SAMPLES_PER_FRAME])
    samples = samples if len(samples) else torch.zeros(1)
    return wav2vec(samples, frames - math.ceil(len(samples) / SAMPLES_PER_FRAME)).cpu()


class AudioFeatures:
    """The features of a recording of any length, worked out a minute at a time as they are asked for."""

    def __init__(self, wav2vec: Wav2Vec, samples: np.ndarray, frames: int) -> None:
        """`samples` may be a memory map. Silence follows them up to `frames`."""
        self._frames = frames
        # A cached method would refer back to `self` and keep the map open, and Windows cannot move a mapped file.
        self._piece = lru_cache(2)(partial(_hear_piece, wav2vec, samples, frames))

    def windows(self, start: int, count: int) -> Tensor:
        """Each frame from `start` with its neighbours: (count, 5, layers, width)."""
        reach = AUDIO_WINDOW // 2
        frames = np.clip(np.arange(start - reach, start + count + reach), 0, self._frames - 1)
        features = torch.stack([self._piece(frame // PIECE_FRAMES)[frame % PIECE_FRAMES] for frame in frames.tolist()])
        return features.unfold(0, AUDIO_WINDOW, 1).movedim(-1, 1)
