"""Where speech has p, b or m, and f or v. The tracker cannot tell: it sees shut lips for those and for "oo"."""

from functools import cache

import numpy as np
import torch

from talking.media.audio import SAMPLES_PER_FRAME
from talking.models import from_transformers, processes

_P, _B, _M, _F, _V, _H, _BLANK = 23, 24, 17, 20, 25, 11, 0  # in wav2vec's alphabet
_STEP = SAMPLES_PER_FRAME // 2  # samples for each of wav2vec's outputs
_LASTING = np.arange(-2, 2)  # the steps around its letter in which the lips make a consonant, measured on HDTF


@cache
def _recogniser() -> torch.nn.Module:
    return from_transformers("Wav2Vec2ForCTC", "wav2vec", mask_time_prob=0.0).to(processes().device)


@torch.inference_mode()
def consonants(samples: np.ndarray) -> np.ndarray:
    """How much of each frame of a few seconds of speech is a p, b or m, and an f or v: [frames, 2]."""
    padded = np.pad((samples - samples.mean()) / (samples.std() + 1e-7), (0, _STEP))
    steps = _recogniser()(torch.tensor(padded[None], dtype=torch.float32, device=processes().device)).logits[0]
    ids = steps.argmax(-1).cpu().numpy()
    starts = np.flatnonzero((ids != _BLANK) & (np.diff(ids, prepend=_BLANK) != 0))
    letters = ids[starts]
    letters[:-1][(letters[:-1] == _P) & (letters[1:] == _H)] = _F
    marks = np.zeros((len(ids), 2))
    for column, kind in enumerate([(_P, _B, _M), (_F, _V)]):
        marks[(starts[np.isin(letters, kind), None] + _LASTING).clip(0, len(ids) - 1), column] = 1
    return (marks[::2] + (marks[1::2] + np.roll(marks[1::2], 1, 0)) / 2) / 2
