"""The memory of each full-size training stage, calculated on any machine from tensors that hold no data.

It is the peak of the live tensors in a step under bfloat16, with the optimiser's state. The allocator's slack,
convolutions' work space and the CUDA context come on top. Under FSDP, the state is divided among the GPUs.
"""

import weakref
from types import SimpleNamespace

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from talking.portrait.enhancer_training import stages
from talking.portrait.enhancer_training.networks import Autoencoder
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.hallo2.config import AUDIO_WINDOW, AdapterConfig, AnimationConfig, RestorerConfig
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2_training import objective
from talking.portrait.hallo2_training.examples import Batch
from talking.portrait.hallo2_training.module import Hallo2Module
from talking.portrait.hallo2_training.settings import Hallo2Settings
from talking.training.perceptual import perceptual
from talking.training.settings import read_settings


class Peak(TorchDispatchMode):
    """The most bytes that `weights` and the results of operations have held at once."""

    def __init__(self, weights):
        super().__init__()
        self.live, self.bytes, self.most = set(), 0, 0
        self._count(weights)

    def _count(self, tensors):
        for storage in (tensor.untyped_storage() for tensor in tensors if isinstance(tensor, torch.Tensor)):
            if id(storage) not in self.live:
                self.live.add(id(storage))
                self.bytes += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self.most = max(self.most, self.bytes)

    def _free(self, key, size):
        self.live.remove(key)
        self.bytes -= size

    def __torch_dispatch__(self, operation, _types, arguments=(), keywords=None):
        self._count(tree_leaves(result := operation(*arguments, **keywords or {})))
        return result


def hallo2(preset, moving, **changes):
    config, settings = AnimationConfig(), read_settings(Hallo2Settings, preset, {"unconditional": 0, **changes})

    def draw(count, _moving, _random, _device):
        frames, latent = config.clip_frames if moving else 1, (4, config.size // 8, config.size // 8)
        masks = [torch.empty(count, (latent[1] >> level) ** 2, 3) for level in range(len(config.widths))]
        shapes = [(frames, *latent), latent, (512,), (config.size,) * 2]
        heard = frames, AUDIO_WINDOW, config.wav2vec_layers, config.wav2vec_width
        shapes += [(2, *latent), heard, (768,)] if moving else [(0,)] * 3
        tensors = [torch.empty(count, *shape) for shape in shapes]
        return Batch(*tensors[:4], masks, *tensors[4:])

    adapter = TextAdapter(AdapterConfig(config.attending_widths)) if moving else None
    return Hallo2Module(AnimationNetwork(config), adapter, SimpleNamespace(draw=draw), settings, moving, None)


def enhancer(preset, stage, *kinds, changes=None):
    config = RestorerConfig()
    faces = SimpleNamespace(draw=lambda count, frames, *_: [torch.empty(count, frames, 3, 512, 512) for _ in "ab"])
    return stage(*(kind(config) for kind in kinds), faces, read_settings(EnhancerSettings, preset, changes))


STAGES = {
    "stage 1, hallo2-paper": lambda: hallo2("hallo2-paper", False),
    "stage 2, hallo2-paper": lambda: hallo2("hallo2-paper", True),
    "stage 2, a batch of 1": lambda: hallo2("hallo2-paper", True, motion_batch=1),
    "hallo2-adapter": lambda: hallo2("hallo2-adapter", True),
    "enhancer-paper": lambda: enhancer("enhancer-paper", stages.CodeStage, Restorer, Autoencoder),
    "enhancer-scratch, codebook": lambda: enhancer("enhancer-scratch", stages.CodebookStage, Autoencoder),
    "enhancer-scratch, codes": lambda: enhancer("enhancer-scratch", stages.CodeStage, Restorer, Autoencoder),
    "enhancer-scratch, fusion": lambda: enhancer("enhancer-scratch", stages.FusionStage, Restorer),
}


def main():
    objective._signal(), perceptual(*torch.zeros(2, 1, 3, 32, 32))  # these keep real tensors
    for name, make in STAGES.items():
        with FakeTensorMode(allow_non_fake_inputs=True):
            module = make()
            trained = sum(weight.numel() for weight in module.parameters() if weight.requires_grad)
            with Peak(module.parameters()) as tensors:
                with torch.autocast("cpu", torch.bfloat16):
                    losses = module(module.steps - 1, np.random.default_rng(0))
                sum(losses.values()).backward()
        peak = tensors.most + 8 * trained  # Adam's two moments
        state = 4 * sum(weight.numel() for weight in module.parameters()) + 12 * trained
        print(
            f"{name}: {trained / 1e6:.0f} M weights train; peak {peak / 2**30:.1f} GiB; state {state / 2**30:.1f} GiB"
        )


if __name__ == "__main__":
    main()
