"""A trainer's settings, and the folder in which a run keeps its work."""

import dataclasses
import io
import json
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from charset_normalizer import from_path

from talking.errors import TalkingError
from talking.files import PathLike, input_file, output_file, replacing

S = TypeVar("S")


def read_settings(kind: type[S], file: PathLike | None = None, changes: Sequence[str] = ()) -> S:
    """The dataclass `kind`, whose defaults give each setting's type. Numbers cannot be negative."""
    sources = [(f"--set {change}", change) for change in changes]
    if file:
        text = from_path(input_file(file), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if text is None:
            raise TalkingError(f"{file}: this is not a text file.")
        sources.insert(0, (str(file), io.StringIO(str(text).lstrip("\ufeff"), newline=None).read()))
    defaults: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values: dict[str, Any] = {}
    for origin, source in sources:
        try:
            given = tomllib.loads(source)
        except tomllib.TOMLDecodeError as error:
            raise TalkingError(f'{origin}: {error}. Write TOML, such as steps = 2000 or credit = "Me".') from error
        for name, value in given.items():
            if name not in defaults:
                raise TalkingError(f"{origin}: there is no setting '{name}'. The settings are {', '.join(defaults)}.")
            expected = type(defaults[name])
            value = float(value) if expected is float and type(value) is int else value
            if type(value) is not expected or (expected in (int, float) and not 0 <= value < math.inf):
                raise TalkingError(f"{origin}: {name} cannot be {value!r}; its default is {defaults[name]!r}.")
            values[name] = value
    return kind(**values)


def work_folder(output: Path, recipe: dict[str, object]) -> Path:
    """`output` with ".work" added, claimed for this `recipe` of footage and settings."""
    output = output.resolve()
    record = output.with_name(f"{output.name}.work") / "recipe.json"
    if record.exists() and json.loads(record.read_text("utf-8")) != recipe:
        raise TalkingError(
            f"{record.parent} holds a run with other footage or settings. "
            "Choose another output folder, or delete that one to start again."
        )
    with replacing(output_file(record)) as draft:
        draft.write_text(json.dumps(recipe, indent=1))
    return record.parent
