"""A video that a visitor asks for, checked and ready to make. The tabs and the API share these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from talking.avatar.render import render_avatar
from talking.errors import TalkingError
from talking.options import MotionOptions, PortraitOptions, RenderAvatar
from talking.portrait.plan import Plan, make_plan
from talking.portrait.prompts import check_length
from talking.portrait.render import render_plan
from talking.progress import Progress
from talking.result import Result
from talking.ui import hallo2_jobs, uploads
from talking.ui.choices import avatar_options, chosen, fit_styles
from talking.ui.host import Host
from talking.ui.workspace import new_folder
from talking.validation import fields_of


@dataclass(frozen=True)
class Request:
    work: Callable[[Progress], Result]
    live: Path | None = None  # a copy of the video that plays while it grows
    token: str | None = None  # of a Hallo2 job


def _sounds(host: Host, choices: Mapping[str, Any], four_k: bool = False) -> dict[str, Any]:
    """The audio and the `MotionOptions`, with their uploads checked."""
    given = chosen(choices)
    values = {name: given[name] for name in given.keys() & fields_of(MotionOptions)}
    values["audio"] = uploads.sound(given.get("audio"), host.limits, four_k)
    return values | ({"voice": uploads.sound(given["voice"], host.limits)} if "voice" in given else {})


def avatar_request(host: Host, choices: Mapping[str, Any], watched: bool = False) -> Request:
    picture, sounds = avatar_options(host, choices), _sounds(host, choices)
    output = new_folder() / ("avatar.mov" if picture.transparent else "avatar.mp4")
    options = RenderAvatar(
        output=output, live=output.with_name("live.mp4") if watched else None, **vars(picture), **sounds
    )

    def work(progress: Progress) -> Result:
        fit_styles(picture, progress)
        return render_avatar(**vars(replace(options, progress=progress)))

    return Request(work, options.live)


def plan_for(host: Host, choices: Mapping[str, Any]) -> Plan:
    runtime, given = host.runtime, chosen(choices)
    given |= {"checkpoint": runtime.checkpoint, "adapter": runtime.adapter, "device": runtime.device}
    given["image"] = uploads.picture(given.get("image"), host.limits)
    options = PortraitOptions(**given | _sounds(host, choices, bool(given.get("four_k"))))
    if options.engine == "hallo2" and (reason := hallo2_jobs.why_not_here(host)):
        raise TalkingError(f"Hallo2 cannot run here: {reason}. Choose the instant engine.")
    if (options.steps or 0) > host.limits.steps:
        raise TalkingError(f"steps must be a whole number from 1 to {host.limits.steps} here, not {options.steps}.")
    check_length(options.prompt or "")  # the adapter would take any length
    plan = make_plan(options, **hallo2_jobs.pace(host))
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
