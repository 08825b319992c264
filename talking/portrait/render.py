"""One photo and a sound track to a video, by either engine."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from talking.files import PathLike, output_file
from talking.media.writer import check_video_name, write_video
from talking.models import choose_device
from talking.portrait.hallo2 import engine as hallo2_engine
from talking.portrait.instant import engine as instant_engine
from talking.portrait.plan import PATIENCE, Plan, in_words, plan_portrait
from talking.progress import Progress, reporting, silent
from talking.result import Result


def render_portrait(
    image: PathLike,
    audio: PathLike,
    output: PathLike,
    *,
    prompt: str | None = None,
    four_k: bool = False,
    engine: str = "auto",
    steps: int | None = None,
    checkpoint: PathLike | None = None,
    adapter: PathLike | None = None,
    job: PathLike | None = None,
    voice: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    hallo2: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Result:
    """Make the largest face in `image` speak `audio`, or `voice` while `audio` is heard.

    `prompt` sets the expression and the amount of head motion. `engine` is "instant", "hallo2", or "auto", which takes
    Hallo2 only where it will finish soon. `steps`, `checkpoint`, `adapter` and `job` are Hallo2's, and `hallo2` holds
    its finer settings by the names in `Settings` and `Runtime`, such as `{"guidance": 2.5, "offload": True}`.
    """
    check_video_name(Path(output))
    plan = plan_portrait(
        image,
        audio,
        prompt=prompt,
        four_k=four_k,
        engine=engine,
        steps=steps,
        checkpoint=checkpoint,
        adapter=adapter,
        voice=voice,
        seed=seed,
        device=device,
        hallo2=hallo2,
    )
    path = output_file(output, image, audio, voice, adapter)
    if plan.engine == "hallo2":
        if notice := hallo2_engine.download_notice(plan.settings, plan.runtime):
            print(notice, file=sys.stderr)
        if plan.seconds > PATIENCE:
            print(
                f"Hallo2 will take {in_words(plan.seconds)} here. The instant engine is far quicker.", file=sys.stderr
            )
    return render_plan(plan, path, job=Path(job) if job else None, progress=progress)


def render_plan(
    plan: Plan, output: Path, *, job: Path | None = None, live: Path | None = None, progress: Progress = silent
) -> Result:
    """The work itself, for a caller that has shown the plan first. An exception from `progress` cancels it.

    From the instant engine, `live` gets a copy that can be played while it grows.
    """
    if plan.engine == "hallo2":
        result = hallo2_engine.animate(
            plan.portrait.pixels,
            plan.portrait.points,
            plan.sound,
            output,
            voice=plan.voice,
            settings=plan.settings,
            runtime=plan.runtime,
            job=job,
            progress=progress,
        )
        return replace(result, notes=plan.notes + result.notes)

    from talking.speech.model import articulate  # with torch, which a mistake in the inputs should not wait for

    count = plan.sound.frames
    articulation = articulate((plan.voice or plan.sound).samples(), count, choose_device(plan.runtime.device))
    frames = instant_engine.frames(plan.portrait, articulation, plan.reading, plan.settings.seed)
    write_video(output, reporting(frames, "Rendering", count, progress), plan.sound, live=live)
    unused = ("The job folder was not used: the instant engine renders in one pass.",) if job else ()
    return Result(output, "instant", plan.notes + unused)
