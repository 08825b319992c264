"""A video as Hallo2 learns from it. Each shot's file holds:

latents   (frames, 4, y, x)            the square around the face, framed as a portrait is
motion    (pairs, 2, 4, y, x)          the two frames at each multiple of the stride, with patches dropped
audio     (frames, layers, width)      wav2vec's features, in step with the lips
points    (frames, 478, 2)             in pixels of the square; the masks are made from them
identity  (512,)
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from safetensors.torch import save
from torch import Tensor

from talking.errors import InputError
from talking.files import cache_folder, replacing
from talking.footage.clips import track_clip
from talking.footage.shots import Record, find_shots, missing_shots, shot_file
from talking.footage.sync import MISMATCH, synchronise
from talking.media.audio import SAMPLES_PER_FRAME
from talking.models import MODELS
from talking.portrait.hallo2 import framing, sampler
from talking.portrait.hallo2.checkpoint import fingerprint
from talking.portrait.hallo2.config import IDENTITY_SIZE, MOTION_FRAMES, AnimationConfig
from talking.portrait.hallo2.identity import recogniser
from talking.portrait.hallo2.loaded import Networks
from talking.portrait.hallo2.masks import face_masks
from talking.portrait.hallo2.pixels import to_tensor


class Preparation:
    def __init__(self, frozen: Networks, config: AnimationConfig, patch_drop: float, stride: int) -> None:
        self._frozen, self._config, self._patch_drop, self._stride = frozen, config, patch_drop, stride
        parts = ["vae", "wav2vec"] + ["identity"] * config.uses_identity
        makers = [fingerprint(frozen.checkpoint.folder(name) / MODELS[name].files[-1]) for name in parts]
        key = hashlib.sha256(repr((makers, patch_drop, stride)).encode()).hexdigest()[:12]
        self.cache = cache_folder("shots-1") / f"hallo2-{config.size}-{key}"
        self._alone = threading.Lock()  # each network loads once, and wav2vec hears one shot at a time

    @cached_property
    def _recognise(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        if not self._config.uses_identity:
            return lambda _picture, _points: np.zeros(IDENTITY_SIZE, np.float32)
        return recogniser(self._frozen.checkpoint.file("identity"))

    @cached_property
    def _vae(self) -> AutoencoderKL:
        return self._frozen.vae.to(memory_format=torch.channels_last)

    def _precision(self) -> torch.autocast:
        """A GPU's VAE is in float16 already. A CPU's follows the run: bfloat16 more than halves its time."""
        return torch.autocast("cpu", torch.bfloat16, os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16")

    def __call__(self, video: Path, folder: Path) -> Record:
        with self._alone:
            _ = self._vae, self._recognise
        clip = track_clip(video)
        spans = find_shots(video, clip.points[: clip.sound.frames])
        [(_, sync)] = synchronise([clip])
        if sync.verdict == "mismatch":
            raise InputError(video, f"{MISMATCH}.")
        samples, late = clip.sound.read(), round(sync.offset * SAMPLES_PER_FRAME)
        for span, frames in missing_shots(folder, spans, clip.frames()):
            wanted = np.arange(span.start * SAMPLES_PER_FRAME, span.stop * SAMPLES_PER_FRAME) + late
            with self._alone:
                audio = self._frozen.wav2vec(torch.from_numpy(samples.take(wanted, mode="clip")))
            tensors = self._pictures(frames, clip.points[span, :, :2]) | {"audio": audio.half().cpu()}
            with replacing(shot_file(folder, span.start)) as draft:
                draft.write_bytes(save({name: tensor.contiguous() for name, tensor in tensors.items()}))
        face = np.ptp(clip.points[spans[0][0], :, 1])
        enlarged = bool(2 * face < framing.FACE_SHARE * self._config.size)
        return Record(spans, len(clip.points), clip.most_faces, enlarged, sync.verdict == "unconfirmed")

    def _pictures(self, frames: Iterator[np.ndarray], points: np.ndarray) -> dict[str, Tensor]:
        size, first = self._config.size, next(frames)
        square = framing.square_around(points.mean(0), first.shape[1], first.shape[0])
        crops = np.stack([framing.cut(first, square, size), *(framing.cut(frame, square, size) for frame in frames)])
        identity = self._recognise(first, points[0])
        points = ((points - square[:2]) * size / square.side).astype(np.float32)
        generator = torch.Generator().manual_seed(int(crops[0].sum()))

        def corrupted(start: int) -> Tensor:
            region = face_masks(points[start], size, self._config).region
            pair = to_tensor(crops[start : start + MOTION_FRAMES])
            return sampler.drop_patches(pair, region, self._patch_drop, generator)

        def encoded(pictures: Iterator[Tensor]) -> Tensor:
            parts = []
            while batch := list(islice(pictures, max(1, 2**17 // size**2))):
                with self._precision():
                    parts.append(
                        sampler.encode(self._vae, torch.cat(batch).contiguous(memory_format=torch.channels_last))
                    )
            return torch.cat(parts).half().cpu()

        starts = range(0, len(crops) - 2 * MOTION_FRAMES + 1, self._stride)
        return {
            "latents": encoded(to_tensor(crop[None]) for crop in crops),
            "motion": encoded(map(corrupted, starts)).unflatten(0, (-1, MOTION_FRAMES)),
            "points": torch.from_numpy(points),
            "identity": torch.from_numpy(identity),
        }
