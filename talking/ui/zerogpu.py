"""Hallo2 in `spaces.GPU` calls. Each runs in a forked process, and leaves its work in the job's folder."""

import gc
import math
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import gradio as gr
import spaces

from talking.errors import TalkingError
from talking.jobs import Job
from talking.portrait.hallo2 import engine
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.progress import Progress
from talking.ui.background import Background, Step

# A fork inherits uncollected garbage, such as a decoder, whose destructor would wait for threads that it does not have.
os.register_at_fork(after_in_child=gc.freeze)

TERAFLOPS = 70.0  # an estimate for half an RTX Pro 6000, without compilation
# The client asks for 1.5 times a duration, and an anonymous visitor has 120 s a day.
SLICE_SECONDS, MARGIN_SECONDS = 60, 10


def slice_seconds(folder: Path, runtime: Runtime, longest: float) -> float:
    """What is left of the job, up to `longest`, but never less than the one clip that every slice makes."""
    job = Job(folder)
    settings = Settings(**{name: job.recipe[name] for name in ("steps", "guidance", "four_k")})
    left = sum(len(job.span(index)) for index in job.pending())
    clip, rest = (engine.expected_seconds(frames, settings, runtime, TERAFLOPS) for frames in (1, left))
    return max(clip, min(rest, longest))


def _duration(_folder: Path, _runtime: Runtime, seconds: float) -> int:
    return math.ceil(seconds + MARGIN_SECONDS)


@spaces.GPU(duration=_duration)
def _slice(folder: Path, runtime: Runtime, seconds: float) -> Generator[Step, None, None]:
    # A generator, because only a yield carries progress out of the fork, and a cancel into it.
    allowed = seconds + MARGIN_SECONDS / 2
    try:
        yield from Background(lambda report: engine.advance(folder, runtime, allowed, report), wait_for_cancel=True)
    except TalkingError as error:  # any other kind loses its message on the way back
        raise gr.Error(str(error), print_exception=False) from error


def advance(folder: Path, runtime: Runtime, progress: Progress) -> list[str]:
    """Run slices until the job is complete or one is refused, in which case the note returned says why."""
    longest = SLICE_SECONDS
    while Job(folder).pending():
        seconds = slice_seconds(folder, runtime, longest)
        progress("Waiting for a GPU", 0, 0)
        try:
            with closing(_slice(folder, runtime, seconds)) as steps:
                for step in steps:
                    progress(*step)
        except gr.Error as error:
            # A call is refused for what it asks, so a shorter one may still fit the quota.
            if "quota" not in error.title or seconds <= slice_seconds(folder, runtime, 0):
                return [f"Hallo2 stopped early. {error.message!s}"]
            longest = 0
    return []
