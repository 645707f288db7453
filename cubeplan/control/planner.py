"""iCEM over the residuals of the rollout step."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cubeplan.control.icem import ICEM, Plan
from cubeplan.control.rollouts import Rollouts
from cubeplan.model.rollout import Context
from cubeplan.model.signals import RESIDUAL_SIZE, State, StepResult
from cubeplan.settings import PlannerSettings, per_step
from cubeplan.spatial import Array

_CALM_SPREAD, _CALM_EFFORT = 0.12, 0.3  # So narrow a search needs few samples.
_FADE_RATE = 0.05  # A lasting residual and the stages' integral action would wind each other up.
_LARGEST_BATCH = 128  # More samples at once would not fit in the CPU's cache.


@dataclass(frozen=True)
class Problem:
    """Everything that a search needs, so that it can run while the controller carries on."""

    rollouts: Rollouts
    context: Context
    present: State
    offsets_rad: Array  # The action that is under way.
    start: State  # As predicted for when that ends, and the plan's first action will be sent.
    previous: Plan | None
    spread: float  # How widely to search, from 0 to 1.
    leg: int  # A solution is of no use once another leg has begun.


@dataclass(frozen=True)
class Solution:
    plan: Plan
    leg: int
    positions_m: Array  # [horizon, 3]: the object along the best sequence.
    rotations: Array  # [horizon, 3, 3]
    elapsed_ms: float


class Paths(NamedTuple):
    """Each array ends in `[steps, samples]`."""

    costs: Array
    values: Array  # The policy's, of the state before each step.
    positions_m: Array  # The object's, after each step.
    rotations: Array

    @classmethod
    def of(cls, after: State, result: StepResult) -> "Paths":
        return cls(result.cost, result.value, after.position_m, after.rotation)


Dynamics = Callable[[Problem, Array], Paths]  # Plays out residual sequences, `[samples, steps, RESIDUAL_SIZE]`.


def learned_dynamics(problem: Problem, sequences: Array) -> Paths:
    return problem.rollouts.play(problem.context, problem.start, sequences, Paths.of)


class Planner:
    def __init__(
        self, settings: PlannerSettings, period_s: float, rng: np.random.Generator, dynamics: Dynamics
    ) -> None:
        self._settings, self._dynamics, search = settings, dynamics, settings.search(period_s)
        self.horizon, self._fade = search.horizon, 1 - per_step(_FADE_RATE, period_s)
        self._search = ICEM(search, -np.ones(RESIDUAL_SIZE), np.ones(RESIDUAL_SIZE), rng)
        self._unaided = np.zeros((1, self.horizon, RESIDUAL_SIZE), np.float32)  # The prior and the policy alone.

    def solve(self, problem: Problem, effort: float = 1.0) -> Solution:
        started_s, horizon, terminal_weight = time.perf_counter(), self.horizon, self._settings.terminal_weight
        best_cost, positions_m, rotations = np.inf, np.zeros((horizon, 3)), np.zeros((horizon, 3, 3))

        def batch_costs(sequences: Array) -> Array:
            nonlocal best_cost, positions_m, rotations
            if terminal_weight:  # One more step gives the value of the last state.
                sequences = np.concatenate([sequences, sequences[:, -1:]], axis=1)
            paths = self._dynamics(problem, sequences)
            costs = paths.costs[:horizon].sum(0) + terminal_weight * paths.values[-1]
            cheapest = np.where(np.isfinite(costs), costs, np.inf).argmin()
            if costs[cheapest] < best_cost:
                best_cost, positions_m = costs[cheapest], paths.positions_m[:, :horizon, cheapest].T
                rotations = paths.rotations[..., :horizon, cheapest].transpose(2, 0, 1)
            return costs

        def cost_of(sequences: Array) -> Array:
            size = len(sequences) if self._settings.device == "cuda" else _LARGEST_BATCH
            return np.concatenate([batch_costs(sequences[at : at + size]) for at in range(0, len(sequences), size)])

        previous = problem.previous
        if problem.spread < _CALM_SPREAD:
            effort = min(effort, _CALM_EFFORT)
            previous = previous and replace(
                previous, mean=previous.mean * self._fade, elites=previous.elites * self._fade
            )
        plan = self._search.plan(cost_of, previous, spread=problem.spread, effort=effort, guesses=self._unaided)
        elapsed_ms = (time.perf_counter() - started_s) * 1000
        return Solution(plan, problem.leg, positions_m.copy(), rotations.copy(), elapsed_ms)
