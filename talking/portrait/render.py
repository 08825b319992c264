"""One photo and a sound track to a video, by either engine."""

import sys
from dataclasses import replace
from pathlib import Path

from talking.face.expressions import expression_code
from talking.files import output_file
from talking.media.writer import check_video_name, write_video
from talking.models import choose_device
from talking.motion.stream import motion_for
from talking.options import RenderPortrait
from talking.portrait.hallo2 import engine as hallo2_engine
from talking.portrait.instant.engine import InstantPipeline
from talking.portrait.plan import PATIENCE, Plan, in_words, make_plan
from talking.progress import Progress, reporting, silent
from talking.result import Result
from talking.validation import files_in, taking


@taking(RenderPortrait)
def render_portrait(options: RenderPortrait) -> Result:
    """Make a face in `image` say `audio`. `talking.options` describes each keyword.

    `hallo2` holds Hallo2's finer settings by the names in `Settings` and `Runtime`, such as `{"guidance": 2.5}`.
    """
    check_video_name(Path(options.output))
    plan = make_plan(options)
    path = output_file(options.output, *files_in(options), options.adapter)
    if plan.engine == "hallo2":
        if notice := hallo2_engine.download_notice(plan.settings, plan.runtime):
            print(notice, file=sys.stderr)
        if plan.seconds > PATIENCE:
            print(
                f"Hallo2 will take {in_words(plan.seconds)} here. The instant engine is far quicker.", file=sys.stderr
            )
    return render_plan(plan, path, job=options.job, progress=options.progress)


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

    count, timeline = plan.sound.frames, expression_code(plan.reading.emotions)[None]
    motions = motion_for(plan.voice or plan.sound, count, timeline, plan.options, choose_device(plan.runtime.device))
    frames = InstantPipeline(plan.portrait)(motions)
    write_video(output, reporting(frames, "Rendering", count, progress), plan.sound, live=live)
    unused = ("The job folder was not used: the instant engine renders in one pass.",) if job else ()
    return Result(output, "instant", plan.notes + unused)
