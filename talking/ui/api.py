"""The endpoints for scripts. Each that makes a video yields its progress, and last a file and a report."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr

from talking.avatar.look import DEFAULT_SUBJECT
from talking.errors import TalkingError
from talking.ui import hallo2_jobs
from talking.ui.background import Background
from talking.ui.host import Host
from talking.ui.looks import choose_look
from talking.ui.requests import Request, avatar_request, plan_for, portrait_request, resume_request
from talking.ui.widgets import queue_for
from talking.ui.workspace import without_folders

Replies = Iterator[tuple[str | None, dict[str, Any]]]

_TERMS = "Results are synthetic. Use only faces and voices whose owners have agreed."


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except TalkingError as error:
        raise gr.Error(without_folders(error), print_exception=False) from error


def _replies(request: Request) -> Replies:
    for step in (run := Background(request.work, every=1)):
        yield None, step._asdict() | {"job": request.token}
    result = run.result
    report = {"engine": result.engine, "notes": [*map(without_folders, result.notes)], "complete": result.complete}
    yield str(result.path), report | {"job": None if result.complete else request.token}


def add_api(host: Host) -> None:
    def avatar(
        audio: str,
        subject: str = DEFAULT_SUBJECT,
        size: str = "512",
        yaw: float = 0,
        pitch: float = 0,
        background: str | None = None,
        background_file: str | None = None,
        emotion: str | None = None,
        emotion_file: str | None = None,
        emotion_b: str | None = None,
        emotion_b_file: str | None = None,
        emotion_weight: float = 1,
        style: str | None = None,
        style_file: str | None = None,
        style_b: str | None = None,
        style_b_file: str | None = None,
        style_weight: float = 1,
        keep_colour: bool = False,
        voice: str | None = None,
        seed: int = 0,
    ) -> Replies:
        """Make a 3D avatar say the audio."""
        choices = {name: value for name, value in locals().items() if name not in ("host", "audio", "voice", "seed")}
        with _plain_errors():
            yield from _replies(avatar_request(host, choose_look(host, **choices), audio, voice, seed))

    def portrait(
        image: str,
        audio: str,
        prompt: str | None = None,
        four_k: bool = False,
        engine: str = "auto",
        steps: int | None = None,
        voice: str | None = None,
        seed: int = 0,
    ) -> Replies:
        """Make a photo say the audio."""
        with _plain_errors():
            plan = plan_for(host, image, audio, prompt, four_k, engine, steps, voice, seed)
            yield from _replies(portrait_request(host, plan))

    def resume(job: str) -> Replies:
        """Carry on with the Hallo2 job that has this token."""
        with _plain_errors():
            yield from _replies(resume_request(host, job))

    def download_job(job: str) -> str:
        """Pack the Hallo2 job that has this token, to finish it on your own GPU."""
        with _plain_errors():
            return str(hallo2_jobs.archive(job))

    with gr.Column(visible=False):
        video_and_report = [gr.File(label="video"), gr.JSON(label="report")]
        for handler, kind, outputs in (
            (avatar, "avatar", video_and_report),
            (portrait, "portrait", video_and_report),
            (resume, "portrait", video_and_report),
            (download_job, "export", [gr.File(label="archive")]),
        ):
            inputs = [_input(parameter) for parameter in inspect.signature(handler).parameters.values()]
            description = f"{handler.__doc__} {_TERMS}"
            gr.Button().click(handler, inputs, outputs, api_description=description, **queue_for(kind, host))


def _input(parameter: inspect.Parameter) -> gr.components.Component:
    name, hint = parameter.name, parameter.annotation
    if name in ("audio", "image", "voice") or name.endswith("_file"):
        return gr.File(label=name)
    kind: Any = gr.Checkbox if hint is bool else gr.Textbox if hint in (str, str | None) else gr.Number
    return kind(None if parameter.default is parameter.empty else parameter.default, label=name)
