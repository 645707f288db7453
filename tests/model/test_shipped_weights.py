"""The shipped graphs against the PyTorch source, on the states and guides of a real episode."""

import numpy as np
import pytest
import torch

from cubeplan.control.graph import OUTPUT_NAMES, RolloutStep, has_exact_int8, repeat
from cubeplan.control.weights import load_weights, shipped_weights
from cubeplan.model.export import FlatStep
from cubeplan.model.store import load_dynamics
from cubeplan.settings import load_settings
from cubeplan.sim.episode import Episode, Simulation
from cubeplan.sim.world import NAMED_WORLDS


class Source:
    """Stands in for an ONNX Runtime session."""

    def __init__(self, folder, names):
        self.step, self.names = FlatStep(load_dynamics(folder)), names

    @torch.no_grad()
    def run(self, outputs, inputs):
        assert outputs == OUTPUT_NAMES
        return [output.numpy() for output in self.step(*(torch.tensor(inputs[name]) for name in self.names))]


@pytest.fixture(scope="module")
def problems():
    simulation = Simulation(Episode(load_settings(), shipped_weights(), NAMED_WORLDS["rough"], 4, 7, 3000))
    return [tick.decision.problem for tick in simulation.run() if tick.decision]


def results(session, preset, problems):
    settings, rng = load_settings(preset), np.random.default_rng(0)
    for problem in problems:
        step = RolloutStep(session, settings.prior, settings.cost, problem.step.guide, rng.normal(0, 1e-3, 24))
        yield step.batch(repeat(problem.start, 11), rng.uniform(-1, 1, (11, 16)))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_graph_agrees_with_the_source(preset, problems):
    weights = load_weights(shipped_weights(preset))
    source = Source(weights.folder, [item.name for item in weights.session.get_inputs()])
    assert {problem.step.guide.grip for problem in problems} == {0, 1}
    for exported, expected in zip(
        results(weights.session, preset, problems), results(source, preset, problems), strict=True
    ):
        for got, wanted in zip([*exported.state, *exported[1:]], [*expected.state, *expected[1:]], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=2e-5)


@pytest.mark.skipif(not has_exact_int8(), reason="this CPU has no VNNI")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_int8_graph_is_close_to_the_exact_one(preset, problems):
    weights = load_weights(shipped_weights(preset))
    exact, quick = (
        np.hstack([result.change for result in results(weights.search_session(precision), preset, problems)])
        for precision in ("float32", "int8")
    )
    typical_change = load_dynamics(weights.folder).ensemble.outputs.scale.numpy()
    assert 0 < ((quick - exact).std(1) / typical_change).max() < 0.03


def test_weights_are_small_and_name_no_local_path():
    files = [path.read_bytes() for path in shipped_weights().rglob("*") if path.is_file()]
    assert sum(map(len, files)) < 15e6
    assert not any(b"site-packages" in content or b"rollout.py" in content for content in files)
