"""Work that reports to a callback, as an iterator that a Gradio handler can follow and drop."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Generic, NamedTuple, TypeVar

from talking.progress import Progress

T = TypeVar("T")


class Step(NamedTuple):
    task: str
    done: int = 0
    total: int = 0  # 0 where it is not known


class TakesLong(Exception):
    pass


def refuse_to_wait(_task: str, _done: int, _total: int) -> None:
    """The callback for work that is wanted only if it is so quick that it reports nothing."""
    raise TakesLong


@contextmanager
def in_turn(lock: threading.Lock, task: str, progress: Progress) -> Iterator[None]:
    """Hold `lock`. The wait for it is reported, and so can be cancelled."""
    while not lock.acquire(timeout=0.5):
        progress(task, 0, 0)
    try:
        yield
    finally:
        lock.release()


class Background(Generic[T]):
    """Iterating runs `work` on a thread, and then `result` is set. Leaving early cancels it at its next report."""

    result: T

    def __init__(self, work: Callable[[Progress], T], every: float = 0.2, wait_for_cancel: bool = False) -> None:
        # Gradio drops a handler on its event loop, which must not wait.
        self._work, self._every, self._wait_for_cancel = work, every, wait_for_cancel
        self._step, self._dropped = Step("Starting"), threading.Event()

    def _report(self, task: str, done: int, total: int) -> None:
        if self._dropped.is_set():
            raise CancelledError
        self._step = Step(task, done, total)

    def __iter__(self) -> Generator[Step, None, None]:
        pool = ThreadPoolExecutor(1)
        # The context names the visitor, whose quota a GPU call spends.
        future = pool.submit(copy_context().run, self._work, self._report)
        try:
            while True:
                yield self._step
                if wait([future], self._every).done:
                    self.result = future.result()
                    return
        finally:
            self._dropped.set()
            pool.shutdown(self._wait_for_cancel)
