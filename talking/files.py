"""Where things are kept, and how results reach the disk whole or not at all."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from safetensors import SafetensorError

from talking.errors import InputError, TalkingError

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "presets"


class WriteError(TalkingError):
    """The fault of the disk, and not of an input or the network."""

    @classmethod
    def of(cls, path: Path, cause: object) -> "WriteError":
        return cls(f"{path}: cannot be written ({cause}).")


def speech_folder() -> Path:
    """The shipped speech model and face template, or ones from `talking train speech` that the user names."""
    folder = Path(os.environ.get("TALKING_SPEECH") or PRESETS / "speech")
    input_file(folder / "speech.json")
    return folder


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("TALKING_CACHE") or user_cache_path("talking")) / name
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def input_file(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(path, "this is a folder, not a file." if path.is_dir() else "no such file.")
    if path.stat().st_size == 0:
        raise InputError(path, "the file is empty.")
    return path


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def output_file(path: PathLike, *inputs: PathLike | None) -> Path:
    """Settle, before any long work, that `path` can be written and is none of `inputs`."""
    path = Path(path)
    if path.is_dir():
        raise TalkingError(f"{path}: the output is a folder; give a file name.")
    if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs if given):  # noqa: PTH110
        raise TalkingError(f"{path}: the output would overwrite an input; choose another name.")
    try:
        with scratch(path.parent):
            return path
    except OSError as error:
        raise WriteError(f"{path}: cannot write there ({error.strerror}).") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into one message that names `path` and the cause."""
    try:
        yield
    except OSError as error:
        raise WriteError.of(path, error.strerror or error) from error
    except SafetensorError as error:
        if not (code := re.search(r"os error (\d+)", str(error))):
            raise
        raise WriteError.of(path, os.strerror(int(code[1]))) from error


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """An empty folder in `parent` for the length of the block. Those that killed runs left there are cleared first.

    Each has a lock beside it, which ends with its process, however that dies.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for lock in parent.glob(".draft-*.lock"):
        with suppress(OSError), FileLock(lock, blocking=False):  # a live run's, or another user's, is left alone
            _clear(lock)
    lock = parent / f".draft-{secrets.token_hex(6)}.lock"
    with FileLock(lock):
        try:
            lock.with_suffix("").mkdir()
            yield lock.with_suffix("")
        finally:
            _clear(lock)


def _clear(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):  # Windows removes a lock only as it is released
        lock.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft, to make as a file or a folder, which takes the place of `path` only if the block succeeds."""
    # In a folder of its own, since some writers put temporary files beside what they write.
    with writing(path), scratch(path.parent) as folder:
        yield (draft := folder / f".draft{path.suffix}")
        for written in filter(Path.is_file, folder.rglob("*")):
            with written.open("rb+") as file:
                os.fsync(file)  # or a power cut could leave the name without the content
        draft.replace(path)


def discard(folder: Path) -> None:
    """Delete a folder so that a kill cannot leave half of it under its name."""
    with writing(folder), scratch(folder.parent) as away:
        folder.replace(away / ".draft")
