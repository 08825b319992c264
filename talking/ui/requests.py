"""A video that a visitor asks for, checked and ready to make. The tabs and the API share these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from talking.avatar.look import Look
from talking.avatar.render import render_avatar
from talking.errors import TalkingError
from talking.portrait.plan import Plan, plan_portrait
from talking.portrait.prompts import check_length
from talking.portrait.render import render_plan
from talking.progress import Progress
from talking.result import Result
from talking.ui import hallo2_jobs, uploads
from talking.ui.host import Host
from talking.ui.looks import fit_styles
from talking.ui.workspace import new_folder


@dataclass(frozen=True)
class Request:
    work: Callable[[Progress], Result]
    live: Path | None = None  # a copy of the video that plays while it grows
    token: str | None = None  # of a Hallo2 job


def _whole(value: float | None, name: str, low: int, high: int) -> int:
    if value is None or not low <= value <= high or value != int(value):
        raise TalkingError(f"The {name} must be a whole number from {low} to {high}.")
    return int(value)


def _seed(value: float | None) -> int:
    return _whole(value or 0, "seed", 0, 2**53)


def avatar_request(
    host: Host, look: Look, audio: str | None, voice: str | None, seed: float | None, watched: bool = False
) -> Request:
    heard, spoken = uploads.sound(audio, host.limits), uploads.sound(voice, host.limits) if voice else None
    output, chosen_seed = new_folder() / ("avatar.mov" if look.transparent else "avatar.mp4"), _seed(seed)
    live = output.with_name("live.mp4") if watched else None

    def work(progress: Progress) -> Result:
        fit_styles(host, look, progress)
        device = host.light_device
        return render_avatar(
            heard, output, voice=spoken, seed=chosen_seed, device=device, progress=progress, live=live, **vars(look)
        )

    return Request(work, live)


def plan_for(
    host: Host,
    image: str | None,
    audio: str | None,
    prompt: str | None,
    four_k: bool,
    engine: str,
    steps: float | None,
    voice: str | None,
    seed: float | None,
) -> Plan:
    if engine == "hallo2" and (reason := hallo2_jobs.why_not_here(host)):
        raise TalkingError(f"Hallo2 cannot run here: {reason}. Choose the instant engine.")
    check_length(prompt or "")  # the adapter would take any length
    runtime, limits = host.runtime, host.limits
    plan = plan_portrait(
        uploads.picture(image, limits),
        uploads.sound(audio, limits, four_k),
        prompt=prompt,
        four_k=four_k,
        engine=engine,
        steps=None if steps is None else _whole(steps, "number of steps", 1, limits.steps),
        checkpoint=runtime.checkpoint,
        adapter=runtime.adapter,
        voice=uploads.sound(voice, limits) if voice else None,
        seed=_seed(seed),
        device=runtime.device,
        **hallo2_jobs.pace(host),
    )
    return plan if plan.engine == "hallo2" else replace(plan, runtime=replace(runtime, device=host.light_device))


def portrait_request(host: Host, plan: Plan, watched: bool = False) -> Request:
    output = new_folder() / "portrait.mp4"
    if plan.engine == "instant":
        live = output.with_name("live.mp4") if watched and not plan.settings.four_k else None
        return Request(lambda progress: render_plan(plan, output, progress=progress, live=live), live)
    token = hallo2_jobs.new_token(host)

    def work(progress: Progress) -> Result:
        progress("Preparing Hallo2", 0, 0)
        hallo2_jobs.start(token, plan)
        result = hallo2_jobs.carry_on(host, token, output, progress)
        return replace(result, notes=plan.notes + result.notes)

    return Request(work, token=token)


def resume_request(host: Host, token: str) -> Request:
    token, output = hallo2_jobs.find(token).name, new_folder() / "portrait.mp4"
    return Request(lambda progress: hallo2_jobs.carry_on(host, token, output, progress), token=token)
