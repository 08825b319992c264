"""Everything that is settled before a portrait is rendered: the face, the prompt, the engine and the time."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from talking.errors import TalkingError
from talking.files import PathLike
from talking.media.audio import Sound, voice_notes
from talking.models import choose_device
from talking.portrait.hallo2 import engine as hallo2_engine
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.portrait.instant import engine as instant_engine
from talking.portrait.picture import LONG_SIDE_4K, Portrait, find_portrait
from talking.portrait.prompts import Reading, understand

ENGINES = ("auto", "hallo2", "instant")
PATIENCE = 600.0  # seconds; "auto" takes Hallo2 for no longer a job

_OWN_KEYWORDS = {"steps", "seed", "prompt", "four_k", "checkpoint", "adapter", "device"}


@dataclass(frozen=True)
class Plan:
    engine: str  # "hallo2" or "instant"
    portrait: Portrait  # as the engine takes it: enlarged, or re-posed by the prompt
    sound: Sound
    voice: Sound | None
    reading: Reading
    settings: Settings
    runtime: Runtime
    seconds: float  # roughly how long the work will take
    notes: tuple[str, ...]  # for the result


def why_not_hallo2(
    frames: int, settings: Settings, runtime: Runtime, patience: float = PATIENCE, teraflops: float | None = None
) -> str:
    """Why "auto" passes Hallo2 over; empty if it does not.

    A caller that gives `teraflops` vouches for a GPU of that rate with the weights loaded, as a Space has.
    """
    if teraflops is None and choose_device(runtime.device).type == "cpu":
        return "it needs a GPU"
    if teraflops is None and hallo2_engine.missing_models(settings, runtime):
        return "its weights have not been downloaded"
    seconds = hallo2_engine.expected_seconds(frames, settings, runtime, teraflops)
    return f"it would take {in_words(seconds)}" if seconds > patience else ""


def in_words(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"about {round(seconds / size)} {unit}"
    return f"about {max(2, round(seconds))} seconds"


def _hallo2_options(finer: Mapping[str, Any], **given: Any) -> tuple[Settings, Runtime]:
    names = [{field.name for field in fields(kind)} for kind in (Settings, Runtime)]
    known = set.union(*names) - _OWN_KEYWORDS
    if unknown := sorted(finer.keys() - known):
        raise TalkingError(f"hallo2 has no setting {unknown[0]!r}; it takes {', '.join(sorted(known))}.")
    values = {name: value for name, value in (given | dict(finer)).items() if value is not None}
    values |= {name: Path(values[name]) for name in values.keys() & {"checkpoint", "adapter", "packages"}}
    for_settings, for_runtime = ({name: values[name] for name in values.keys() & own} for own in names)
    return Settings(**for_settings), Runtime(**for_runtime)


def plan_portrait(
    image: PathLike,
    audio: PathLike,
    *,
    prompt: str | None = None,
    four_k: bool = False,
    engine: str = "auto",
    steps: int | None = None,
    checkpoint: PathLike | None = None,
    adapter: PathLike | None = None,
    voice: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    hallo2: Mapping[str, Any] | None = None,
    patience: float = PATIENCE,
    teraflops: float | None = None,
) -> Plan:
    """Checks every input, and starts no long work. The keywords are those of `render_portrait` and `why_not_hallo2`."""
    if engine not in ENGINES:
        raise TalkingError(f"There is no engine {engine!r}; choose from {', '.join(ENGINES)}.")
    prompt = (prompt or "").strip()
    only_hallo2 = {"steps": steps, "checkpoint": checkpoint, "adapter": adapter}
    settings, runtime = _hallo2_options(
        hallo2 or {}, **only_hallo2, prompt=prompt if adapter else "", four_k=four_k, seed=seed, device=device
    )
    sound, spoken = Sound(audio), Sound(voice) if voice else None
    portrait, notes = find_portrait(image, four_k), voice_notes(sound, spoken)
    if engine == "auto":
        reason = why_not_hallo2(sound.frames, settings, runtime, patience, teraflops)
        engine = "instant" if reason else "hallo2"
        notes += [f"The instant engine was chosen over Hallo2, because {reason}."] if reason else []

    reading = Reading()
    if prompt and not (engine == "hallo2" and adapter):
        reading = understand(prompt)
        notes.append(str(reading))
    if engine == "instant":
        portrait = portrait.enlarged(LONG_SIDE_4K) if four_k else portrait
        seconds = instant_engine.expected_seconds(portrait, sound.frames)
        if unused := [name for name, value in (only_hallo2 | dict(hallo2 or {})).items() if value is not None]:
            notes.append(f"Not used, because only Hallo2 has such a setting: {', '.join(unused)}.")
    else:
        seconds = hallo2_engine.expected_seconds(sound.frames, settings, runtime, teraflops)
        if prompt and not adapter:
            portrait = replace(portrait, pixels=instant_engine.repose(portrait, reading))
            if reading.emotions:
                notes.append("Without a text adapter, the prompt re-posed the portrait that Hallo2 starts from.")
            if reading.liveliness != 1 and "pose_weight" not in (hallo2 or {}):
                settings = replace(settings, pose_weight=reading.liveliness)
                notes.append(f"The prompt's head motion set Hallo2's pose weight to {reading.liveliness}.")
    return Plan(engine, portrait, sound, spoken, reading, settings, runtime, seconds, (*portrait.notes, *notes))
