"""An avatar's videos and PLY files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from talking.avatar.look import Look
from talking.avatar.pipeline import AvatarPipeline, stage_look
from talking.files import PathLike, output_file
from talking.media.audio import Sound, voice_notes
from talking.media.writer import check_video_name, write_video
from talking.motion.stream import Motion, animate, at_rest
from talking.progress import Progress, reporting, silent
from talking.result import Result
from talking.speech.model import articulate
from talking.splat.ply import write_ply
from talking.splat.scene import Camera

ENGINE = "esgaussianface"
PLY_SCALE = 3.5  # some viewers keep variances in half precision, which would lose a smaller head's


def render_avatar(
    audio: PathLike,
    output: PathLike,
    *,
    voice: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
    live: Path | None = None,
    **controls: Any,
) -> Result:
    """Write a video in which an avatar says `audio`.

    `controls` are the fields of `Look`: subject, size, yaw, pitch, background, emotion, emotion_b, emotion_weight,
    style, style_b, style_weight and keep_colour. `voice` drives the lips in place of `audio`; `seed` varies blinks and
    head motion. `live` gets a copy that can be played while it grows.
    """
    look = Look(**controls)
    check_video_name(Path(output), look.transparent)
    sound = Sound(audio)
    heard = Sound(voice) if voice else sound
    path = output_file(output, audio, voice, *look.files)
    pipeline = stage_look(look, sound.frames, device, progress)
    frames = pipeline.frames(speak(pipeline, heard, sound.frames, seed))
    write_video(path, reporting(frames, "Rendering", sound.frames, progress), sound, credit(pipeline), live)
    return Result(path, ENGINE, (*voice_notes(sound, heard), *pipeline.notes))


def speak(pipeline: AvatarPipeline, voice: Sound, frames: int, seed: int) -> Iterator[Motion]:
    return animate(articulate(voice.samples(), frames, pipeline.renderer.avatar.attributes.device), seed)


def credit(pipeline: AvatarPipeline) -> str:
    about = pipeline.renderer.avatar.about
    return ". ".join(part for part in (about.credit, about.licence) if part)


def export_ply(
    look: Look, output: PathLike, device: str | None = None, progress: Progress = silent
) -> tuple[Path, tuple[str, ...]]:
    """Write the avatar at rest, in the look's emotion and style, as a 3DGS PLY. Returns its path and notes."""
    path = output_file(output, *look.files)
    pipeline = stage_look(look, 1, device, progress)
    avatar = pipeline.renderer.avatar
    head = avatar(next(pipeline.frame_inputs([at_rest()])))[0]
    # Training counted on the rasterizer's blur to fill gaps, and a viewer adds too little of its own when it zooms in.
    scales = (head.scales.square() + Camera.blur * (2 / avatar.about.size) ** 2).sqrt()
    write_ply(path, head._replace(means=PLY_SCALE * head.means, scales=PLY_SCALE * scales), credit(pipeline))
    return path, pipeline.notes
