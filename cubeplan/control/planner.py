"""iCEM over the residuals of the rollout step."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cubeplan.control.graph import RolloutStep, repeat
from cubeplan.control.icem import ICEM, Plan, rollout_cost
from cubeplan.control.signals import RESIDUAL_SIZE, State
from cubeplan.settings import PlannerSettings, per_step
from cubeplan.spatial import Array

_CALM_SPREAD, _CALM_EFFORT = 0.12, 0.3  # So narrow a search needs few samples.
_FADE_RATE = 0.05  # A lasting residual and the stages' integral action would wind each other up.
_LARGEST_BATCH = 256  # More samples at once would not fit in the CPU's cache.


@dataclass(frozen=True)
class Problem:
    """Everything that a search needs, so that it can run while the controller carries on."""

    step: RolloutStep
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
    positions_m: Array  # [horizon, 3]: the cube along the best sequence.
    rotations: Array  # [horizon, 3, 3]
    elapsed_ms: float


class Rollouts(NamedTuple):
    costs: Array  # [samples]
    states: list[State]  # After each step, with the samples last.


Dynamics = Callable[[Problem, Array], Rollouts]  # Plays out residual sequences, `[samples, horizon, RESIDUAL_SIZE]`.


def learned_dynamics(problem: Problem, sequences: Array) -> Rollouts:
    path: list[State] = []

    def step(states: State, residuals: Array) -> tuple[State, Array]:
        result = problem.step.batch(states, residuals)
        path.append(result.state)
        return result.state, result.cost

    return Rollouts(rollout_cost(step, partial(repeat, problem.start))(sequences), path)


class Planner:
    def __init__(
        self, settings: PlannerSettings, period_s: float, rng: np.random.Generator, dynamics: Dynamics
    ) -> None:
        self._settings, self._dynamics, search = settings, dynamics, settings.search(period_s)
        self.horizon, self._fade = search.horizon, 1 - per_step(_FADE_RATE, period_s)
        self._search = ICEM(search, -np.ones(RESIDUAL_SIZE), np.ones(RESIDUAL_SIZE), rng)
        self._unaided = np.zeros((1, self.horizon, RESIDUAL_SIZE), np.float32)  # The prior and the policy alone.

    def solve(self, problem: Problem, effort: float = 1.0) -> Solution:
        started_s = time.perf_counter()
        best_cost, best_path, best = np.inf, [repeat(problem.start, 1)] * self.horizon, 0

        def batch_costs(sequences: Array) -> Array:
            nonlocal best_cost, best_path, best
            costs, path = self._dynamics(problem, sequences)
            if self._settings.terminal_weight:
                costs = costs + self._settings.terminal_weight * problem.step.batch(path[-1], sequences[:, -1]).value
            cheapest = int(np.where(np.isfinite(costs), costs, np.inf).argmin())
            if costs[cheapest] < best_cost:
                best_cost, best_path, best = costs[cheapest], path, cheapest
            return costs

        def cost_of(sequences: Array) -> Array:
            batches = 1 if self._settings.device == "cuda" else -(-len(sequences) // _LARGEST_BATCH)
            return np.concatenate([batch_costs(batch) for batch in np.array_split(sequences, batches)])

        previous = problem.previous
        if problem.spread < _CALM_SPREAD:
            effort = min(effort, _CALM_EFFORT)
            previous = previous and replace(
                previous, mean=previous.mean * self._fade, elites=previous.elites * self._fade
            )
        plan = self._search.plan(cost_of, previous, spread=problem.spread, effort=effort, guesses=self._unaided)
        positions_m = np.array([states.position_m[..., best] for states in best_path])
        rotations = np.array([states.rotation[..., best] for states in best_path])
        return Solution(plan, problem.leg, positions_m, rotations, (time.perf_counter() - started_s) * 1000)
