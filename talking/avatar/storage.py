"""An avatar on disk: a folder with avatar.json and avatar.safetensors."""

import json
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from talking.avatar.look import DEFAULT_SUBJECT
from talking.avatar.model import DETAILS, FIRST_CONTROL_ROW, POSITION, PROPORTION_POINTS, About, Avatar
from talking.avatar.networks import COLUMNS, CONTROLS, WIDTH
from talking.errors import TalkingError
from talking.face.landmarks import COUNT
from talking.files import PRESETS, PathLike, output_file, replacing

VERSION = 1
MAX_GAUSSIANS, MAX_CONTROL_POINTS, MAX_MEGABYTES = 500_000, 10_000, 200
_RECORD, _TENSORS = "avatar.json", "avatar.safetensors"
_HALVED = ("attributes", "weights", "on_head", "details", "control_features", "style_colours")


def preset_subjects() -> dict[str, Path]:
    """The shipped avatars' folders by name, the default first."""
    folders = sorted(
        (PRESETS / "avatars").glob(f"*/{_RECORD}"), key=lambda path: (path.parent.name != DEFAULT_SUBJECT, path)
    )
    return {path.parent.name: path.parent for path in folders}


def find_subject(subject: PathLike) -> Path:
    """A preset by its name as a string, or else a folder."""
    presets = preset_subjects()
    folder = presets.get(subject, Path(subject)) if isinstance(subject, str) else Path(subject)
    if not (folder / _RECORD).is_file():
        raise TalkingError(f"{subject}: not a folder with an {_RECORD}, and not a preset ({', '.join(presets)}).")
    return folder


def save_avatar(avatar: Avatar, folder: Path) -> None:
    tensors = dict(avatar.state_dict())
    tensors["positions"] = avatar.attributes[:, POSITION]  # half precision would move them by a tenth of a pixel
    tensors["attributes"] = avatar.attributes[:, POSITION.stop : -2]
    tensors |= {name: tensors[name].half() for name in _HALVED} | {"rows": avatar.rows.short()}
    record = json.dumps({"version": VERSION, **asdict(avatar.about)}, indent=1, ensure_ascii=False) + "\n"
    with replacing(output_file(folder / _RECORD)) as record_draft, replacing(folder / _TENSORS) as tensor_draft:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, tensor_draft)
        record_draft.write_text(record, "utf-8")


def read_about(folder: Path) -> About:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        if record.pop("version") > VERSION:
            raise TalkingError(f"{folder}: this avatar is from a newer Talking. Upgrade to use it.")
        about = About(**record)
        if not (
            64 <= about.size <= 4096
            and all(isinstance(t, str) for t in (*about.emotions, *about.styles.keys(), about.credit, about.licence))
        ):
            raise ValueError("a value is out of range")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TalkingError(f"{folder / _RECORD}: the avatar is damaged ({error}).") from error
    return about


def load_avatar(subject: PathLike, device: torch.device | str = "cpu") -> Avatar:
    """Loaded once for as long as its files stay the same, so callers must not change it."""
    folder = find_subject(subject).resolve()
    return _load(
        folder, torch.device(device), tuple(path.stat().st_mtime_ns for path in sorted(folder.glob("avatar.*")))
    )


@lru_cache(4)
def _load(folder: Path, device: torch.device, _changed: tuple[int, ...]) -> Avatar:
    about, path = read_about(folder), folder / _TENSORS
    try:
        if path.stat().st_size > MAX_MEGABYTES * 10**6:
            raise TalkingError(f"{path}: the avatar is over the limit of {MAX_MEGABYTES} MB.")
        tensors = {name: t.int() if name == "rows" else t.float().clone() for name, t in load_file(path).items()}
        tensors["attributes"] = torch.nn.functional.pad(
            torch.cat([tensors.pop("positions"), tensors["attributes"]], 1), (0, 2)
        )
        _check(tensors, about, path)
        avatar = Avatar(about, tensors)
        avatar.load_state_dict(tensors)
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise TalkingError(f"{path}: the avatar is damaged ({str(error).splitlines()[0]}).") from error
    return avatar.to(device).eval().requires_grad_(False)


def _check(tensors: dict[str, Tensor], about: About, path: Path) -> None:
    count, points = len(tensors["attributes"]), len(tensors["control_points"])
    if count > MAX_GAUSSIANS or points > MAX_CONTROL_POINTS:
        raise TalkingError(
            f"{path}: over the limit of {MAX_GAUSSIANS} Gaussians or {MAX_CONTROL_POINTS} control points."
        )
    shapes = {
        **{"attributes": (count, COLUMNS), "rows": (count, 6), "weights": (count, 6), "on_head": (count, 1)},
        **{"details": (DETAILS, min(count, tensors["details"].shape[1]), 4), "control_range": (2, CONTROLS)},
        **{"control_points": (points, 3), "control_features": (points, WIDTH), "habit": (4,), "rest": (2, 4, 4)},
        **{"laid_on": (COUNT, 3), "neutral": (COUNT, 3), "speech": (4, COUNT, 3)},
        "style_colours": (len(about.styles), count, 3),
        "style_proportions": (len(about.styles), len(PROPORTION_POINTS), 2),
        "expressions": (len(about.emotions), COUNT, 3),
    }
    for name, tensor in tensors.items():
        if tensor.shape != shapes.get(name, tensor.shape) or not tensor.isfinite().all():
            raise ValueError(f"{name} has the wrong shape or values")
    if tensors["rows"].min() < 0 or tensors["rows"].max() >= FIRST_CONTROL_ROW + points:
        raise ValueError("rows point outside the table")
