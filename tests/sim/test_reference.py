from itertools import pairwise

import numpy as np
from scipy.stats import spearmanr

from cubeplan.control.planner import learned_dynamics
from cubeplan.sim.episode import Simulation
from cubeplan.sim.reference import SimulatorDynamics
from tests.sim import episodes


def episode(steps, *assignments):
    return episodes.episode(2, steps, "model.step_ms=50", episodes.NO_POLICY, *assignments, world="nominal", seed=702)


def test_the_second_simulator_foresees_the_episode_and_the_ensemble_ranks_plans_like_it():
    simulation = Simulation(episode(900))
    ticks = list(simulation.run())
    simulator, errors_m = SimulatorDynamics(simulation.controller.period_steps), []
    for before, after in pairwise(ticks):
        simulator.place(before.decision.state)
        foreseen = simulator.advance(before.decision.state, before.decision.predicted.offsets_rad)
        errors_m.append(np.abs(foreseen.angles_rad - after.decision.state.angles_rad).max())
    assert np.median(errors_m) < 0.004

    problem = next(tick.decision.problem for tick in ticks if tick.decision.state.position_m[2] > 0.04)
    sequences = np.random.default_rng(0).normal(0, 0.3, (20, 1, 16)).repeat(4, axis=1).astype(np.float32)
    costs = simulator(problem, sequences).costs.sum(0)
    assert spearmanr(costs, learned_dynamics(problem, sequences).costs.sum(0)).statistic > 0.6
    np.testing.assert_allclose(simulator(problem, sequences[::-1]).costs.sum(0), costs[::-1], rtol=0.02)


def test_planning_on_the_simulator_lifts_the_cube():
    small = ["planner.samples=6", "planner.elites=2", "planner.iterations=1", "planner.horizon=3"]
    simulated, learned = (
        episodes.finish(Simulation(episode(900, *small, *own))) for own in (["planner.dynamics=simulator"], [])
    )
    assert simulated.outcome().position_error_mm < 5
    assert abs(np.subtract(simulated.robot.true_poses, learned.robot.true_poses)).max() > 1e-5
