"""Batches, read from the prepared shots as they are needed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.data import default_collate

from talking.footage.shots import Shot, Shots
from talking.portrait.hallo2.checkpoint import reading
from talking.portrait.hallo2.config import AUDIO_WINDOW, MOTION_FRAMES, AnimationConfig
from talking.portrait.hallo2.masks import face_masks

_APART = 30  # frames between a portrait and its single target, so that copying it does not pay


class Batch(NamedTuple):
    """The first axis of each tensor is the sample. Single frames have no motion, audio or text: those are empty."""

    frames: Tensor  # (batch, frames, 4, y, x)
    portrait: Tensor  # (batch, 4, y, x)
    identity: Tensor  # (batch, 512)
    region: Tensor  # (batch, size, size)
    masks: list[Tensor]  # per level (batch, positions, 3)
    motion: Tensor  # (batch, 2, 4, y, x), with patches dropped
    audio: Tensor  # (batch, frames, 5, layers, width)
    text: Tensor  # (batch, text width); zero without a caption


class Examples:
    def __init__(self, shots: list[Shot], config: AnimationConfig, stride: int, captions: dict[Path, Path]) -> None:
        self._shots, self._config, self._stride, self._captions = Shots(shots), config, stride, captions
        self.text_width = len(load_file(next(iter(captions.values())))["text"]) if captions else 0

    def draw(self, count: int, moving: bool, random: np.random.Generator, device: torch.device) -> Batch:
        """Clips if `moving`, and else single frames."""
        batch = default_collate([self._one(self._shots.draw(random), moving, random) for _ in range(count)])
        return send_to_device(batch, device)

    def _one(self, shot: Shot, moving: bool, random: np.random.Generator) -> Batch:
        count, portrait = self._config.clip_frames if moving else 1, int(random.integers(shot.frames))
        motion = audio = text = torch.empty(0)
        with reading(shot.file), safe_open(shot.file, "pt") as stored:
            if moving:
                pair = int(random.integers((shot.frames - count - MOTION_FRAMES) // self._stride + 1))
                start, motion = pair * self._stride + MOTION_FRAMES, stored.get_slice("motion")[pair]
                heard = torch.arange(start, start + count)[:, None] + torch.arange(AUDIO_WINDOW) - AUDIO_WINDOW // 2
                audio = stored.get_slice("audio")[: start + count + AUDIO_WINDOW][heard.clamp(0, shot.frames - 1)]
                caption = self._captions.get(shot.video)
                text = load_file(caption)["text"] if caption else torch.zeros(self.text_width)
            else:
                distances = np.abs(np.arange(shot.frames) - portrait)
                start = int(random.choice(np.flatnonzero(distances >= min(_APART, distances.max()))))
            # The masks come from the portrait alone, as they do when the model is used.
            masks = face_masks(stored.get_slice("points")[portrait].numpy(), self._config.size, self._config)
            latents, identity = stored.get_slice("latents"), stored.get_tensor("identity")
            frames = latents[start : start + count].float()
            return Batch(frames, latents[portrait].float(), identity, *masks, motion.float(), audio.float(), text)
