"""Long work reports to a callback, which each interface shows in its own way."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # what is being done, steps done, steps in all


class TerminalHint(str):
    """A note that only a terminal's user needs."""


def silent(_task: str, _done: int, _total: int) -> None:
    """The callback for callers who want no progress."""


def reporting(items: Iterable[T], task: str, total: int, progress: Progress) -> Iterator[T]:
    progress(task, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        progress(task, min(done, total), total)


class TerminalProgress:
    """One bar for each task, with the time left."""

    def __init__(self) -> None:
        self._task: str | None = None
        self._bar = tqdm(disable=True)

    def __call__(self, task: str, done: int, total: int) -> None:
        if task != self._task:
            self.close()
            self._task, self._bar = task, tqdm(desc=task, total=total, initial=done, mininterval=0.5)
        self._bar.update(done - self._bar.n)
        if done >= total:
            self.close()

    def close(self) -> None:
        self._bar.close()
