"""Finding a style by name or picture, and putting it on an avatar."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save_file
from torch import Tensor

from talking.avatar.model import COLOUR, PROPORTION_POINTS, Avatar
from talking.errors import TalkingError
from talking.face.expressions import spread_moves
from talking.files import PRESETS, PathLike, cache_folder, fingerprint, input_file, replacing
from talking.options import AvatarOptions
from talking.progress import Progress

_MOST_CACHED = 200  # about 0.6 MB each


class Style(NamedTuple):
    colours: Tensor  # [gaussians, 3]
    proportions: Tensor  # [points, 2]
    has_face: Tensor  # bool []


def preset_styles() -> dict[str, Path]:
    """The shipped style pictures by name."""
    return {path.stem: path for path in sorted((PRESETS / "styles").glob("*.jpg"))}


def apply_styles(avatar: Avatar, options: AvatarOptions, progress: Progress) -> tuple[Avatar, list[str]]:
    """The avatar in the chosen blend of styles, and notes on the pictures. `progress` is called only for a new fit."""
    if options.style is None and options.style_b is None:
        return avatar, []
    plain, notes = avatar.attributes[:, COLOUR], []
    colours, proportions = plain.clone(), plain.new_zeros(len(PROPORTION_POINTS), 2)
    for source, share in ((options.style, options.style_weight), (options.style_b, 1 - options.style_weight)):
        if source is not None:
            style, note = _find(avatar, source, progress)
            colours += share * (
                (_in_own_colours(style.colours, plain) if options.keep_colour else style.colours) - plain
            )
            proportions += share * style.proportions
            notes += note
    attributes = avatar.attributes.clone()
    attributes[:, COLOUR] = colours
    if proportions.any():
        attributes[:, :2] += _reshaping(avatar, proportions)
    # The learned creases and shadows are a photograph's, so they are softened under paint.
    painted = options.style_weight * (options.style is not None) + (1 - options.style_weight) * (
        options.style_b is not None
    )
    softer = plain.new_tensor([*[1 - 0.3 * painted] * 3, 1])
    return avatar.changed(attributes=attributes, colour_basis=avatar.colour_basis * softer), notes


def _find(avatar: Avatar, source: PathLike, progress: Progress) -> tuple[Style, list[str]]:
    name, presets = source.lower() if isinstance(source, str) else None, preset_styles()
    if name in avatar.about.styles:
        index = list(avatar.about.styles).index(name)
        return Style(
            avatar.style_colours[index], avatar.style_proportions[index], torch.tensor(avatar.about.styles[name])
        ), []
    if name in presets:
        return _fitted(avatar, presets[name], progress), []
    if name is not None and not Path(source).exists() and not Path(source).suffix:
        raise TalkingError(
            f"{source}: no such file, and not one of the styles ({', '.join(presets | avatar.about.styles)})."
        )
    path = input_file(source)
    style = _fitted(avatar, path, progress)
    found = (
        "a face was found, so its proportions are used too"
        if style.has_face
        else "no clear face was found, so the proportions stay"
    )
    return style, [f"Style {path.name}: {found}."]


def _fitted(avatar: Avatar, picture: Path, progress: Progress) -> Style:
    folder, owner = cache_folder("styles-1"), hashlib.sha256(avatar.attributes.cpu().numpy().tobytes()).hexdigest()[:16]
    stored = folder / f"{owner}-{fingerprint(picture)}.safetensors"
    if not stored.exists():
        progress("Painting the style", 0, 1)
        from talking.avatar.style.module import fit_style
        from talking.avatar.style.targets import target_from_picture

        with torch.inference_mode(False), torch.enable_grad():
            style_target = target_from_picture(avatar, picture)
            style = Style(
                fit_style(avatar, style_target, progress), style_target.proportions, torch.tensor(style_target.has_face)
            )
        for old in sorted(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)[: 1 - _MOST_CACHED]:
            old.unlink(missing_ok=True)
        with replacing(stored) as draft:
            save_file({name: part.contiguous() for name, part in style._asdict().items()}, draft)
    return Style(**{name: part.to(avatar.attributes.device) for name, part in load(stored.read_bytes()).items()})


def _in_own_colours(styled: Tensor, plain: Tensor) -> Tensor:
    """The avatar's own colours [gaussians, 3], darker or lighter where the style's strokes are."""
    grey = plain.new_tensor([0.299, 0.587, 0.114])
    own, painted = (plain @ grey).clamp(0, 1), styled @ grey
    powers = torch.linalg.vander(own.cpu().double(), N=5)  # on the CPU, since Apple's GPUs have no float64
    curve = torch.linalg.solve(powers.T @ powers + 1e-3 * torch.eye(5), powers.T @ painted.cpu().double())
    usual = (powers @ curve).to(plain)
    strokes = ((painted + 0.1) / (usual.clamp_min(0) + 0.1)).clamp_max(1.4) ** 2  # stronger, as no hue helps them show
    return (plain + 0.05) * strokes[:, None] - 0.05


def _reshaping(avatar: Avatar, proportions: Tensor) -> Tensor:
    """Each Gaussian's shift [gaussians, 2], taken where it lies with the mouth shut, so that the lips still meet."""
    table = avatar.neutral.new_zeros(int(avatar.rows.max()) + 1, 2)
    table[: len(avatar.neutral)] = (avatar.neutral - avatar.bind_face)[:, :2]
    shut = (avatar.attributes[:, :2] + avatar.skin(table)).cpu().numpy()
    sources = avatar.rig.neutral[PROPORTION_POINTS, :2].astype(np.float64)
    return table.new_tensor(spread_moves(sources, proportions.cpu().numpy(), shut, 0.2))
