"""Finding the model files: in a folder with the released layout first, then in the model cache."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import TypeVar

from safetensors import SafetensorError, safe_open

from talking import models
from talking.errors import TalkingError
from talking.files import input_file, replacing

Config = TypeVar("Config")

VERSION = "1"
_SUBFOLDERS = {"vae": "sd-vae-ft-mse", "wav2vec": "wav2vec/wav2vec2-base-960h", "clip": "stable-diffusion-v1-5"}
_NETWORKS = ("hallo2", "restorer", "upsampler", "codebook")
_PARTS = (*_NETWORKS, *_SUBFOLDERS, "identity")


def _first_file(name: str) -> str:
    return models.MODELS[name].files[0]


def own_path(root: Path, name: str) -> Path:
    """Where in a checkpoint folder a trainer saves the network `name`."""
    return (root / _first_file(name)).with_suffix(".safetensors")


class Checkpoint:
    """Parts have the names of the model table. A `.safetensors` file of ours takes the place of a released `.pth`."""

    def __init__(self, root: Path | None) -> None:
        self.root = root
        if root and not any(self._own(name) or (root / _first_file(name)).is_file() for name in _NETWORKS):
            cause = "it has no hallo2/net.pth or hallo2/net.safetensors" if root.is_dir() else "no such folder"
            raise TalkingError(f"{root}: not a Hallo2 checkpoint; {cause}.")

    def _own(self, name: str) -> Path | None:
        path = self.root and own_path(self.root, name)
        return path if path and name in _NETWORKS and path.is_file() else None

    def _named(self, name: str) -> Path | None:
        return self.root and self.root / _SUBFOLDERS.get(name, "")

    def has(self, name: str) -> bool:
        return bool(self._own(name) or models.cached(name, self._named(name)))

    def folder(self, name: str) -> Path:
        """The folder of a part's files, which are fetched if they are missing."""
        return models.locate(name, self._named(name))

    def file(self, name: str) -> Path:
        """The same for a part that is one file."""
        return self._own(name) or self.folder(name) / _first_file(name)

    def share(self, output: Path, trained: Sequence[str]) -> None:
        """Copy this folder's other parts to `output`, so that it can take its place. Networks that are there stay."""
        if not self.root or self.root.samefile(output):
            return
        for name in _PARTS:
            if name in trained or own_path(output, name).exists():
                continue
            folder, own = self.root / _SUBFOLDERS.get(name, ""), self._own(name)
            for file in filter(Path.is_file, [own] if own else [folder / file for file in models.MODELS[name].files]):
                with replacing(output / file.relative_to(self.root)) as draft:
                    shutil.copyfile(file, draft)

    def config(self, name: str, kind: type[Config]) -> Config:
        """A network's shape, without fetching anything."""
        return stored_config(path, kind) if (path := self._own(name)) else kind()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about stored tensors into one message."""
    try:
        yield
    except (OSError, EOFError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        raise TalkingError(f"{path}: cannot be read; it is damaged, incomplete or of another kind.") from error


def stored_config(path: Path, kind: type[Config]) -> Config:
    """Read the configuration from the header of a file that `weights.save` wrote."""
    with reading(path), safe_open(input_file(path), "numpy") as stored:
        header = stored.metadata() or {}
    if header.get("kind") != kind.__name__:
        raise TalkingError(f"{path}: this is not a Hallo2 {kind.__name__.removesuffix('Config').lower()} file.")
    if header.get("version") != VERSION:
        raise TalkingError(f"{path}: its format is version {header.get('version')}, and this program reads {VERSION}.")
    fields = json.loads(header["config"])
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})


def fingerprint(path: Path) -> str:
    """Tells weights apart by samples from all over the file; hashing 5 GB would delay every start."""
    size, digest = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        for position in range(0, size, max(size // 256, 4096)):
            file.seek(position)
            digest.update(file.read(4096))
    return digest.hexdigest()
