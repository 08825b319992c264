"""`talking train hallo2`, or `accelerate launch -m talking.portrait.hallo2_training.train`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from talking.errors import TalkingError
from talking.files import PathLike
from talking.footage.clips import find_videos
from talking.footage.shots import digest, hold_out, prepare_shots
from talking.models import processes
from talking.options import TrainHallo2
from talking.portrait.hallo2 import sampler, weights
from talking.portrait.hallo2.checkpoint import fingerprint, own_path, reading, stored_config
from talking.portrait.hallo2.config import AdapterConfig, AnimationConfig
from talking.portrait.hallo2.loaded import Networks
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Runtime
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2_training import held_out
from talking.portrait.hallo2_training.captions import embed_captions, read_captions
from talking.portrait.hallo2_training.examples import Examples
from talking.portrait.hallo2_training.module import Hallo2Module
from talking.portrait.hallo2_training.preparation import Preparation
from talking.portrait.hallo2_training.settings import Hallo2Settings
from talking.progress import Progress, silent
from talking.training.command import Trainer
from talking.training.loop import train
from talking.training.runs import claim_result, work_folder
from talking.training.settings import reshaped

_FREE = ("size", "clip_frames", "uses_identity")  # no tensor's shape depends on these


def train_hallo2(
    footage: Sequence[PathLike],
    output: PathLike,
    settings: Hallo2Settings,
    checkpoint: PathLike | None = None,
    adapter: PathLike | None = None,
    progress: Progress = silent,
    report: Callable[[str], None] = print,
    overwrite: bool = False,
) -> Path:
    """Train into the folder `output`, for `talking portrait --checkpoint`, or carry on with that.

    `checkpoint` and `adapter` are what to start from, as that command takes them; by default the released weights.
    """
    output, videos, group = Path(output), find_videos(footage), processes()
    captions = read_captions(videos) if settings.motion_steps else {}
    if not captions and (adapter or settings.motion_trains == "adapter"):
        raise TalkingError("The text adapter learns in stage 2 from captions, such as talk.txt beside talk.mp4.")
    frozen = Networks(Runtime(Path(checkpoint) if checkpoint else None, Path(adapter) if adapter else None))
    with group.main_process_first():
        config = _config(frozen, settings)
        start = None if settings.scratch else frozen.checkpoint.file("hallo2")
        if settings.changes_network:
            claim_result(own_path(output, "hallo2"), overwrite, start)
        if captions:
            claim_result(output / "adapter.safetensors", overwrite, frozen.runtime.adapter)
        if adapter and stored_config(Path(adapter), AdapterConfig).widths != config.attending_widths:
            raise TalkingError(f"{adapter}: the adapter was made for a model of another shape.")
        preparation = Preparation(frozen, config, settings.patch_drop, settings.motion_stride)
        embedded = embed_captions(captions, frozen.checkpoint, progress)

    shots, notes = prepare_shots(videos, preparation.cache, preparation, progress)
    shots, held = hold_out(shots, settings.hold_out_every)
    captioned = {shot.video for shot in shots} & set(captions)
    if captions and not captioned:
        raise TalkingError("Every video with a caption was left out or held out, so the text adapter cannot learn.")
    for note in notes + [f"{len(captioned)} videos have captions, which train the text adapter."] * bool(captions):
        report(note)
    recipe = {
        "footage": digest(shots),
        "captions": digest(shots, captions),
        "start": [fingerprint(Path(file)) for file in (start, adapter) if file],
    }
    with group.main_process_first():
        work = work_folder(output, recipe | asdict(settings), "hallo2", overwrite)

    torch.manual_seed(settings.seed)
    network = weights.load(AnimationNetwork, config, start) if start else _untrained(config)
    examples, text = Examples(shots, config, settings.motion_stride, embedded), None
    if captions:
        text = frozen.adapter if adapter else TextAdapter(AdapterConfig(config.attending_widths, examples.text_width))

    def decode(latents: Tensor) -> Tensor:
        return sampler.decode(frozen.vae, latents)

    for name, moving in (("stage-1", False), ("stage-2", True)):
        module = Hallo2Module(network, text if moving else None, examples, settings, moving, decode)
        if module.steps:
            train(module, module.steps, work / name, settings.seed + moving, progress)
    if not group.is_main_process:
        return output
    results: dict[Path, torch.nn.Module] = {output / "adapter.safetensors": text} if text else {}
    if settings.changes_network:
        frozen.checkpoint.share(output, ["hallo2"])
        results[own_path(output, "hallo2")] = network
    weights.save_together(results)
    if settings.scratch and not settings.motion_steps:
        report("Without stage 2 the model does not hear yet. Carry on from it with --checkpoint.")
    if held and settings.motion_steps:
        module.to(group.device)
        tests = Examples(held, config, settings.motion_stride, embedded)
        report(held_out.describe(held_out.audio_losses(network, text, tests, settings.test_examples, progress)))
    return output


def _config(frozen: Networks, settings: Hallo2Settings) -> AnimationConfig:
    if not settings.scratch:
        config = reshaped(frozen.config, settings.network, _FREE)
        if config != frozen.config and not settings.changes_network:
            raise TalkingError("Training only the adapter leaves the network as it is; remove the network settings.")
        return config
    with reading(path := frozen.checkpoint.folder("wav2vec") / "config.json"):
        ears = json.loads(path.read_bytes())
    heard = AnimationConfig(wav2vec_layers=ears["num_hidden_layers"], wav2vec_width=ears["hidden_size"])
    return reshaped(heard, settings.network, [name for name in asdict(heard) if not name.startswith("wav2vec")])


def _untrained(config: AnimationConfig) -> AnimationNetwork:
    network = AnimationNetwork(config)
    for layer in (network.denoising_unet.conv_out, network.face_locator.conv_out):
        for weight in layer.parameters():
            torch.nn.init.zeros_(weight)
    return network


TRAINER = Trainer(TrainHallo2, Hallo2Settings, train_hallo2)

if __name__ == "__main__":
    TRAINER.main()
