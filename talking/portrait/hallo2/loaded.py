"""The networks of one `Runtime`, each loaded and placed when it is first needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TypeVar

import torch
from accelerate import cpu_offload_with_hook
from diffusers.models.attention_dispatch import attention_backend
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from torch import nn

from talking.errors import TalkingError
from talking.models import choose_device
from talking.portrait.hallo2 import compilation, weights
from talking.portrait.hallo2.audio_features import Wav2Vec
from talking.portrait.hallo2.checkpoint import Checkpoint, fingerprint, reading, stored_config
from talking.portrait.hallo2.config import AdapterConfig, AnimationConfig, RestorerConfig, UpsamplerConfig
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2.upsampler import Upsampler

Module = TypeVar("Module", bound=nn.Module)

_SMALL_CARD = 11 * 2**30


class Networks:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.checkpoint = runtime, Checkpoint(runtime.checkpoint)
        self.config = self.checkpoint.config("hallo2", AnimationConfig)
        self.device = choose_device(runtime.device)
        self.dtype = runtime.dtype(self.device)
        self._fingerprints: dict[str, str] = {}

    def fingerprint(self, name: str) -> str:
        """Of a part's weights, or the adapter's. Remembered, because ZeroGPU deletes the files once they are loaded."""
        if name not in self._fingerprints:
            path = self.runtime.adapter if name == "adapter" else self.checkpoint.file(name)
            self._fingerprints[name] = fingerprint(path) if path else ""
        return self._fingerprints[name]

    def recipe(self, settings: Settings) -> dict[str, str]:
        """What tells the weights that such a job uses from any others."""
        names = ["hallo2"] + ["adapter"] * bool(settings.prompt) + ["restorer", "upsampler"] * settings.four_k
        return {f"{name} weights": self.fingerprint(name) for name in names}

    def _place_idle(self, module: Module) -> Module:
        """Place a network that runs once a clip or less: on a small card, it is there only while it runs."""
        offload = self.runtime.offload
        if offload is None:
            offload = (
                self.device.type == "cuda" and torch.cuda.get_device_properties(self.device).total_memory < _SMALL_CARD
            )
        if not offload:
            return module.to(self.device)
        _, hook = cpu_offload_with_hook(module, self.device)
        module.register_forward_hook(lambda *_: hook.offload())
        return module

    @cached_property
    def animation(self) -> AnimationNetwork:
        network = weights.load(AnimationNetwork, self.config, self.checkpoint.file("hallo2"), self.dtype)
        for part in network.children():
            if part is network.reference_unet:
                self._place_idle(part)
            else:
                part.to(self.device)
        if self.runtime.compile:
            compilation.compile_blocks(network, self.vae)
        if self.runtime.packages:
            compilation.use_packages(network, self.runtime.packages)
        return network

    @cached_property
    def vae(self) -> AutoencoderKL:
        with reading(folder := self.checkpoint.folder("vae")):
            # low_cpu_mem_usage and torch_dtype both patch torch for every thread while it loads.
            vae = AutoencoderKL.from_pretrained(folder, low_cpu_mem_usage=False)
        return nn.Module.to(vae.requires_grad_(False), self.device, self.dtype)  # its own `to` warns of any cast

    @cached_property
    def wav2vec(self) -> Wav2Vec:
        with reading(folder := self.checkpoint.folder("wav2vec")):
            wav2vec = Wav2Vec(folder)
        return self._place_idle(wav2vec)

    @cached_property
    def adapter(self) -> TextAdapter:
        """It is small and runs once, so it stays on the CPU."""
        if not (path := self.runtime.adapter):
            raise TalkingError("Hallo2 reads a prompt only with a text adapter, and none was given.")
        config = stored_config(path, AdapterConfig)
        if config.widths != self.config.attending_widths:
            raise TalkingError(f"{path}: the adapter was made for a model of another shape.")
        return weights.load(TextAdapter, config, path)

    @cached_property
    def restorer(self) -> Restorer:
        """In float32, as in the release: rounding changes which codes win."""
        config = self.checkpoint.config("restorer", RestorerConfig)
        return weights.load(Restorer, config, self.checkpoint.file("restorer")).to(self.device)

    @cached_property
    def upsampler(self) -> Upsampler:
        config = self.checkpoint.config("upsampler", UpsamplerConfig)
        return weights.load(Upsampler, config, self.checkpoint.file("upsampler"), self.dtype).to(self.device)

    def load(self, animation: bool, four_k: bool) -> None:
        """Load now what would be loaded at first use."""
        for name in ("animation", "vae", "wav2vec") * animation + ("restorer", "upsampler") * four_k:
            getattr(self, name)

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(attention_backend(self.runtime.attention))
            except (RuntimeError, ValueError) as error:
                raise TalkingError(f"The attention '{self.runtime.attention}' cannot be used: {error}") from error
            stack.enter_context(torch.no_grad())
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise TalkingError(
                    f"{self.device} ran out of memory. Hallo2 needs an 8 GB card with float16 and offloading on."
                ) from error
