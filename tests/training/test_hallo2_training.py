import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import talking
from talking import TalkingError
from talking.cli import main
from talking.footage import shots
from talking.media.video import read_frames
from talking.portrait.enhancer_training.faces import degrade
from talking.portrait.enhancer_training.networks import Autoencoder, Critic
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.hallo2 import sampler, weights
from talking.portrait.hallo2.checkpoint import own_path
from talking.portrait.hallo2.config import AdapterConfig, RestorerConfig
from talking.portrait.hallo2.masks import face_masks
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Settings
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2_training import objective
from talking.portrait.hallo2_training.captions import read_captions
from talking.portrait.hallo2_training.examples import Batch

PORTRAIT = Path(__file__).parents[2] / "examples" / "portrait.jpg"


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory, footage):
    """Prepared shots stay out of the user's cache. Models are still found there."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        for module in ("hallo2_training.preparation", "hallo2_training.captions", "enhancer_training.train"):
            patch.setattr(f"talking.portrait.{module}.cache_folder", lambda name: folder / name)
        yield folder


@pytest.fixture
def trained(footage, checkpoint, small, tmp_path):
    def train(trainer, *changes, name="model", start=checkpoint, videos=footage, flags=()):
        changes = [*small[trainer], *(f"--set={change}" for change in changes), *map(str, flags)]
        main(["train", trainer, str(videos), "-o", str(tmp_path / name), "--checkpoint", str(start), *changes])
        return tmp_path / name

    return train


@pytest.fixture
def animated(save_sound, said, tmp_path):
    def animate(checkpoint, **options):
        audio = save_sound(tmp_path / "short.wav", said[8000:10_000])
        options = {"engine": "hallo2", "steps": 2, "checkpoint": checkpoint} | options
        return np.stack(list(read_frames(talking.render_portrait(PORTRAIT, audio, tmp_path / "o.mp4", **options).path)))

    return animate


def changed(a, b, name):
    a, b = (load_file(own_path(folder, name)) for folder in (a, b))
    return {key for key in a if not torch.equal(a[key], b[key])}


@pytest.fixture(scope="module")
def batch(tiny):
    torch.manual_seed(0)
    masks = face_masks(np.random.default_rng(0).uniform(8, 24, (478, 2)), 32, tiny)
    return Batch(
        frames=torch.randn(3, 4, 4, 4, 4),
        portrait=torch.randn(3, 4, 4, 4),
        identity=torch.randn(3, 512),
        region=masks.region * torch.rand(3, 1, 1),
        masks=[level * torch.rand(3, 1, 1) for level in masks.levels],
        motion=torch.randn(3, 2, 4, 4, 4),
        audio=torch.randn(3, 4, 5, 2, 8),
        text=torch.randn(3, 8),
    )


def part(group, index):
    return type(group)(*([t[index] for t in one] if isinstance(one, list) else one[index] for one in group))


@pytest.mark.parametrize("guided", [True, False])
def test_samples_do_not_mix_and_each_has_its_own_weight(bench, tiny, batch, guided):
    network = bench.seeded(AnimationNetwork, tiny)
    adapter = bench.seeded(TextAdapter, AdapterConfig(tiny.attending_widths, 8, 8))
    draws = objective.draw(batch, 0.2, 0.3)._replace(timesteps=torch.tensor([5, 400, 999]))
    together, expected = objective.sample_losses(network, adapter, batch, draws, guided)
    alone = [objective.sample_losses(network, adapter, part(batch, [i]), part(draws, [i]), guided)[0] for i in range(3)]
    assert torch.allclose(together, torch.cat(alone), rtol=1e-4)
    share = sampler.make_scheduler(1).alphas_cumprod[draws.timesteps]
    ratio, errors = share / (1 - share), (expected - batch.frames).square().flatten(1).mean(1) / (1 - share)
    assert torch.allclose(together, (ratio + 1).clamp_max(5) / (ratio + 1) * errors, rtol=1e-3)


@pytest.mark.parametrize("guided", [True, False])
def test_training_gives_the_network_what_the_sampler_will(bench, tiny, batch, guided):
    network, one = bench.seeded(AnimationNetwork, tiny), part(batch, [0])
    one = one._replace(identity=one.identity * 0)  # so that it does not matter which pictures are told it
    masks = sampler.Masks(one.region[0], [level[0] for level in one.masks])
    subject = sampler.Subject(one.portrait, one.identity[0], masks)
    sampled = sampler.guidance_conditions(network, subject, one.motion[0], one.audio[0], Settings())[guided]
    taught, denoiser = (
        objective.conditions_of(network, None, one, objective.draw(one, 0, 0), guided),
        network.denoising_unet,
    )
    a, b = (denoiser(one.frames, torch.tensor([500]), denoiser.prepare(given)) for given in (sampled, taught))
    assert torch.allclose(a, b, atol=1e-4)


def test_recomputation_gives_the_same_gradients(bench, tiny, batch):
    draws, gradients = objective.draw(batch, 0.2, 0), []
    for recompute in (False, True):
        network = bench.seeded(AnimationNetwork, tiny).requires_grad_()
        network.reference_unet.recompute = network.denoising_unet.recompute = recompute
        objective.sample_losses(network, None, batch, draws)[0].sum().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.parameters()]))
    assert torch.allclose(*gradients, atol=1e-6) and gradients[0].abs().max() > 0.01


def test_an_untrained_adapter_changes_nothing_and_a_trained_one_follows_the_prompt(
    trained, animated, checkpoint, tiny, tmp_path
):
    weights.save(TextAdapter(AdapterConfig(tiny.attending_widths, 8)), tmp_path / "new.safetensors")
    plain = animated(checkpoint)
    assert np.array_equal(animated(checkpoint, adapter=tmp_path / "new.safetensors", prompt="smiling"), plain)
    folder = trained("hallo2", "appearance_steps=0", 'motion_trains="adapter"', "network.clip_frames=16")
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["adapter.safetensors"]
    smiling, calm = (
        animated(checkpoint, adapter=folder / "adapter.safetensors", prompt=p) for p in ("smiling", "calm")
    )
    assert not np.array_equal(smiling, calm) and not np.array_equal(smiling, plain)


def test_each_stage_trains_its_own_layers_and_the_folder_stands_alone(trained, animated, checkpoint, capsys):
    first = trained("hallo2", "motion_steps=0", name="first")
    report = capsys.readouterr().err
    assert all(
        said in report for said in ("mute.mp4: the file has no sound", "Left out 5 frames", "3 shots from 2 of 3")
    )
    second = trained("hallo2", "appearance_steps=0", "hold_out_every=2", "test_examples=2", start=first)
    assert "with shuffled audio" in capsys.readouterr().err
    moving = {name for name in load_file(own_path(first, "hallo2")) if "audio" in name or ".motion." in name}
    appearance, motion = changed(checkpoint, first, "hallo2"), changed(first, second, "hallo2")
    assert {name.split(".")[0] for name in appearance} == {
        "reference_unet",
        "denoising_unet",
        "imageproj",
        "face_locator",
    }
    assert not appearance & moving and motion == {name for name in moving if not name.endswith(".pe")}
    assert list(second.with_name("model.work").glob("hallo2/stage-2/previews/*.jpg"))
    assert len(animated(second, adapter=second / "adapter.safetensors", prompt="calm")) == 4


def test_the_released_container_is_a_start(trained, checkpoint, tiny, tmp_path, monkeypatch):
    released = shutil.copytree(checkpoint, tmp_path / "released")
    state = load_file(own_path(checkpoint, "hallo2"))
    torch.save({name: tensor.half() for name, tensor in state.items()}, released / "hallo2" / "net.pth")
    own_path(released, "hallo2").unlink()
    monkeypatch.setattr("talking.portrait.hallo2.checkpoint.Checkpoint.config", lambda *_: tiny)
    made = load_file(own_path(trained("hallo2", "appearance_steps=0", start=released), "hallo2"))
    name = "denoising_unet.conv_in.weight"
    assert made[name].dtype == torch.float32 and torch.equal(made[name], state[name].half().float())


def test_from_scratch_the_loss_falls_and_no_recogniser_is_needed(trained, animated, checkpoint, tmp_path, capsys):
    free = shutil.copytree(checkpoint, tmp_path / "free", ignore=shutil.ignore_patterns("face_analysis"))
    shape = "widths=[8,8], layers=1, heads=1, groups=2, context_width=8, audio_tokens=2, audio_hidden=8, size=32"
    losses = []
    for rate in (0, 0.01):
        changes = f"network={{{shape}, uses_identity=false, locator_widths=[2,2,2,2]}}", f"learning_rate={rate}"
        changes += "scratch=true", "appearance_steps=30", "motion_steps=2", "hold_out_every=2", "test_examples=8"
        folder = trained("hallo2", *changes, name=str(rate), start=free)
        losses.append(float(capsys.readouterr().err.split("8 clips: ")[1].split()[0]))
    assert losses[1] < 0.9 * losses[0] and len(animated(folder)) == 4


def test_preparation_is_kept_and_resumes_within_a_video(trained, cache, full_disk, monkeypatch):
    before = set(cache.rglob("*"))
    with full_disk(10_000), pytest.raises(SystemExit, match=r"safetensors: cannot be written"):
        trained("hallo2", "patch_drop=0.5")
    whole = load_file(own_path(trained("hallo2", "patch_drop=0.5"), "hallo2"))
    files = {
        path: path.stat().st_mtime_ns for path in set(cache.rglob("0*.safetensors")) - before if "shots" in str(path)
    }
    last = max(files, key=lambda path: path.name)
    stored = load_file(last)
    clean = stored["latents"][: 4 * len(stored["motion"]) : 4]
    assert clean.shape == stored["motion"][:, 0].shape and not torch.allclose(clean, stored["motion"][:, 0], atol=1e-3)
    for path in (last, last.with_name("video.json")):
        path.unlink()
    again = load_file(own_path(trained("hallo2", "patch_drop=0.5", name="again"), "hallo2"))
    assert [path for path, time in files.items() if path.stat().st_mtime_ns != time] == [last] and len(files) == 3
    assert all(torch.equal(whole[name], again[name]) for name in whole)


def test_the_enhancer_trains_from_scratch_and_then_its_temporal_layers_alone(trained, animated, capsys):
    own = trained("enhancer", "hold_out_every=3", "test_examples=2")
    report = capsys.readouterr().err
    assert "from 3 of 3 videos" in report and "dB restored" in report  # it needs no sound
    changes = "scratch=false", "temporal_only=true", "codebook_steps=0", "fusion_steps=0"
    tuned = trained("enhancer", *changes, name="tuned", start=own)
    assert changed(own, tuned, "restorer") == {
        name for name in load_file(own_path(own, "restorer")) if ".temp_" in name
    }
    assert animated(tuned, four_k=True, hallo2={"long_side": 128}).shape[:2] == (4, 128)
    weights.save(Autoencoder(replace(RestorerConfig(32, (4, 4, 8), 2, 16, 4), heads=1)), own_path(own, "codebook"))
    with pytest.raises(SystemExit, match="not the codebook"):
        trained("enhancer", *changes, name="wrong", start=own)


def test_the_critic_and_the_maker_learn_apart():
    critic, made = Critic(RestorerConfig(32, (4, 4, 8), 2)), torch.randn(1, 3, 32, 32, requires_grad=True)
    for loss, learners in zip(
        critic.losses(made, torch.randn(1, 3, 32, 32)), ([made], [critic[0].weight]), strict=True
    ):
        gradients = torch.autograd.grad(loss, [made, critic[0].weight], allow_unused=True)
        assert [gradient is not None for gradient in gradients] == [learners[0] is made, learners[0] is not made]


def test_degradation_runs_from_mild_to_harsh(footage):
    clip = next(read_frames(footage / "mute.mp4"))[None]
    random = np.random.default_rng(0)
    errors = [np.abs(degrade(clip, EnhancerSettings(), random) - clip.astype(int)).mean() for _ in range(30)]
    assert max(errors) > 3 * min(errors) > 0


@pytest.mark.parametrize(
    ("trainer", "changes", "message"),
    [
        ("hallo2", ["network.heads=1"], "network.heads is 2 in the weights"),
        ("hallo2", ["network.size=33"], "multiple of 16"),
        ("hallo2", ["scratch=true", "network.widths=[30]"], "must divide"),
        ("hallo2", ["scratch=true", "network.widths=[]"], "widths must be a list"),
        ("hallo2", ["scratch=true", "appearance_steps=0"], "From scratch"),
        ("hallo2", ['motion_trains="lips"'], "must be one of"),
        ("enhancer", ["fusion_steps=0"], "every part must train"),
    ],
)
def test_bad_settings_are_explained(trained, trainer, changes, message):
    with pytest.raises(SystemExit, match=message):
        trained(trainer, *changes)


def test_a_start_is_never_overwritten_and_an_adapter_needs_captions(trained, checkpoint, footage):
    with pytest.raises(SystemExit, match="would overwrite an input"):
        trained("hallo2", name=checkpoint)
    with pytest.raises(SystemExit, match="from captions"):
        trained("hallo2", videos=footage / "mute.mp4", flags=["--adapter", checkpoint / "adapter.safetensors"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_captions_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.1.txt").write_bytes("Zoë smiles,\r\nblasé \r\n".encode(encoding))
    (tmp_path / "b.MOV.TXT").write_bytes("sad".encode(encoding))
    (tmp_path / "c.txt").write_bytes("".encode(encoding))
    videos = [tmp_path / name for name in ("a.1.mp4", "b.MOV", "c.mp4", "d.mp4")]
    assert read_captions(videos) == {videos[0]: "Zoë smiles, blasé", videos[1]: "sad"}


def test_shots_end_at_cuts_gaps_and_walks():
    def face(frames, x, walk=0.0):
        return np.array([[0, 0, 0], [80, 100, 0]]) + np.c_[x + walk * np.arange(frames), np.zeros((frames, 2))][:, None]

    points = np.concatenate([face(40, 0), face(300, 50), face(5, np.nan), face(20, 50), face(80, 200, 1.5)])
    assert shots.find_shots(Path("a"), points) == [(0, 40), (40, 190), (190, 340), (365, 405), (405, 445)]
    with pytest.raises(TalkingError, match="a: no face"):
        shots.find_shots(Path("a"), points / 4)
