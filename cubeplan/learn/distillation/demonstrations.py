"""What the expert, which is the planner, would do in the states of an episode, and what was done and at what cost."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cubeplan.control.controller import Controller
from cubeplan.control.icem import Plan
from cubeplan.control.planner import Planner, Problem, Solution
from cubeplan.control.runtime.scheduler import Scheduler
from cubeplan.model.signals import Guide, State, stack
from cubeplan.sim.episode import Episode, Simulation
from cubeplan.sim.workers import Workers, parallel_map
from cubeplan.spatial import Array


class Demonstrations(NamedTuple):
    """Control steps along each array's last axis. Residuals are all that is added to the prior."""

    state: State  # As the planner met it: predicted, one step ahead.
    guide: Guide
    labels: Array  # The expert's residuals.
    taken: Array  # With exploration noise, and perhaps not the expert's.
    costs: Array
    continues: Array  # Whether the next step follows from this one, within the same leg.


class _Expert(Scheduler):
    """Solves every problem, but lets the controller see the answer only if the expert is to drive."""

    def __init__(self, planner: Planner, drives: bool) -> None:
        super().__init__(planner)
        self._drives = drives
        self.solution: Solution | None = None

    def start(self, problem: Problem) -> None:
        previous: Plan | None = self.solution.plan if self.solution and self.solution.leg == problem.leg else None
        super().start(replace(problem, previous=previous))

    def take(self) -> Solution | None:
        self.solution = None  # In case planning failed.
        self.solution = super().take()
        return self.solution if self._drives else None


def demonstrate_all(
    episodes: list[Episode], workers: Workers, on_episode: Callable[[], None], *, expert_drives: bool
) -> list[Demonstrations]:
    """Of the episodes in which a plan was made."""
    parts = []
    for part in parallel_map(partial(demonstrate, expert_drives=expert_drives), episodes, workers):
        parts += [part] if part else []
        on_episode()
    return parts


def demonstrate(episode: Episode, expert_drives: bool) -> Demonstrations | None:
    """None if no plan was ever made."""
    simulation, steps, spans = Simulation(episode), [], []
    controller = simulation.controller
    assert isinstance(controller, Controller)
    expert = controller.scheduler = _Expert(controller.planner, expert_drives)
    for before, tick in pairwise(simulation.run()):
        problem, decision, solution = before.decision and before.decision.problem, tick.decision, expert.solution
        if problem and decision and decision.problem and solution and decision.problem.leg == problem.leg:
            label = problem.rollouts.step(problem.context, problem.start, solution.plan.actions[0]).total_residuals
            taken, cost = decision.predicted.total_residuals, decision.predicted.cost
            steps.append(Demonstrations(problem.start, problem.context.guide, label, taken, cost, np.array(False)))
            spans.append(((problem.leg, before.observation.step), (problem.leg, tick.observation.step)))
    if not steps:
        return None
    continues = [end == next_start for (_, end), (next_start, _) in pairwise(spans)]
    return stack(steps)._replace(continues=np.array([*continues, False], np.float32))
