"""The app's folders, which are swept by age and by size."""

import re
import secrets
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from talking.files import cache_folder, writing
from talking.ui.host import JOB_HOURS, Limits


def served_folder() -> Path:
    """Gradio's cache. It serves any file in here to whoever knows the path, so every path holds a secret."""
    return cache_folder("app-files").resolve()


def jobs_folder() -> Path:
    return cache_folder("app-jobs").resolve()


def new_folder() -> Path:
    """For one request's results."""
    folder = served_folder() / secrets.token_hex(16)
    with writing(folder):
        folder.mkdir()
    return folder


def without_folders(message: object) -> str:
    """A message with files called by their names, and not by where the server keeps them."""
    roots = "|".join(re.escape(str(folder)) for folder in (served_folder(), jobs_folder()))
    return re.sub(rf"(?:{roots})[/\\]\w+(?:[/\\]|: )?", "", str(message))


def contents(folder: Path) -> list[tuple[float, int, Path]]:
    """When each entry last changed, its bytes and its path; the newest first."""
    found = []
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):  # it is being worked on
            stats = [path.stat() for path in (entry, *entry.rglob("*"))]
            found.append((max(stat.st_mtime for stat in stats), sum(stat.st_size for stat in stats), entry))
    return sorted(found, reverse=True)


def sweep(folder: Path, hours: float, gigabytes: float = float("inf")) -> None:
    total = 0
    for changed, size, entry in contents(folder):
        total += size
        if time.time() - changed > hours * 3600 or total > gigabytes * 1e9:
            shutil.rmtree(entry, ignore_errors=True)
            with suppress(OSError):
                entry.unlink()


def keep_swept(limits: Limits) -> None:
    def forever() -> None:
        while True:
            sweep(served_folder(), limits.file_hours, limits.gigabytes)
            sweep(jobs_folder(), JOB_HOURS)  # a token is a promise, so a full store refuses new jobs instead
            time.sleep(60)

    threading.Thread(target=forever, name="sweeper", daemon=True).start()
