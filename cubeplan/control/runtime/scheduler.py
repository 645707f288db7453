"""When slow work runs: at once in simulation, or beside the control loop in real time."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from cubeplan.control.planner import Planner, Problem, Solution

Result = TypeVar("Result")

# As fractions of the control period: shrink the search above the first, let it grow back below the second.
_TOO_SLOW, _COMFORTABLE = 0.6, 0.35
_SHRINK, _GROW, _LEAST_EFFORT = 0.7, 1.05, 0.05
_GIVE_UP_S, _MOST_STUCK_THREADS = 1.0, 8


class PlanningError(Exception):
    """There is no usable plan for this step."""


def done_now(work: Callable[[], Result]) -> "Future[Result]":
    done: Future[Result] = Future()
    try:
        done.set_result(work())
    except Exception as error:
        done.set_exception(error)
    return done


class Scheduler:
    """Finishes all work before the robot moves on, which makes a simulated episode repeatable."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._answer: Future[Solution] | None = None

    def submit(self, work: Callable[[], Result]) -> "Future[Result]":
        return done_now(work)

    def start(self, problem: Problem) -> None:
        self._answer = self.submit(partial(self._planner.solve, problem))

    def take(self) -> Solution | None:
        """The answer to the last problem, if one was posed."""
        answer, self._answer = self._answer, None
        if answer is None:
            return None
        if not answer.done():
            raise PlanningError("planning is late")
        if error := answer.exception():
            raise PlanningError(f"planning failed ({error!r})")
        if not math.isfinite(answer.result().plan.cost + answer.result().plan.actions.sum()):
            raise PlanningError("planning gave no finite result")
        return answer.result()


class PatientScheduler(Scheduler):
    """Works on a thread between steps, but waits for it at the next. So it gives just what `Scheduler` does."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._thread = ThreadPoolExecutor(1)
        self._newest: Future[Any] = self._thread.submit(int)

    def submit(self, work: Callable[[], Result]) -> "Future[Result]":
        self._newest = self._thread.submit(work)
        return self._newest

    def take(self) -> Solution | None:
        wait([self._newest])
        return super().take()


class RealTimeScheduler(Scheduler):
    """Never makes the control loop wait, and fits the search to the time that this CPU allows."""

    def __init__(self, planner: Planner, period_s: float) -> None:
        super().__init__(planner)
        self.period_s, self._effort = period_s, 1.0
        self.search: Future[Solution] | None = None  # The newest that was begun.
        self._started_s, self._stuck = 0.0, list[Future[Solution]]()
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(int)  # Starting a thread takes too long for a control step.

    def submit(self, work: Callable[[], Result]) -> "Future[Result]":
        return self._thread.submit(work)

    def start(self, problem: Problem) -> None:
        if self.search and not self.search.done():
            self._stuck = [search for search in self._stuck if not search.done()]
            if time.monotonic() - self._started_s < _GIVE_UP_S or len(self._stuck) == _MOST_STUCK_THREADS:
                self._answer = Future()
                return
            self._stuck.append(self.search)
            self._thread.shutdown(wait=False, cancel_futures=True)
            self._thread = ThreadPoolExecutor(1)
        self._started_s = time.monotonic()
        self._answer = self.search = self.submit(partial(self._solve, problem))

    def _solve(self, problem: Problem) -> Solution:
        solution = self._planner.solve(problem, self._effort)
        used = solution.elapsed_ms / 1000 / self.period_s
        factor = _SHRINK if used > _TOO_SLOW else _GROW if used < _COMFORTABLE else 1.0
        self._effort = min(1.0, max(_LEAST_EFFORT, self._effort * factor))
        return solution
