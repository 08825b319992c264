"""Where things are kept, and how results reach the disk whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from talking.errors import TalkingError

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "presets"


def speech_folder() -> Path:
    """The shipped speech model and face template, or ones from `talking train speech` that the user names."""
    folder = Path(os.environ.get("TALKING_SPEECH") or PRESETS / "speech")
    input_file(folder / "speech.json")
    return folder


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("TALKING_CACHE") or user_cache_path("talking")) / name
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def input_file(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise TalkingError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}.")
    if path.stat().st_size == 0:
        raise TalkingError(f"{path}: the file is empty.")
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
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _draft(path)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise TalkingError(f"{path}: cannot write there ({error.strerror}).") from error
    return path


def _draft(path: Path) -> Path:
    return path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft file to write, which takes the place of `path` only if the block succeeds."""
    draft = _draft(path)
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise TalkingError(f"{path}: cannot be written ({error.strerror or error}).") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)
