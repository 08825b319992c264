"""`talking train speech`, or `accelerate launch -m talking.speech_training.train`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import save_file

from talking.face.articulation import OPENING
from talking.face.pose import TEMPLATE_FILE, template
from talking.files import PathLike, replacing, speech_folder
from talking.footage.clips import find_videos, recipe_of, track_clips
from talking.models import processes
from talking.motion.gesture_model import GESTURES_FILE, load_gestures
from talking.motion.prosody import frame_energies
from talking.options import Train
from talking.progress import Progress, silent
from talking.speech import whisper
from talking.speech.model import ARCHITECTURES, VERSION, Architecture, articulate, speech_features
from talking.speech_training.corpus import Corpus, Recording, synchronised_recordings
from talking.speech_training.examples import make_example
from talking.speech_training.gestures import SHORTEST_STRETCH, Stretch, fit_gestures
from talking.speech_training.lip_shapes import fit_lip_shapes
from talking.speech_training.module import SpeechModule, example_type
from talking.speech_training.settings import SpeechSettings
from talking.threads import torch_in_order
from talking.training.command import Trainer
from talking.training.loop import train
from talking.training.rows import stored_rows
from talking.training.runs import claim_result, work_folder

_EXAMPLE_FILES = {1: "takes.rows", 2: "examples.rows"}  # by version: a stopped run carries on as the one it began as


def held_out_videos(videos: Sequence[Path], every: int) -> list[Path]:
    """The first and every so many after it, of each speaker who has more clips than that."""
    speakers = [list(own) for _, own in groupby(sorted(videos, key=lambda v: v.parent), lambda v: v.parent)]
    return [video for own in speakers if 0 < every < len(own) for video in own[::every]]


def _examples(
    make_corpus: Callable[[], Corpus], architecture: Architecture, settings: SpeechSettings, first: int
) -> Iterator[np.ndarray]:
    corpus, device = make_corpus(), processes().device
    whisper.encoder(device)  # loaded here, so that the threads share one

    def example(index: int) -> np.ndarray:
        mel, values = make_example(corpus, np.random.default_rng([settings.seed, index]))
        features = speech_features(mel.to(device), architecture).flatten(0, 1)
        return np.array((features.half().cpu().numpy(), values[:, : architecture.channels]), example_type(architecture))

    return torch_in_order(example, range(first, settings.takes))


def _stretches(recordings: Sequence[Recording]) -> Iterator[Stretch]:
    for samples, points, _ in (each for each in recordings if len(each.points) >= SHORTEST_STRETCH):
        heard = np.concatenate(list(articulate([samples], len(points), processes().device)))
        yield Stretch(points, heard[:, OPENING], np.fromiter(frame_energies([samples]), float))


def train_speech(
    footage: Sequence[PathLike],
    output: PathLike,
    settings: SpeechSettings,
    progress: Progress = silent,
    report: Callable[[str], None] = print,
    overwrite: bool = False,
) -> Path:
    """Write a speech model to the folder `output`, with the face template in use; all else is from the footage."""
    output = claim_result(Path(output) / "speech.json", overwrite).parent
    videos, every = find_videos(footage), settings.hold_out_every
    first_version = not overwrite and (Path(f"{output.resolve()}.work") / _EXAMPLE_FILES[1]).exists()
    # Version 1 took all the footage for one speaker's.
    held_out = videos[::every] if first_version and 0 < every < len(videos) else held_out_videos(videos, every)
    videos = [video for video in videos if video not in held_out]
    version = 1 if first_version else VERSION
    architecture = ARCHITECTURES[version]
    recipe = recipe_of(videos) | asdict(settings) | ({} if first_version else {"version": version})
    with processes().main_process_first():
        work = work_folder(output, recipe, overwrite=overwrite)
        clips, notes = track_clips(videos, progress)
        recordings, used, more = synchronised_recordings(clips, progress)
        for note in notes + more:
            report(note)
        shapes = fit_lip_shapes(((each.faces(), each.weight) for each in recordings), architecture.lip_shapes)
        make = partial(_examples, partial(Corpus, recordings, shapes, progress), architecture, settings)
        rows = work / _EXAMPLE_FILES[version], example_type(architecture), settings.takes
        examples = stored_rows(*rows, make, "Making examples", progress)
    torch.manual_seed(settings.seed)
    module = SpeechModule(examples, architecture, settings.steps)
    train(module, settings.steps, work, settings.seed, progress)
    if processes().is_main_process:
        about = {"version": version, **asdict(settings), "clips": used, "held_out": [v.name for v in held_out]}
        if not (gestures := fit_gestures(_stretches(recordings))):
            report("Gestures need a minute of footage in stretches of 4 s or more, so the ones in use are kept.")
        with (  # all are written before any takes its place
            replacing(output / "speech.json") as listing,
            replacing(output / TEMPLATE_FILE) as face,
            replacing(output / GESTURES_FILE) as motion,
            replacing(output / "articulator.safetensors") as weights,
        ):
            listing.write_text(json.dumps(about, indent=1) + "\n")
            save_arrays(template()._replace(lip_shapes=shapes)._asdict(), face)
            kept = (gestures or load_gestures(speech_folder()))._asdict()
            save_arrays({name: np.ascontiguousarray(values) for name, values in kept.items()}, motion)
            save_file(module.finished().state_dict(), weights)
    return output


TRAINER = Trainer(Train, SpeechSettings, train_speech)

if __name__ == "__main__":
    TRAINER.main()
