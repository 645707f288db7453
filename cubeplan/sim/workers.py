"""Runs episodes on all cores."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Task], Result], tasks: Sequence[Task], workers: int | None) -> Iterator[Result]:
    """Results in the order of the tasks. Without a number of workers, one for each core that may be used."""
    workers = min(len(tasks), workers or len(os.sched_getaffinity(0)))
    if workers <= 1:
        yield from map(function, tasks)
        return
    # Forking would copy PyTorch's and the simulator's threads in an unknown state.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(function, tasks)
    finally:
        pool.shutdown(cancel_futures=True)
