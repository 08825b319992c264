from dataclasses import replace

import numpy as np
import pytest
import torch

from talking.portrait.hallo2 import compilation, engine, sampler
from talking.portrait.hallo2.audio_features import AudioFeatures, Wav2Vec
from talking.portrait.hallo2.config import AdapterConfig, AnimationConfig, UpsamplerConfig
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Settings
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2.unet import Conditions
from talking.portrait.hallo2.upsampler import Upsampler

TIMESTEP = torch.tensor([499])


@pytest.fixture(scope="module")
def network(bench, tiny):
    return bench.seeded(AnimationNetwork, tiny)


@pytest.mark.parametrize(("frames", "guidance"), [(4, 3.5), (3, 3.5), (4, 1), (4, 0.5)])
def test_the_folded_step_equals_the_plain_one(bench, network, tiny, frames, guidance):
    clip = compilation.random_clip(replace(tiny, clip_frames=frames))
    conditions = sampler.guidance_conditions(network, *clip[:3], Settings(pose_weight=1.2, lip_weight=0.4))
    ours = sampler.guided_velocity(network, conditions, guidance)(clip.latents, TIMESTEP)
    plain = bench.plain_velocity(network, conditions, guidance)(clip.latents, TIMESTEP)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)


def test_a_full_size_step_is_under_the_limit_of_work(bench):
    step, once = bench.step_teraflops(AnimationConfig(), sampler.guided_velocity)
    assert step + once <= 44.8
    assert step == pytest.approx(engine.STEP_WORK, abs=0.1)


def test_samples_of_a_batch_do_not_mix_and_every_weight_has_a_gradient(bench, tiny):
    denoiser = bench.seeded(AnimationNetwork, tiny).denoising_unet.train().requires_grad_()
    sizes = [(layer.width, (24 >> 2 * layer.level)) for layer in denoiser.attending]  # of 4 x 6 latents
    assert tuple(width for width, _ in sizes) == tiny.attending_widths

    def predict(rows):
        generator = torch.Generator().manual_seed(0)

        def draw(*shape):
            return torch.rand(2, *shape, generator=generator)[rows]

        conditions = Conditions(
            identity=draw(4, 8),
            location=draw(8, 4, 6),
            portrait=[draw(1, positions, width) for width, positions in sizes],
            motion=[draw(2, positions, width) for width, positions in sizes],
            audio=draw(3, 4, 8),
            masks=[draw(24, 3), draw(6, 3)],
            text=[draw(2, width) for width, _ in sizes],
        )
        return denoiser(draw(3, 4, 4, 6), torch.tensor([10, 900])[rows], denoiser.prepare(conditions))

    both = predict([0, 1])
    torch.testing.assert_close(both, torch.cat([predict([0]), predict([1])]), atol=1e-4, rtol=1e-4)
    both.square().sum().backward()
    assert [name for name, weight in denoiser.named_parameters() if weight.grad is None] == []


def test_an_untrained_adapter_changes_nothing(network, tiny):
    clip = compilation.random_clip(tiny)
    text = TextAdapter(AdapterConfig(tiny.attending_widths, 8))(torch.randn(1, 8))
    velocities = []
    for subject in (clip.subject, clip.subject._replace(text=text)):
        conditions = sampler.guidance_conditions(network, subject, clip.motion, clip.windows, Settings())
        velocities.append(sampler.guided_velocity(network, conditions, 3.5)(clip.latents, TIMESTEP))
    torch.testing.assert_close(*velocities)


@pytest.mark.parametrize("steps", [1, 3, 61, 103, 1000])
def test_every_count_of_steps_has_valid_timesteps(steps):
    timesteps = sampler.make_scheduler(steps).timesteps
    assert (len(timesteps), timesteps[0]) == (steps, 999)
    assert timesteps[-1] >= 0


def test_patch_drop_spares_the_face():
    region = torch.zeros(64, 64)
    region[:, :32] = 0.01
    dropped = sampler.drop_patches(torch.ones(2, 3, 64, 64), region, 0.25, torch.Generator().manual_seed(0))
    assert dropped[..., :32].all()
    assert dropped[..., 32:].mean() == pytest.approx(0.75, abs=0.03)
    assert (dropped == dropped[0, 0]).all()


@pytest.mark.parametrize("samples", [60 * 16_000 - 5, 60 * 16_000 + 5, 61 * 16_000])
def test_audio_windows_cross_from_one_minute_to_the_next(checkpoint, samples):
    wav2vec = Wav2Vec(checkpoint / "wav2vec" / "wav2vec2-base-960h")
    sound = np.random.default_rng(0).normal(size=samples).astype("f4")
    windows = AudioFeatures(wav2vec, sound, 1536).windows(1488, 48)
    assert windows.shape == (48, 5, 2, 8)
    assert windows.isfinite().all()
    assert torch.equal(windows[2:, 0], windows[:-2, 2])
    assert torch.equal(windows[-1, 2], windows[-1, 4])
    assert torch.equal(windows[:12, 2], wav2vec(torch.tensor(sound[: 60 * 16_000]))[1488:])


def test_tiles_leave_no_seam(bench):
    upsampler, picture = bench.seeded(Upsampler, UpsamplerConfig(4, 2, 1)), torch.rand(1, 3, 100, 70)
    torch.testing.assert_close(upsampler.tiled(picture, tile=32), upsampler(picture))
    assert upsampler.tiled(picture[..., 1:, 1:], tile=32).shape == (1, 3, 198, 138)
