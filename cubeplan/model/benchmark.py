"""Times whole plans on one thread, cubeplan's and the peer's in turn, so that all meet the same machine."""

import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from cubeplan.control.controller import Controller
from cubeplan.control.graph import cpu_description, has_exact_int8
from cubeplan.control.planner import Problem
from cubeplan.control.weights import load_weights, shipped_weights
from cubeplan.model.peer import PeerPlanner
from cubeplan.model.store import load_dynamics
from cubeplan.robot.protocol import observation_at_rest
from cubeplan.settings import Settings, load_settings
from cubeplan.task.goal import Goal

_WARM_UP_PLANS = 3
_GOAL = Goal.fixed(4, [0.05, 0.02, 0.08], [0.5, 0.5, 0.5, 0.5])


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    model_evaluations: int


@dataclass(frozen=True)
class Benchmark:
    """Speed-ups are ratios of medians on the `paper` configuration."""

    cpu: str
    plans: int
    timings: dict[str, Timing]
    speedup_vs_float32: float
    speedup_vs_fastest_peer: float
    float32_speedup_vs_float32: float


def run_benchmark(plans: int) -> Benchmark:
    torch.set_num_threads(1)
    paper = load_settings("paper")
    # The peer counts its kept elites among its samples, and never draws fewer. This gives us one sequence more.
    equal = ["planner.sample_decay=1", f"planner.samples={paper.planner.samples - 2}"]
    planners = {
        f"cubeplan {precision}": _own(load_settings("paper", [*equal, f"planner.precision={precision}"]))
        for precision in (["float32", "int8"] if has_exact_int8() else ["float32"])
    }
    own_names = list(planners)
    planners |= {"pytorch-icem float32": _peer(paper, False), "pytorch-icem bfloat16": _peer(paper, True)}
    planners["cubeplan, default settings"] = _own(load_settings())

    times_ms, evaluations = {name: list[float]() for name in planners}, {}
    for _ in range(_WARM_UP_PLANS + plans):
        for name, plan in planners.items():
            started_s = time.perf_counter()
            evaluations[name] = plan()
            times_ms[name].append((time.perf_counter() - started_s) * 1000)
    percentiles = {
        name: np.percentile(ms[_WARM_UP_PLANS:], [50, 99]).round(2).tolist() for name, ms in times_ms.items()
    }
    timings = {name: Timing(p50_ms, p99_ms, evaluations[name]) for name, (p50_ms, p99_ms) in percentiles.items()}

    own_ms = min(timings[name].p50_ms for name in own_names)
    float32_ms, bfloat16_ms = timings["pytorch-icem float32"].p50_ms, timings["pytorch-icem bfloat16"].p50_ms
    ratios = float32_ms / own_ms, min(float32_ms, bfloat16_ms) / own_ms, float32_ms / timings[own_names[0]].p50_ms
    cpu = re.search(r"model name\s*: (.*)", cpu_description())
    return Benchmark(cpu[1] if cpu else "unknown", plans, timings, *(round(ratio, 2) for ratio in ratios))


def _first_problem(settings: Settings) -> tuple[Controller, Problem]:
    controller = Controller(settings, load_weights(shipped_weights(settings.weights)), _GOAL)
    decision = controller.act(observation_at_rest(), None)
    assert decision is not None and decision.problem is not None
    return controller, decision.problem


def _own(settings: Settings) -> Callable[[], int]:
    """A function that makes one warm-started plan and returns its number of model evaluations."""
    controller, problem = _first_problem(settings)

    def plan() -> int:
        nonlocal problem
        problem = replace(problem, previous=(result := controller.planner.solve(problem).plan))
        return result.evaluations * settings.planner.horizon

    return plan


def _peer(settings: Settings, bfloat16: bool) -> Callable[[], int]:
    _, problem = _first_problem(settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The peer's own use of PyTorch draws one.
        peer = PeerPlanner(load_dynamics(shipped_weights(settings.weights)), settings, problem.step.guide, bfloat16)

    def plan() -> int:
        peer.plan(problem.start)
        return peer.model_evaluations

    return plan
