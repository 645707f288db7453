"""Runs episodes on all cores, or on a cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread
from typing import Protocol, TypeAlias, TypeVar

from cubeplan.errors import CubeplanError
from cubeplan.sim.episode import Episode

Job = TypeVar("Job")
Result = TypeVar("Result")


class RemoteWorkers(Protocol):
    def as_finished(
        self, function: Callable[[Episode], Result], episodes: Sequence[Episode]
    ) -> Iterator[tuple[int, Result]]: ...


Workers: TypeAlias = int | RemoteWorkers | None  # A number is of local processes, and None one for each usable core.


def parallel_map(
    function: Callable[[Episode], Result], episodes: Sequence[Episode], workers: Workers
) -> Iterator[Result]:
    """Results in the order of the episodes."""
    early: dict[int, Result] = {}
    due = 0
    for index, result in as_finished(function, episodes, workers):
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


def as_finished(
    function: Callable[[Episode], Result], episodes: Sequence[Episode], workers: Workers
) -> Iterator[tuple[int, Result]]:
    """Each episode's index and result, as soon as there is one."""
    if not episodes:
        return iter(())
    if workers is not None and not isinstance(workers, int):
        return workers.as_finished(function, episodes)
    return as_finished_locally(function, episodes, workers)


def as_finished_locally(
    function: Callable[[Job], Result], episodes: Sequence[Job], workers: int | None
) -> Iterator[tuple[int, Result]]:
    processes = min(len(episodes), local_processes(workers))
    return _in_processes(function, episodes, processes) if processes > 1 else enumerate(map(function, episodes))


def local_processes(workers: int | None) -> int:
    return workers or len(os.sched_getaffinity(0))


@contextmanager
def meanwhile(
    function: Callable[[Job], Result], episodes: Sequence[Job], processes: int
) -> Iterator[dict[int, Result]]:
    """Runs episodes only while the caller is busy. Afterwards, it gives by index the results of those that began."""
    results: dict[int, Result] = {}
    if processes < 1:
        yield results
        return
    with _pool(processes) as pool:
        futures = [pool.submit(function, episode) for episode in episodes]
        yield results
        begun = {index: future for index, future in enumerate(futures) if not future.cancel()}
        results |= {index: future.result() for index, future in begun.items()}


def _in_processes(
    function: Callable[[Job], Result], episodes: Sequence[Job], processes: int
) -> Iterator[tuple[int, Result]]:
    with _pool(processes) as pool:
        indices = {pool.submit(function, episode): index for index, episode in enumerate(episodes)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()


@contextmanager
def _pool(processes: int) -> Iterator[ProcessPoolExecutor]:
    # Forking would copy PyTorch's and the simulator's threads in an unknown state.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_end_with_parent)
    try:
        yield pool
    except BrokenProcessPool:
        raise CubeplanError("a worker process died; if memory ran out, use fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """The processes of a killed run would otherwise wait for work forever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()
