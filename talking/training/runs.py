"""Where a training run keeps its work, and what it may replace."""

import json
from pathlib import Path

from talking.errors import TalkingError
from talking.files import discard, output_file, replacing


def claim_result(path: Path, overwrite: bool, *inputs: Path | None) -> Path:
    """Settle, before any work, that a trainer may write the file `path`."""
    if output_file(path, *inputs).exists() and not overwrite:
        raise TalkingError(
            f"{path}: this is a finished result. Choose another output folder, or give --overwrite to replace it."
        )
    return path


def work_folder(output: Path, recipe: dict[str, object], part: str = "", overwrite: bool = False) -> Path:
    """`output` with ".work" added, or its subfolder `part`, claimed for this `recipe` of footage and settings."""
    output, text = output.resolve(), json.dumps(recipe, indent=1)
    record = output.with_name(f"{output.name}.work") / part / "recipe.json"
    # A run that saved nothing has no claim, so that a mistake in the settings can simply be put right.
    if record.exists() and any(path.suffix in (".safetensors", ".rows") for path in record.parent.rglob("[!.]*")):
        before, now = json.loads(record.read_text("utf-8")), json.loads(text)
        if changed := [name for name in now if before.get(name) != now[name]]:
            if not overwrite:
                raise TalkingError(
                    f"{record.parent} holds a run with other footage or settings ({', '.join(changed)}). "
                    "Use the same again to carry on, choose another output folder, or give --overwrite to start anew."
                )
            discard(record.parent)
    with replacing(output_file(record)) as draft:
        draft.write_text(text)
    return record.parent
