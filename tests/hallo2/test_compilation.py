from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from diffusers.models.activations import GEGLU

from talking.portrait.hallo2 import compilation, sampler
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Settings


def error(actual, expected):
    return ((actual.float() - expected).norm() / expected.norm()).item()


@pytest.mark.slow
def test_blocks_compiled_ahead_of_time_take_any_weights(bench, tiny, tmp_path):
    config = replace(tiny, widths=(8,), clip_frames=4)
    compilation.build_packages(config, tmp_path, torch.device("cpu"), torch.float32)
    network, clip = bench.seeded(AnimationNetwork, config), compilation.random_clip(config)
    conditions = sampler.guidance_conditions(network, *clip[:3], Settings())
    velocity = sampler.guided_velocity(network, conditions, 3.5)
    eager = velocity(clip.latents, torch.tensor([499]))
    compilation.use_packages(network, tmp_path)
    assert error(velocity(clip.latents, torch.tensor([499])), eager) < 1e-4


@pytest.mark.slow
def test_every_block_traces_as_one_graph(bench, tiny):
    network, vae, clip = (
        bench.seeded(AnimationNetwork, tiny),
        bench.seeded_vae((4, 4, 4, 4), 1, 2),
        compilation.random_clip(tiny),
    )

    def run():
        previous, generator = torch.zeros(2, 3, 32, 32), torch.Generator().manual_seed(0)
        return sampler.sample_clip(network, vae, clip.subject, previous, clip.windows, Settings(steps=2), generator)

    eager, graphs = run(), []
    compilation.compile_blocks(network, vae)
    with torch.compiler.set_stance(force_backend=lambda graph, _inputs: graphs.append(graph) or graph):
        assert error(run(), eager) < 1e-4
    assert 8 < len(graphs) < 2 * len(compilation.repeated_blocks(network))


@pytest.mark.cuda
@pytest.mark.parametrize(("queries", "keys", "width"), [(18, 18, 40), (16, 18, 80), (30, 32, 160), (2, 4, 4)])
def test_short_attention_equals_its_twin(queries, keys, width):
    from talking.portrait.hallo2.kernels import short_attention

    inputs = [torch.randn(70, length, 8, width, device="cuda").half() for length in (queries, keys, keys)]
    twin = F.scaled_dot_product_attention(*(x.double().transpose(1, 2) for x in inputs)).transpose(1, 2)
    assert error(short_attention(*inputs), twin) < 1e-3


@pytest.mark.cuda
@pytest.mark.parametrize("width", [64, 320, 640])
def test_the_fused_gate_equals_its_twin(width):
    from talking.portrait.hallo2.kernels import FusedGEGLU

    twin = GEGLU(width, 4 * width).cuda().half().requires_grad_(False)
    tokens = torch.randn(3, 111, width, device="cuda").half()
    assert error(FusedGEGLU(twin)(tokens), twin.double()(tokens.double())) < 1e-3
