"""A large array that is made a row at a time, in a file that a stopped run carries on with."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from talking.files import writing
from talking.progress import Progress


def stored_rows(
    path: Path, row: np.dtype, count: int, make: Callable[[int], Iterable[np.ndarray]], task: str, progress: Progress
) -> np.ndarray:
    """`count` rows, mapped from `path`. `make(first)` gives those from `first` on, if the file lacks them."""
    first = path.stat().st_size // row.itemsize if path.exists() else 0
    if first < count:
        progress(task, first, count)
        with writing(path), path.open("ab") as file:
            file.truncate(first * row.itemsize)
            for done, made in enumerate(make(first), first + 1):
                file.write(made.tobytes())
                progress(task, done, count)
            file.flush()
            os.fsync(file)
    return np.memmap(path, row, "r", shape=count)
