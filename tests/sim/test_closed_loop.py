"""What the shipped controller achieves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cubeplan import Goal
from cubeplan.sim.episode import Simulation, play
from tests.conftest import REPOSITORY
from tests.sim.episodes import NO_PLANNER, episode, finish


@pytest.mark.parametrize("world", ["nominal", "rough"])
@pytest.mark.parametrize("difficulty", [1, 2, 3, 4])
def test_reaches_the_goal(difficulty, world):
    outcome = play(episode(difficulty, 4400 if difficulty == 4 else 2000, world=world, seed=700 + difficulty))
    assert outcome.success
    assert outcome.last_quarter_cost < 0.015


@pytest.mark.parametrize("difficulty", [1, 2, 3, 4])
def test_reaches_the_goal_on_a_worn_robot(difficulty):
    simulation = Simulation(episode(difficulty, 12_000, world="worn", seed=700 + difficulty))
    held_steps = 0
    for tick in simulation.run():
        held_steps = (held_steps + 1) * bool(tick.decision and tick.decision.stage == "hold")
        if held_steps >= 50 and simulation.outcome().success:
            return
    pytest.fail(f"it never held the cube at the goal for a second: {simulation.outcome()}")


@pytest.mark.parametrize("world", ["nominal", "hardware"])
def test_points_the_cuboid_at_most_goals_within_three_seconds(world):
    cuboid = "object.size_m=[0.02, 0.08, 0.02]", "object.mass_kg=0.016"
    assert sum(play(episode(4, 3000, *cuboid, world=world, seed=seed)).success for seed in range(710, 715)) >= 3


def test_turns_the_cube_upside_down_at_the_arenas_edge():
    outcome = play(episode(4, 8000, world="nominal", goal=Goal.fixed(4, [0, 0.138, 0.07], [1, 0, 0, 0])))
    assert outcome.position_error_mm < 5
    assert outcome.angle_error_deg < 5


def test_holds_quietly():
    simulation = finish(Simulation(episode(3, 6000)))
    errors_m = np.array(simulation.robot.true_poses)[300:, :3] - simulation.goal.positions_m[0]
    assert np.abs(errors_m).max() < 2e-4


@pytest.mark.parametrize("change", ["waypoint", "set_goal"])
def test_follows_new_goals_that_come_while_it_holds(change):
    positions_m = np.array([[0.1, 0, 0.09], [-0.08, 0.08, 0.04], [0, -0.12, 0.07]])
    trajectory = Goal("trajectory", np.array([0, 1500, 3000]), positions_m, np.array([0, 0, 0, 1.0]))
    goal = trajectory if change == "waypoint" else Goal.fixed(3, positions_m[0])
    simulation = Simulation(episode(goal.difficulty, 4500, goal=goal))
    for tick in simulation.run():
        step = tick.observation.step
        assert step not in range(1400, 3000) or tick.decision.stage in ("carry", "hold")  # The third needs a regrasp.
        if change == "set_goal" and step in (1500, 3000):
            simulation.controller.set_goal(Goal.fixed(3, trajectory.position_at(step)))
    assert not tick.decision.drops
    np.testing.assert_allclose(np.array(simulation.robot.true_poses)[[149, 299, 449], :3], positions_m, atol=0.003)


def test_recovers_a_cube_that_is_knocked_against_the_wall():
    simulation = Simulation(episode(2, 5000))
    for tick in simulation.run():
        if tick.observation.step == 1000:
            assert tick.decision.stage == "hold"
            simulation.robot.scene.place_cube([-0.156, 0, 0.034, 0, 0, 0, 1])
    assert tick.decision.drops
    assert simulation.outcome().position_error_mm < 2


def test_adaptation_shrinks_the_models_error_in_an_unfamiliar_world():
    def mean_error_rad(rate):
        flaws = {"cube_mass": 0.14, "finger_friction": 0.9, "motor_gain": 0.85}
        ticks = list(Simulation(episode(2, 3000, NO_PLANNER, f"adaptation_rate={rate}", **flaws)).run())[60:]
        predicted = np.array([tick.decision.predicted.state.angles_rad for tick in ticks[:-1]])
        return np.abs(predicted - [tick.decision.state.angles_rad for tick in ticks[1:]]).mean()

    assert mean_error_rad(0.05) < mean_error_rad(0) / 2


def test_run_lifts_the_cube_under_the_referee(shared):
    run, path = REPOSITORY / "run", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [sys.executable, "-B", shared / "referee/referee.py", run, "--level=3", "--seed=703", "--steps=4000"]
    reply = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, check=True)
    assert json.loads(reply.stdout.splitlines()[-1])["last_quarter_cost"] < 0.015
