"""`talking train speech`, or `accelerate launch -m talking.speech_training.train`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import save_file
from scipy.ndimage import find_objects, label
from torch import Tensor
from torch.nn.functional import interpolate, smooth_l1_loss

from talking.errors import TalkingError
from talking.face.articulation import OPENING, articulation_of
from talking.face.pose import TEMPLATE_FILE, Template, to_face_space
from talking.files import PathLike, replacing
from talking.footage.clips import Clip, find_videos, recipe_of, track_clips
from talking.media.audio import FPS, SAMPLES_PER_FRAME
from talking.models import processes
from talking.options import Train
from talking.progress import Progress, silent
from talking.speech import whisper
from talking.speech.model import UNIT, VERSION, WINDOW, Articulator, hear
from talking.speech_training.settings import SpeechSettings
from talking.speech_training.takes import make_sentences, make_take
from talking.speech_training.template import build_template
from talking.threads import torch_in_order
from talking.training.command import Trainer
from talking.training.loop import TrainingModule, train
from talking.training.rows import stored_rows
from talking.training.runs import claim_result, work_folder

_TAKE = np.dtype([("features", "f2", (WINDOW, whisper.FEATURES)), ("values", "f4", (WINDOW, 4))])


class SpeechModule(TrainingModule):
    def __init__(self, takes: np.ndarray, steps: int) -> None:
        super().__init__()
        self.takes, self.steps, self.articulator = takes, steps, Articulator()

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        chosen, start = random.integers(len(self.takes), size=12), random.integers(WINDOW // 2 + 1)
        device = self.device
        features = torch.from_numpy(self.takes["features"][chosen, start : start + WINDOW // 2]).to(device).float()
        target = torch.from_numpy(self.takes["values"][chosen, start : start + WINDOW // 2]).to(device)
        target = target / target.new_tensor(UNIT)
        # Heavy noise leaves only the features' strongest directions, which are the ones that other voices share.
        found = self.articulator(features + 2 * torch.randn_like(features[0])).float()
        # Where the lips meet, aim below zero, so that an unsure answer still shuts them.
        shut = (target < 0.15) & (torch.arange(4, device=device) == OPENING)
        error = torch.where(shut, 2 * (found + 0.3).clamp_min(0), found - target)
        weight = target.new_tensor([0.5, 2, 0.5, 0.5])
        change = torch.where(shut, found.clamp_min(0), found - target).diff(dim=1)
        return {
            name: (weight * smooth_l1_loss(part, torch.zeros_like(part), reduction="none", beta=0.3)).mean()
            for name, part in (("position", error), ("velocity", change))
        }

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1e-3, weight_decay=0.2, fused=True)

    def rate(self, step: int, group: dict[str, object]) -> float:
        return min((step + 1) / 100, 1 - step / self.steps)

    @torch.no_grad()
    def finished(self) -> Articulator:
        """An unsure network mumbles, so its outputs are scaled up to the size of the real movements."""
        model, takes = self.articulator.cpu(), self.takes[:200]
        found = model(torch.tensor(takes["features"]).float())
        found[..., OPENING].clamp_(min=0)
        gains = (torch.tensor(takes["values"]) / torch.tensor(UNIT)).abs().mean((0, 1)) / found.abs().mean((0, 1))
        for parameter in model.exit.parameters():
            parameter.transpose(0, -1).mul_(gains.nan_to_num(1).clamp(1, 1.5))
        return model


def _runs(clip: Clip) -> list[slice]:
    """The stretches of half a second or more in which the face is seen."""
    return [run for (run,) in find_objects(label(clip.found)[0]) if run.stop - run.start >= FPS // 2]


def _record_takes(clips: list[Clip], template: Template, settings: SpeechSettings, first: int) -> Iterator[np.ndarray]:
    sentences = []
    for clip in clips:
        samples = clip.sound.read()
        for run in _runs(clip):
            seen = articulation_of(to_face_space(clip.points[run], template.shape)[0], template.with_opening)
            sentences += make_sentences(samples[run.start * SAMPLES_PER_FRAME : run.stop * SAMPLES_PER_FRAME], seen)
    if not sentences:
        raise TalkingError("The footage is silent wherever the face is seen.")
    device = processes().device
    whisper.encoder(device)  # loaded here, so that the threads share one

    def record(index: int) -> np.ndarray:
        sound, values = make_take(sentences, np.random.default_rng([settings.seed, index]))
        mel = interpolate(whisper.log_mel(torch.from_numpy(sound)[None].to(device)), 4 * WINDOW, mode="linear")
        return np.array((hear(mel)[0].half().cpu().numpy(), values), _TAKE)

    return torch_in_order(record, range(first, settings.takes))


def train_speech(
    footage: Sequence[PathLike],
    output: PathLike,
    settings: SpeechSettings,
    progress: Progress = silent,
    report: Callable[[str], None] = print,
    overwrite: bool = False,
) -> Path:
    """Write a speech model and face template to the folder `output`."""
    output = claim_result(Path(output) / "speech.json", overwrite).parent
    videos, every = find_videos(footage), settings.hold_out_every
    held_out = videos[::every] if every and len(videos) > every else []
    videos = [video for video in videos if video not in held_out]
    recipe = recipe_of(videos) | asdict(settings)
    with processes().main_process_first():
        work = work_folder(output, recipe, overwrite=overwrite)
        clips, notes = track_clips(videos, progress)
        if not (tracks := [clip.points[run] for clip in clips for run in _runs(clip)]):
            raise TalkingError("No clip shows the face for half a second without a break.")
        for note in notes:
            report(note)
        template = build_template(tracks)
        record = partial(_record_takes, clips, template, settings)
        takes = stored_rows(work / "takes.rows", _TAKE, settings.takes, record, "Listening", progress)
    torch.manual_seed(settings.seed)
    module = SpeechModule(takes, settings.steps)
    train(module, settings.steps, work, settings.seed, progress)
    if processes().is_main_process:
        about = {"version": VERSION, **asdict(settings), "clips": len(clips), "held_out": [v.name for v in held_out]}
        with (  # all are written before any takes its place
            replacing(output / "speech.json") as listing,
            replacing(output / TEMPLATE_FILE) as shapes,
            replacing(output / "articulator.safetensors") as weights,
        ):
            listing.write_text(json.dumps(about, indent=1) + "\n")
            save_arrays(template._asdict(), shapes)
            save_file(module.finished().state_dict(), weights)
    return output


TRAINER = Trainer(Train, SpeechSettings, train_speech)

if __name__ == "__main__":
    TRAINER.main()
