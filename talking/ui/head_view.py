"""The avatar in Gradio's splat viewer, which needs some help to show it as it is."""

from pathlib import Path

import torch

from talking.avatar.look import Look
from talking.avatar.staging import stage_look
from talking.speech.motion import at_rest
from talking.splat.ply import write_ply
from talking.splat.scene import Camera

FACE_FORWARD = Path(__file__).with_suffix(".js").read_text("utf-8")

_ENLARGED = 3.5  # the viewer keeps variances in half precision, which loses a head's small ones


@torch.inference_mode()
def write_viewed(look: Look, path: Path, device: str | None) -> Path:
    staged = stage_look(look, device=device)
    avatar = staged.shot.avatar
    head = avatar(next(staged.drives([at_rest()])))[0]
    blur = Camera.blur * (2 / avatar.about.size) ** 2  # training counted on it to fill the gaps
    scales = (head.scales.square() + blur).sqrt()
    write_ply(path, head._replace(means=head.means * _ENLARGED, scales=scales * _ENLARGED))
    return path
