"""A trainer's settings."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from charset_normalizer import from_path

from talking.commands import merged, read_toml
from talking.errors import TalkingError
from talking.files import PRESETS, PathLike, input_file
from talking.validation import validated

S = TypeVar("S")

_MOST_BYTES = 2**20


def read_text(file: PathLike) -> str:
    """A text file as an editor saves it."""
    if input_file(file).stat().st_size > _MOST_BYTES:
        raise TalkingError(f"{file}: the text is over the limit of {_MOST_BYTES >> 20} MB.")
    text = from_path(file, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise TalkingError(f"{file}: this is not a text file.")
    return io.StringIO(str(text).lstrip("\ufeff"), newline=None).read()


def read_settings(kind: type[S], file: PathLike | None = None, changes: Mapping[str, Any] | None = None) -> S:
    """The dataclass `kind`, from a TOML `file` or the name of one in the presets, and then `changes`."""
    values: dict[str, Any] = {}
    if file:
        preset = next((path for path in PRESETS.glob("*.toml") if path.stem == str(file)), file)
        values = read_toml(read_text(file if Path(file).is_file() else preset), str(file))
    return kind(**{name: validated(kind, name, value) for name, value in merged(values, changes or {}).items()})


def reshaped(config: S, changes: dict[str, Any], allowed: Sequence[str]) -> S:
    """A network's `config` with the user's `network` table, of which only the `allowed` keys may change anything."""
    changes = {name: validated(type(config), name, value) for name, value in changes.items()}
    if fixed := [name for name, value in changes.items() if name not in allowed and value != getattr(config, name)]:
        raise TalkingError(
            f"network.{fixed[0]} is {getattr(config, fixed[0])} in the weights that training starts from."
        )
    try:
        return dataclasses.replace(config, **changes)  # type: ignore[type-var]
    except ValueError as error:
        raise TalkingError(f"network: {error}.") from error
