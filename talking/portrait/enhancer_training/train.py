"""`talking train enhancer`, or `accelerate launch -m talking.portrait.enhancer_training.train`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from talking import models
from talking.errors import TalkingError
from talking.files import PathLike, cache_folder
from talking.footage.clips import find_videos
from talking.footage.shots import digest, hold_out, prepare_shots
from talking.options import TrainEnhancer
from talking.portrait.enhancer_training.faces import Faces, cut_faces
from talking.portrait.enhancer_training.networks import Autoencoder
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.enhancer_training.stages import CodebookStage, CodeStage, FusionStage, Stage, restore_last
from talking.portrait.hallo2 import weights
from talking.portrait.hallo2.checkpoint import Checkpoint, fingerprint, own_path
from talking.portrait.hallo2.config import RestorerConfig
from talking.portrait.hallo2.restorer import Restorer
from talking.progress import Progress, reporting, silent
from talking.training.command import Trainer
from talking.training.loop import train
from talking.training.runs import claim_result, work_folder
from talking.training.settings import reshaped


def train_enhancer(
    footage: Sequence[PathLike],
    output: PathLike,
    settings: EnhancerSettings,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
    report: Callable[[str], None] = print,
    overwrite: bool = False,
) -> Path:
    """Train the 4K stage's restorer into the folder `output`, from `checkpoint` or else the released weights."""
    output, videos, group = Path(output), find_videos(footage), models.processes()
    source = Checkpoint(Path(checkpoint) if checkpoint else None)
    config = RestorerConfig() if settings.scratch else source.config("restorer", RestorerConfig)
    config = reshaped(config, settings.network, list(asdict(config)) if settings.scratch else [])
    with group.main_process_first():
        names = [] if settings.scratch else ["restorer", "codebook"] if settings.code_steps else ["restorer"]
        starts = {name: source.file(name) for name in names}
        claim_result(own_path(output, "restorer"), overwrite, starts.get("restorer"))
        if settings.codebook_steps or settings.fusion_steps:
            models.locate("resnet")
    torch.manual_seed(settings.seed)
    restorer, teacher = _networks(config, starts)

    cache = cache_folder("shots-1") / f"faces-{config.size}"
    shots, notes = prepare_shots(videos, cache, partial(cut_faces, config.size), progress)
    shots, held = hold_out(shots, settings.hold_out_every)
    for note in notes:
        report(note)
    recipe = {"footage": digest(shots), "start": [fingerprint(file) for file in starts.values()]}
    with group.main_process_first():
        work, faces = work_folder(output, recipe | asdict(settings), "enhancer", overwrite), Faces(shots, settings)

    def run(number: int, name: str, make: Callable[[], Stage]) -> None:
        torch.manual_seed(settings.seed + number)  # for a new critic
        if (stage := make()).steps:
            train(stage, stage.steps, work / name, settings.seed + number, progress)

    if teacher:
        run(0, "codebook", lambda: CodebookStage(teacher, faces, settings))
        if settings.codebook_steps:
            restorer.load_state_dict(teacher.state_dict(), strict=False)
        run(1, "codes", lambda: CodeStage(restorer, teacher, faces, settings))
    run(2, "fusion", lambda: FusionStage(restorer, faces, settings))
    if not group.is_main_process:
        return output
    results = {"restorer": restorer} | ({"codebook": teacher} if teacher and settings.codebook_steps else {})
    source.share(output, list(results))
    weights.save_together({own_path(output, name): network for name, network in results.items()})
    if held:
        report(_test(restorer.to(group.device), Faces(held, settings), settings, progress))
    return output


def _networks(config: RestorerConfig, starts: dict[str, Path]) -> tuple[Restorer, Autoencoder | None]:
    if not starts:
        restorer = Restorer(config)
        for fusion in restorer.fuse_convs_dict.values():  # so that fusion starts from the codebook's own face
            for name, weight in fusion.named_parameters():
                if name.startswith(("scale.2", "shift.2")):
                    torch.nn.init.zeros_(weight)
        return restorer, Autoencoder(config)
    restorer = weights.load(Restorer, config, starts["restorer"])
    teacher = weights.load(Autoencoder, config, starts["codebook"]) if "codebook" in starts else None
    if teacher and not torch.allclose(teacher.codebook.weight, restorer.codebook.weight, rtol=0.01, atol=1e-3):
        raise TalkingError(f"{starts['codebook']}: this is not the codebook that {starts['restorer']} was trained on.")
    return restorer, teacher


@torch.no_grad()
def _test(restorer: Restorer, faces: Faces, settings: EnhancerSettings, progress: Progress) -> str:
    random, errors = np.random.default_rng(0), []
    for _ in reporting(range(settings.test_examples), "Testing", settings.test_examples, progress):
        clean, degraded = faces.draw(1, settings.frames, random, restorer.position_emb.device)
        candidates = degraded[:, -1], restore_last(restorer, degraded).clamp(-1, 1)
        errors.append([float((face - clean[:, -1]).square().mean()) / 4 for face in candidates])
    before, after = -10 * np.log10(np.mean(errors, axis=0))
    return f"Held-out PSNR over {len(errors)} clips: {before:.1f} dB degraded, {after:.1f} dB restored."


TRAINER = Trainer(TrainEnhancer, EnhancerSettings, train_enhancer)

if __name__ == "__main__":
    TRAINER.main()
