"""An avatar's videos and PLY files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from talking.avatar.pipeline import AvatarPipeline
from talking.avatar.renderer import motion_inputs
from talking.files import PathLike, output_file
from talking.media.audio import Sound, voice_notes
from talking.media.writer import check_video_name, write_video
from talking.motion.stream import Motion, at_rest, motion_for
from talking.options import AvatarOptions, RenderAvatar
from talking.progress import Progress, reporting, silent
from talking.result import Result
from talking.splat.ply import write_ply
from talking.splat.scene import Camera
from talking.validation import files_in, taking

PLY_SCALE = 3.5  # some viewers keep variances in half precision, which would lose a smaller head's

# From the pipeline, the stream of motion and the number of frames, to the frames.
Draw = Callable[[AvatarPipeline, Iterator[Motion], int], Iterator[np.ndarray]]


@taking(RenderAvatar)
def render_avatar(options: RenderAvatar) -> Result:
    """Write a video in which an avatar says `audio`. `talking.options` describes each keyword."""
    return write_avatar_video(options, lambda pipeline, motions, _frames: pipeline(motions))


def write_avatar_video(options: RenderAvatar, draw: Draw) -> Result:
    check_video_name(Path(options.output), options.transparent)
    sound = Sound(options.audio)
    voice = Sound(options.voice) if options.voice else sound
    path = output_file(options.output, *files_in(options))
    pipeline = AvatarPipeline(options, sound.frames, options.progress)
    motions = motion_for(voice, sound.frames, pipeline.timeline, options, pipeline.device)
    frames = reporting(draw(pipeline, motions, sound.frames), "Rendering", sound.frames, options.progress)
    write_video(path, frames, sound, pipeline.credit, options.live)
    return Result(path, "esgaussianface", (*voice_notes(sound, voice), *pipeline.notes))


def export_ply(options: AvatarOptions, output: PathLike, progress: Progress = silent) -> tuple[Path, tuple[str, ...]]:
    """Write the avatar at rest, in its emotion and style, as a 3DGS PLY. Returns its path and notes."""
    path = output_file(output, *files_in(options))
    pipeline = AvatarPipeline(options, 1, progress)
    avatar = pipeline.avatar
    head = avatar(motion_inputs(avatar, at_rest(1, pipeline.timeline[0])))[0]
    # Training counted on the rasterizer's blur to fill gaps, and a viewer adds too little of its own when it zooms in.
    scales = (head.scales.square() + Camera.blur * (2 / avatar.about.size) ** 2).sqrt()
    write_ply(path, head._replace(means=PLY_SCALE * head.means, scales=PLY_SCALE * scales), pipeline.credit)
    return path, pipeline.notes
