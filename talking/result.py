from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """A rendered video, and what the user should know about it."""

    path: Path
    engine: str
    notes: tuple[str, ...] = ()
    complete: bool = True
    job: Path | None = None  # the folder that resumes an unfinished video
