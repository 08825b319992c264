"""A trainer's settings."""

import dataclasses
import io
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from charset_normalizer import from_path

from talking.errors import TalkingError
from talking.files import PRESETS, PathLike, input_file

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


def read_settings(kind: type[S], file: PathLike | None = None, changes: Sequence[str] = ()) -> S:
    """The dataclass `kind`, from a TOML `file` or the name of one in the presets, and then `changes` in TOML."""
    sources = [(f"--set {change}", change) for change in changes]
    if file:
        preset = next((path for path in PRESETS.glob("*.toml") if path.stem == str(file)), file)
        sources.insert(0, (str(file), read_text(file if Path(file).is_file() else preset)))
    values: dict[str, Any] = {}
    for origin, source in sources:
        try:
            given = tomllib.loads(source.replace("\xa0", " "))  # pasted from a web page
        except tomllib.TOMLDecodeError as error:
            raise TalkingError(f'{origin}: {error}. Write TOML, such as steps = 2000 or credit = "Me".') from error
        for name, value in checked(kind(), given, origin).items():
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    return kind(**values)


def checked(settings: Any, given: dict[str, Any], origin: str) -> dict[str, Any]:
    """`given` as changes to the dataclass `settings`, whose values give each one's type. No number is negative."""
    defaults, values = dataclasses.asdict(settings), {}
    for name, value in given.items():
        if name not in defaults:
            raise TalkingError(f"{origin}: there is no setting '{name}'. The settings are {', '.join(defaults)}.")
        expected = type(defaults[name])
        value = expected(value) if (expected, type(value)) in ((float, int), (tuple, list)) else value
        if (
            type(value) is not expected
            or (expected in (int, float) and not 0 <= value < math.inf)
            or (expected is tuple and not (value and all(type(item) is int and item > 0 for item in value)))
        ):
            hint = " Write it without quotes." if isinstance(value, str) else ""
            raise TalkingError(f"{origin}: {name} cannot be {given[name]!r}; its default is {defaults[name]!r}.{hint}")
        values[name] = value
    return values


def reshaped(config: S, changes: dict[str, Any], allowed: Sequence[str]) -> S:
    """A network's `config` with the user's `network` table, of which only the `allowed` keys may change anything."""
    changes = checked(config, changes, "network")
    if fixed := [name for name, value in changes.items() if name not in allowed and value != getattr(config, name)]:
        raise TalkingError(
            f"network.{fixed[0]} is {getattr(config, fixed[0])} in the weights that training starts from."
        )
    try:
        return dataclasses.replace(config, **changes)  # type: ignore[type-var]
    except ValueError as error:
        raise TalkingError(f"network: {error}.") from error


def require_ranges(settings: Any, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        if not low <= getattr(settings, name) <= high:
            raise TalkingError(f"The setting {name} must be from {low} to {high}, not {getattr(settings, name)}.")
