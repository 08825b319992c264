"""Everything that is settled before a portrait is rendered: the face, the prompt, the engine and the time."""

from dataclasses import dataclass, replace
from typing import Any

from talking.errors import TalkingError
from talking.media.audio import Sound, voice_notes
from talking.models import choose_device
from talking.options import MAX_LIVELINESS, PortraitOptions
from talking.portrait.hallo2 import engine as hallo2_engine
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.portrait.instant import engine as instant_engine
from talking.portrait.picture import LONG_SIDE_4K, Portrait, find_portrait
from talking.portrait.prompts import Reading, understand
from talking.validation import fields_of, taking

PATIENCE = 600.0  # seconds; "auto" takes Hallo2 for no longer a job

_OWN_KEYWORDS = {"steps", "seed", "prompt", "four_k", "checkpoint", "adapter", "device"}


@dataclass(frozen=True)
class Plan:
    engine: str  # "hallo2" or "instant"
    portrait: Portrait  # as the engine takes it: enlarged, or re-posed by the prompt
    sound: Sound
    voice: Sound | None
    reading: Reading
    options: PortraitOptions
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


def _hallo2_options(options: PortraitOptions, prompt: str) -> tuple[Settings, Runtime]:
    finer, known = options.hallo2 or {}, {*fields_of(Settings), *fields_of(Runtime)} - set(vars(options))
    if unknown := sorted(finer.keys() - known):
        raise TalkingError(f"hallo2 has no setting {unknown[0]!r}; it takes {', '.join(sorted(known))}.")
    values = {**vars(options), "prompt": prompt if options.adapter else "", **finer}

    def own(kind: type) -> dict[str, Any]:
        return {name: values[name] for name in fields_of(kind) if values.get(name) is not None}

    return Settings(**own(Settings)), Runtime(**own(Runtime))


@taking(PortraitOptions)
def plan_portrait(options: PortraitOptions) -> Plan:
    """Checks every input, and starts no long work. The keywords are those of `render_portrait`."""
    return make_plan(options)


def make_plan(options: PortraitOptions, patience: float = PATIENCE, teraflops: float | None = None) -> Plan:
    prompt, engine = (options.prompt or "").strip(), options.engine
    settings, runtime = _hallo2_options(options, prompt)
    sound, voice = Sound(options.audio), Sound(options.voice) if options.voice else None
    portrait, notes = find_portrait(options.image, options.four_k, options.face), voice_notes(sound, voice)
    if engine == "auto":
        reason = why_not_hallo2(sound.frames, settings, runtime, patience, teraflops)
        engine = "instant" if reason else "hallo2"
        notes += [f"The instant engine was chosen over Hallo2, because {reason}."] if reason else []

    reading = Reading()
    if prompt and not (engine == "hallo2" and options.adapter):
        reading = understand(prompt)
        notes.append(str(reading))
    options = replace(options, liveliness=min(options.liveliness * reading.liveliness, MAX_LIVELINESS))
    if engine == "instant":
        portrait = portrait.enlarged(LONG_SIDE_4K) if options.four_k else portrait
        seconds = instant_engine.expected_seconds(portrait, sound.frames)
        only_hallo2 = {name: getattr(options, name) for name in ("steps", "checkpoint", "adapter")}
        if unused := [name for name, value in {**only_hallo2, **(options.hallo2 or {})}.items() if value is not None]:
            notes.append(f"Not used, because only Hallo2 has such a setting: {', '.join(unused)}.")
    else:
        seconds = hallo2_engine.expected_seconds(sound.frames, settings, runtime, teraflops)
        if reading.emotions:
            portrait = replace(portrait, pixels=instant_engine.repose(portrait, reading))
            notes.append("Without a text adapter, the prompt re-posed the portrait that Hallo2 starts from.")
        if options.liveliness != 1 and "pose_weight" not in (options.hallo2 or {}):
            settings = replace(settings, pose_weight=options.liveliness)
            notes.append(f"The head motion that was asked for set Hallo2's pose weight to {settings.pose_weight:g}.")
    return Plan(engine, portrait, sound, voice, reading, options, settings, runtime, seconds, (*portrait.notes, *notes))
