"""`talking train avatar`, or `accelerate launch -m talking.avatar.train`."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from talking import models
from talking.avatar.dataset import Dataset, choose_frames, prepare
from talking.avatar.model import About
from talking.avatar.seeding import plant
from talking.avatar.settings import AvatarSettings
from talking.avatar.storage import save_avatar
from talking.avatar.trainee import AvatarTrainee
from talking.files import PathLike, output_file
from talking.footage.clips import Clip, find_videos, recipe_of, track_clips
from talking.footage.labels import emotion_label
from talking.media.audio import FPS
from talking.progress import Progress, silent
from talking.training.loop import train
from talking.training.settings import work_folder

_SECONDS_A_STEP = {"cpu": 0.06, "cuda": 0.015}  # at 512 px, on two cores and on an H100


def train_avatar(
    footage: Sequence[PathLike],
    output: PathLike,
    settings: AvatarSettings | None = None,
    progress: Progress = silent,
    report: Callable[[str], None] = print,
) -> Path:
    """Train an avatar into the folder `output`, or carry on with one. `output`.work holds checkpoints and previews."""
    settings, state = settings or AvatarSettings(), models.processes()
    report = report if state.is_main_process else lambda _line: None
    videos, folder = find_videos(footage), output_file(Path(output) / "avatar.json").parent
    with state.main_process_first():
        clips, notes = track_clips(videos, progress)
        work = work_folder(folder, recipe_of(videos) | asdict(settings))
        wanted = choose_frames(clips, settings.most_frames)
        clips, wanted = (
            [c for c, keep in zip(clips, wanted, strict=True) if keep.any()],
            [keep for keep in wanted if keep.any()],
        )
        for line in [*notes, *_findings(clips, wanted, settings, state.device, work)]:
            report(line)
        models.locate("resnet")
        data = prepare(clips, wanted, settings.size, work, progress)
    for line in _adjustments(data):
        report(line)
    torch.manual_seed(settings.seed)
    switches = {name: getattr(settings, name) for name in ("esam", "emotion_feature", "position_feature")}
    clip, frame = data.sources[data.reference]
    about = About(
        settings.size,
        list(data.emotions),
        switches,
        settings.credit,
        settings.licence,
        (clips[clip].path.name, int(frame)),
    )
    trainee = AvatarTrainee(plant(data, about), data, settings)
    if train(trainee, settings.steps, work, settings.seed, progress).is_main_process:
        save_avatar(trainee.finished(), folder)
    return folder


def _findings(
    clips: list[Clip], wanted: list[np.ndarray], settings: AvatarSettings, device: torch.device, work: Path
) -> list[str]:
    found, used = sum(int(clip.found.sum()) for clip in clips), sum(int(keep.sum()) for keep in wanted)
    labels = Counter(emotion_label(clip.path) or "unlabelled" for clip in clips)
    seconds = 0.06 * used + settings.steps * _SECONDS_A_STEP.get(device.type, _SECONDS_A_STEP["cpu"])
    return [
        f"Using {used} frames from {found / FPS:.0f} s of face in {len(clips)} clips: "
        + ", ".join(f"{count} {label}" for label, count in labels.most_common())
        + ".",
        *(["That is under 10 s; more footage gives a better mouth."] if found < 10 * FPS else []),
        f"Training takes about {max(1, round(seconds / 60))} min. Previews appear in {work / 'previews'}.",
    ]


def _adjustments(data: Dataset) -> list[str]:
    delay = 1000 * float(np.median(data.offsets)) / FPS
    odd = [data.clips[number].path.name for number in np.unique(data.sources[data.other_hair, 0])]
    return [
        f"The sound {'trails' if delay >= 0 else 'leads'} the lips by {abs(delay):.0f} ms; each clip was put in step.",
        *([f"The hair differs in {', '.join(odd)}, so only the face is learned there."] if odd else []),
    ]


if __name__ == "__main__":
    from talking.cli import main

    main(["train", "avatar", *sys.argv[1:]])
