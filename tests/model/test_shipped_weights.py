"""Machine code against NumPy against PyTorch, for every shipped model, on the problems of a real episode."""

from functools import cache

import numpy as np
import pytest

from cubeplan.compiler.layout import leaves, map_leaves
from cubeplan.control.gpu import TorchDynamics
from cubeplan.control.planner import learned_dynamics
from cubeplan.control.rollouts import Rollouts
from cubeplan.control.weights import all_shipped_weights, shipped_weights
from cubeplan.model.pytorch import as_tensors, to_torch
from cubeplan.model.rollout import rollout_step
from cubeplan.model.signals import RESIDUAL_SIZE
from cubeplan.model.store import load_model
from cubeplan.settings import load_settings
from cubeplan.sim.episode import Episode, Simulation
from cubeplan.sim.world import NAMED_WORLDS
from tests.model.scenes import STORED, first_problem

SEQUENCES = np.random.default_rng(0).uniform(-1, 1, (5, 3, RESIDUAL_SIZE)).astype(np.float32)

every_model = pytest.mark.parametrize("folder", [*all_shipped_weights(), STORED / "weights-1"], ids=lambda f: f.name)


@cache
def problems():
    simulation = Simulation(Episode(load_settings(), shipped_weights(), NAMED_WORLDS["rough"], 4, 7, 2000))
    posed = [tick.decision.problem for tick in simulation.run() if tick.decision and tick.decision.problem][::9]
    assert {problem.context.guide.grip for problem in posed} == {0, 1}
    return posed


def rollouts_in(precision, folder):
    return Rollouts(load_model(folder), precision=precision, valued=True)


@every_model
def test_machine_code_numpy_and_pytorch_agree(folder):
    rollouts, residuals = rollouts_in("float32", folder), SEQUENCES[:, 0].T.astype(float)
    in_pytorch = to_torch(rollouts.model)
    for problem in problems():
        context = map_leaves(lambda part: np.asarray(part, float)[..., None], problem.context)
        states = map_leaves(lambda part: np.asarray(part, float)[..., None].repeat(len(SEQUENCES), -1), problem.start)
        expected = rollout_step(rollouts.model, context, states, residuals)
        compiled = map_leaves(lambda part: part[..., 0, :], rollouts.play(problem.context, problem.start, SEQUENCES))
        for result in compiled, rollout_step(in_pytorch, *as_tensors((context, states, residuals))):
            for got, wanted in zip(leaves(result), leaves(expected), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=5e-5)


@every_model
@pytest.mark.parametrize(("precision", "tolerance"), [("int16", 0.002), ("int8", 0.03)])
def test_reduced_precision_is_used_and_is_close_to_float32(folder, precision, tolerance, caplog):
    both = rollouts_in("float32", folder), rollouts_in(precision, folder)
    exact, quick = (
        np.hstack([each.play(problem.context, problem.start, SEQUENCES[:, :1]).change[:, 0] for problem in problems()])
        for each in both
    )
    assert 0 < ((quick - exact).std(1) / both[0].model.ensemble.outputs.scale).max() < tolerance
    assert not caplog.records


def test_the_gpus_code_gives_the_kernels_paths_on_the_cpu():
    term = "cost.terms=[examples/own_cost.py:keep_out]"
    controller, problem = first_problem(None, "planner.precision=float32", "planner.terminal_weight=1", term)
    paths = TorchDynamics(controller.rollouts.model, "cpu")(problem, SEQUENCES)
    for got, wanted in zip(paths, learned_dynamics(problem, SEQUENCES), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=2e-5)


def test_weights_are_small_and_name_no_local_path():
    files = [path.read_bytes() for path in shipped_weights().rglob("*") if path.is_file()]
    assert sum(map(len, files)) < 15e6
    assert not any(b"site-packages" in content or b"rollout.py" in content for content in files)
