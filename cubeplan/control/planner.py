"""iCEM over the residuals of the rollout step."""

import time
from dataclasses import dataclass, replace

import numpy as np

from cubeplan.control.graph import RolloutStep, repeat
from cubeplan.control.icem import ICEM, Plan
from cubeplan.control.signals import RESIDUAL_SIZE, State
from cubeplan.settings import PlannerSettings
from cubeplan.spatial import Array

_CALM_SPREAD, _CALM_EFFORT = 0.12, 0.3  # So narrow a search needs few samples.
_FADE = 0.95  # A lasting residual and the stages' integral action would wind each other up.


@dataclass(frozen=True)
class Problem:
    """Everything that a search needs, so that it can run while the controller carries on."""

    step: RolloutStep
    start: State  # As predicted for when the plan's first action will be sent.
    previous: Plan | None
    distance_m: float  # What is left of the stage.
    leg: int  # A solution is of no use once another leg has begun.


@dataclass(frozen=True)
class Solution:
    plan: Plan
    leg: int
    positions_m: Array  # [horizon, 3]: the cube along the best sequence.
    rotations: Array  # [horizon, 3, 3]
    elapsed_ms: float


class Planner:
    def __init__(self, settings: PlannerSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._search = ICEM(settings, -np.ones(RESIDUAL_SIZE), np.ones(RESIDUAL_SIZE), rng)
        self._prior_alone = np.zeros((1, settings.horizon, RESIDUAL_SIZE), np.float32)

    def solve(self, problem: Problem, effort: float = 1.0) -> Solution:
        started_s = time.perf_counter()
        best_cost, best_states = np.inf, [problem.start] * self._settings.horizon

        def cost_of(sequences: Array) -> Array:
            nonlocal best_cost, best_states
            states, costs = [repeat(problem.start, len(sequences))], np.zeros(len(sequences))
            for residuals in sequences.swapaxes(0, 1):
                result = problem.step.batch(states[-1], residuals)
                states.append(result.state)
                costs += result.cost
            best = np.where(np.isfinite(costs), costs, np.inf).argmin()
            if costs[best] < best_cost:
                best_cost, best_states = costs[best], [State(*(part[..., best] for part in s)) for s in states[1:]]
            return costs

        nearness = problem.distance_m / max(self._settings.calm_distance_m, 1e-9)
        spread = min(1.0, max(self._settings.calmest, nearness))
        previous = problem.previous
        if spread < _CALM_SPREAD:
            effort = min(effort, _CALM_EFFORT)
            previous = previous and replace(previous, mean=previous.mean * _FADE, elites=previous.elites * _FADE)
        plan = self._search.plan(cost_of, previous, spread=spread, effort=effort, guesses=self._prior_alone)
        positions_m, rotations = (
            np.array([s.position_m for s in best_states]),
            np.array([s.rotation for s in best_states]),
        )
        return Solution(plan, problem.leg, positions_m, rotations, (time.perf_counter() - started_s) * 1000)
