"""Full-size networks with seeded weights, against what the release computes with the same."""

import gzip
import json
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL
from diffusers.models.embeddings import SinusoidalPositionalEmbedding
from PIL import Image

from talking import models
from talking.portrait.hallo2 import sampler, weights
from talking.portrait.hallo2.audio_features import AudioFeatures, Wav2Vec
from talking.portrait.hallo2.config import AnimationConfig, RestorerConfig, UpsamplerConfig
from talking.portrait.hallo2.masks import Masks, face_masks
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.settings import Settings
from talking.portrait.hallo2.upsampler import Upsampler

pytestmark = pytest.mark.parity

PARTS = ("background", "face", "lip")


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def release(shared):
    folder = shared / "reference" / "hallo2"
    seeded = SimpleNamespace(**runpy.run_path(folder / "seeded_weights.py"))
    assert seeded.digest() == seeded.DIGEST

    def manifest(name):
        return json.loads(gzip.decompress((folder / f"manifest_{name}.json.gz").read_bytes()))["tensors"]

    def tensor(key, entry, dtype):
        if entry.get("computed"):
            return SinusoidalPositionalEmbedding(entry["shape"][2], entry["shape"][1]).pe
        return torch.from_numpy(seeded.weight(key, entry["shape"])).to(dtype)

    return SimpleNamespace(
        manifest=manifest,
        state=lambda name, dtype: {key: tensor(key, entry, dtype) for key, entry in manifest(name).items()},
        golden=lambda name: np.load(folder / f"{name}.npz"),
        normal=lambda name, *shape: torch.from_numpy(seeded.normal(name, shape)),
        uniform=lambda name, *shape: torch.from_numpy(seeded.uniform(name, shape)),
        image=seeded.image,
        waveform=seeded.waveform,
    )


@pytest.fixture(scope="module")
def network(release, tmp_path_factory):
    path = tmp_path_factory.mktemp("release") / "net.pth"
    torch.save(release.state("net", torch.float16), path)
    loaded = weights.load(AnimationNetwork, AnimationConfig(), path)
    path.unlink()
    return loaded


@pytest.fixture(scope="module")
def wav2vec():
    return Wav2Vec(models.locate("wav2vec"))


def assert_matches(actual, golden, tolerance):
    assert tuple(actual.shape) == golden.shape
    error = np.linalg.norm(np.asarray(actual, np.float64) - golden) / np.linalg.norm(golden)
    print(f"error {error:.1e} of {tolerance:.0e}")
    assert error <= tolerance


def pixels(image):
    return torch.tensor(np.asarray(image)).permute(2, 0, 1) / 127.5 - 1


@pytest.mark.parametrize(
    ("name", "kind", "config", "skipped"),
    [
        ("net", AnimationNetwork, AnimationConfig(), 140 + 20),  # five motion modules, and ReferenceNet's tail
        ("net_g", Restorer, RestorerConfig(), 0),
        ("rrdb", Upsampler, UpsamplerConfig(), 0),
    ],
)
def test_manifest(release, name, kind, config, skipped):
    with torch.device("meta"):
        ours = kind(config)
        released = {key: torch.empty(entry["shape"]) for key, entry in release.manifest(name).items()}
    renamed = weights.from_release(released, ours)
    assert {key: value.shape for key, value in renamed.items()} == {
        key: value.shape for key, value in ours.state_dict().items()
    }
    assert len(released) - len(renamed) == skipped


def test_scheduler(release):
    golden, scheduler = release.golden("scheduler"), sampler.make_scheduler(40)
    assert scheduler.timesteps.tolist() == golden["timesteps"].tolist()
    assert_matches(scheduler.alphas_cumprod, golden["alphas_cumprod"], 1e-5)
    shape = (1, 4, 2, 4, 4)
    velocities = (release.normal(f"scheduler.v.{step}", *shape) for step in range(40))
    trajectory = sampler.denoise(lambda *_: next(velocities), release.normal("scheduler.sample", *shape), 40)
    assert_matches(torch.stack(list(trajectory)), golden["trajectory"], 1e-5)


@pytest.mark.parametrize("case", ["centre", "edge"])
def test_masks(release, case):
    golden = release.golden("masks")
    masks = face_masks(golden[f"{case}.landmarks"], 600, AnimationConfig())
    assert np.abs((masks.region * 255).round().numpy() - golden[f"{case}.face_region"]).max() <= 1
    for level, mask in enumerate(masks.levels):
        expected = np.stack([golden[f"{case}.mask_{part}_{level}"] for part in PARTS], axis=1)
        assert np.abs((mask * 255).round().numpy() - expected).max() <= 1


def test_wav2vec(release, wav2vec):
    golden, samples = release.golden("wav2vec"), release.waveform("wav2vec.audio", 13_000)
    windows = AudioFeatures(wav2vec, samples, 21).windows(0, 21)
    assert_matches(windows[:, 2], golden["features"], 1e-4)
    assert_matches(windows[..., ::64], golden["windows_probe"], 1e-4)
    assert_matches(AudioFeatures(wav2vec, samples, 32).windows(0, 32)[:, 2], golden["features_padded"], 1e-4)


def test_restorer(release, tmp_path):
    state = release.state("net_g", torch.float32)
    torch.save({"params": {}, "params_ema": state}, tmp_path / "net_g.pth")
    restorer, golden = weights.load(Restorer, RestorerConfig(), tmp_path / "net_g.pth"), release.golden("restorer")
    features, skips = restorer.encoder(
        torch.stack([pixels(release.image(f"restorer.frame_{i}", 512)) for i in range(3)])
    )
    logits = restorer.predict(features[None])[0]
    assert_matches(features[:, ::8], golden["encoder_probe"], 1e-4)
    assert_matches(logits[..., ::16], golden["logits_probe"], 1e-4)
    assert logits.argmax(-1).tolist() == golden["codes"].tolist()
    for name, fidelity in (("output_w1", 1.0), ("output_w05", 0.5)):
        restored = restorer.decode(logits.argmax(-1), features, skips, fidelity)
        assert_matches(restored[None, ..., ::7, ::7], golden[name], 1e-4)


def test_upsampler(release, tmp_path):
    torch.save({"params_ema": release.state("rrdb", torch.float32)}, tmp_path / "x2.pth")
    upsampler = weights.load(Upsampler, UpsamplerConfig(), tmp_path / "x2.pth")
    picture = pixels(release.image("rrdb.input", 32))[None] / 2 + 0.5
    assert_matches(upsampler.tiled(picture), release.golden("rrdb")["output"], 1e-4)


def test_projections(release, network):
    golden = release.golden("projections")
    assert_matches(network.imageproj(release.normal("image_proj.input", 2, 512)), golden["image_proj"], 1e-5)
    assert_matches(network.imageproj(torch.zeros(1, 512)), golden["image_proj_null"], 1e-5)
    assert_matches(network.audioproj(release.normal("audio_proj.input", 1, 2, 5, 12, 768)), golden["audio_proj"], 1e-5)
    regions = release.uniform("face_locator.input", 1, 3, 2, 64, 64)[0].transpose(0, 1)
    assert_matches(network.face_locator(regions).transpose(0, 1)[None], golden["face_locator"], 1e-5)


def step_inputs(release, network, name, frames):
    region = (release.uniform(f"{name}.face_region", 16, 16) > 0.5).float().kron(torch.ones(8, 8))
    levels = [
        torch.stack([release.uniform(f"{name}.mask_{part}_{level}", (16 >> level) ** 2) for part in PARTS], dim=1)
        for level in range(4)
    ]
    subject = sampler.Subject(
        release.normal(f"{name}.reference", 1, 4, 16, 16),
        release.normal(f"{name}.face_embedding", 512),
        Masks(region, levels),
    )
    conditions = sampler.guidance_conditions(
        network,
        subject,
        release.normal(f"{name}.motion", 2, 4, 16, 16),
        release.normal(f"{name}.audio", frames, 5, 12, 768),
        Settings(pose_weight=1.2, face_weight=0.7, lip_weight=1.5),
    )
    return release.normal(f"{name}.latents", 1, 4, frames, 16, 16).transpose(1, 2), conditions


def both_passes(network, latents, conditions):
    denoiser = network.denoising_unet
    return torch.cat([denoiser(latents, torch.tensor([499]), denoiser.prepare(one)) for one in conditions]).transpose(
        1, 2
    )


def test_step(release, network):
    golden = release.golden("step")
    latents, conditions = step_inputs(release, network, "step", 4)
    prediction = both_passes(network, latents, conditions)
    assert_matches(prediction, golden["prediction"], 1e-4)
    assert_matches(prediction, golden["prediction_float32_bank"], 1e-4)
    guided = sampler.guided_velocity(network, conditions, 3.5)(latents, torch.tensor([499]))
    assert_matches(guided.transpose(1, 2), golden["guided"], 1e-4)
    stepped = sampler.make_scheduler(40).step(guided, 499, latents).prev_sample
    assert_matches(stepped.transpose(1, 2), golden["next_latents"], 1e-4)


def test_step_of_16_frames(release, network):
    prediction = both_passes(network, *step_inputs(release, network, "step16", 16))
    assert_matches(prediction, release.golden("step")["prediction_16_frames"], 1e-4)


def test_pipeline(release, network, wav2vec):
    golden, vae = release.golden("pipeline"), AutoencoderKL.from_pretrained(models.locate("vae"))
    picture = Image.fromarray(release.image("pipeline.portrait", 160)).resize((128, 128), Image.Resampling.BILINEAR)
    previous = pixels(picture).expand(2, -1, -1, -1)
    masks = face_masks(golden["landmarks"], 160, AnimationConfig(size=128))
    subject = sampler.Subject(sampler.encode(vae, previous[:1]), release.normal("pipeline.face_embedding", 512), masks)
    features = AudioFeatures(wav2vec, release.waveform("pipeline.audio", 4200)[:4192], 8)
    assert_matches(features.windows(0, 8)[:, 2], golden["audio_features"], 1e-3)
    assert_matches(masks.region, golden["face_region"], 1e-3)
    for level, mask in enumerate(masks.levels):
        assert_matches(mask, np.stack([golden[f"mask_{part}_{level}"] for part in PARTS], axis=1), 1e-3)

    motion, context = [], []
    vae.encoder.register_forward_pre_hook(lambda _, inputs: motion.append(inputs[0]))
    hook = network.reference_unet.register_forward_pre_hook(lambda _, inputs: context.append(inputs[0][:3]))
    generator, steps, clips = torch.Generator().manual_seed(42), [], []
    for start in (0, 4):
        windows, keep = features.windows(start, 4), lambda _, latents: steps.append(latents[0].transpose(0, 1))
        clips.append(sampler.sample_clip(network, vae, subject, previous, windows, Settings(steps=3), generator, keep))
        previous = clips[-1][-2:]
    hook.remove()
    assert_matches(torch.stack(motion), golden["context_pixels"][:, 1:], 1e-3)
    assert_matches(torch.stack(context), golden["context_latents"], 1e-3)
    assert_matches(torch.stack(steps).unflatten(0, (2, 3)), golden["step_latents"], 1e-3)
    assert_matches(torch.cat(clips)[:7].transpose(0, 1) / 2 + 0.5, golden["video"], 1e-3)
