"""Ordered, bounded work on threads. The kernels release the GIL, and plain threads survive a fork where OpenMP dies."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

# After one large block is freed, glibc keeps blocks up to that size, instead of mapping fresh pages for every frame.
np.empty(30 << 20, np.uint8)

CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)


def in_order(work: Callable[[T], R], items: Iterable[T], workers: int = CORES) -> Iterator[R]:
    """`map` on threads that runs only a little ahead of its consumer, so memory stays flat."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def torch_in_order(work: Callable[[T], R], items: Iterable[T], workers: int = CORES) -> Iterator[R]:
    """`in_order` for inference: one item on each core is faster than every small operation on all of them."""
    import torch

    def alone(item: T) -> R:
        if (usual := torch.get_num_threads()) > 1:
            # The count is each thread's own, but this also sets what new threads start with, which is put back.
            torch.set_num_threads(1)
            with ThreadPoolExecutor(1) as other:
                other.submit(torch.set_num_threads, usual)
        with torch.inference_mode():
            return work(item)

    return in_order(alone, items, workers)
