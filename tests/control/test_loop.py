"""Faults inside the controller and in what it is told."""

import threading
from concurrent.futures import wait
from dataclasses import replace

import numpy as np
import pytest

from cubeplan import CameraPose
from cubeplan.control.decider import Decider
from cubeplan.control.estimation.pose_filter import PoseFilter
from cubeplan.control.planner import Planner
from cubeplan.control.runtime import scheduler as scheduler_module
from cubeplan.control.runtime.scheduler import RealTimeScheduler
from cubeplan.robot.protocol import observation_at_rest
from tests.control.following import START, FollowingRobot, begun, frame_at, inject, ticks_of


def throw(_):
    raise RuntimeError("injected")


def poison_plan(solution):
    return replace(solution, plan=replace(solution.plan, actions=solution.plan.actions * np.nan))


def poison_action(decision):
    return replace(decision, predicted=decision.predicted._replace(offsets_rad=np.full((3, 3), np.nan)))


@pytest.mark.parametrize(("fault", "message"), [(throw, "planning failed"), (poison_plan, "no finite result")])
def test_the_prior_takes_over_from_a_failing_planner(fault, message, caplog, monkeypatch):
    inject(monkeypatch, Planner, "solve", fault, range(1, 4))
    ticks = list(ticks_of(FollowingRobot(300), begun()))
    assert [message in tick.warning for tick in ticks[:6]] == [False, False, True, True, True, False]
    assert all(tick.decision for tick in ticks)
    assert any(tick.decision.solution for tick in ticks[5:])
    assert caplog.text.count(message) == 1


@pytest.mark.parametrize("fault", [throw, poison_action])
def test_a_failing_controller_holds_its_last_command_and_recovers(fault, monkeypatch):
    inject(monkeypatch, Decider, "act", fault, range(3, 6))
    robot = FollowingRobot(300)
    ticks = list(ticks_of(robot, begun()))
    assert [index for index, tick in enumerate(ticks) if "holding still" in tick.warning] == [3, 4, 5]
    commands = robot.commands[1:]
    assert [index for index in range(1, len(ticks)) if commands[index] is commands[index - 1]] == [3, 4, 5]
    assert ticks[-1].decision


@pytest.mark.parametrize("real_time", [False, True])
def test_a_fault_in_learning_between_steps_costs_one_step_and_spares_whoever_records(real_time, monkeypatch):
    inject(monkeypatch, PoseFilter, "move", throw, [3])
    controller, faults = begun(real_time=real_time), []
    for tick in ticks_of(FollowingRobot(300), controller):
        faults.append("injected" in tick.warning)
        assert not tick.decision or "mass_kg" in controller.calibration()
    assert sum(faults) == 1
    assert tick.decision


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("field", ["angles_rad", "velocities_rad_s", "time_s"])
def test_readings_that_are_not_finite_are_ridden_out(field, bad):
    def tamper(seen):
        return replace(seen, **{field: getattr(seen, field) + bad}) if seen.step in (0, 100) else seen

    ticks = list(ticks_of(FollowingRobot(300, tamper), begun()))
    assert [tick.observation.step for tick in ticks if not tick.decision or tick.warning] == [0, 100]


def test_a_held_torque_outlasts_one_bad_reading_but_not_two():
    controller, commands = begun("model.actuator=torque", "planner.enabled=false"), []
    for step, angles in enumerate([START, START * np.nan, START * np.nan]):
        commands.append(
            controller.step(replace(observation_at_rest(step * controller.period_steps), angles_rad=angles))
        )
    assert commands[1] is commands[0]
    assert commands[2] is controller.actuator.standstill()


def test_a_planner_that_hangs_is_replaced(monkeypatch):
    monkeypatch.setattr(scheduler_module, "_GIVE_UP_S", 0.2)
    never, warnings = threading.Event(), []
    inject(monkeypatch, Planner, "solve", lambda _: never.wait(), [0])
    try:
        for tick in ticks_of(FollowingRobot(20_000), begun(real_time=True)):
            assert tick.decision
            warnings.append(tick.warning)
            if tick.decision.solution:
                break
            never.wait(0.03)
    finally:
        never.set()
    assert tick.decision.solution
    assert "planning is late" in warnings[1]


def test_the_search_shrinks_on_a_slow_cpu_and_grows_back():
    controller = begun("planner.samples=96")
    problem = next(ticks_of(FollowingRobot(100), controller)).decision.problem
    scheduler = RealTimeScheduler(controller.planner, period_s=1e-6)

    def evaluations():
        scheduler.start(problem)
        wait([scheduler.search])
        return scheduler.take().plan.evaluations

    slow = [evaluations() for _ in range(8)]
    scheduler.period_s = 1e6
    assert slow[-1] < slow[0] / 4
    assert [evaluations() for _ in range(70)][-1] == slow[0]


def test_a_frozen_camera_makes_the_fingers_withdraw_until_it_is_back():
    controller = begun("planner.enabled=false", "prior.reach_step_m=0.001", "prior.policy_gain=0")
    robot = FollowingRobot(3100, lambda seen: replace(seen, camera=frame_at(0)) if seen.step < 3000 else seen)
    ticks = {tick.observation.step: tick for tick in ticks_of(robot, controller)}
    assert np.abs(ticks[900].observation.angles_rad - START).max() > 0.02
    assert "camera does not see" in ticks[2900].warning
    np.testing.assert_allclose(ticks[2900].observation.angles_rad, START, atol=1e-3)
    assert ticks[3000].decision
    assert not ticks[3000].warning


def test_the_fingers_wait_until_the_cube_is_first_seen():
    undetected = CameraPose(0.0, [0, 0, 0.125], [np.nan, np.nan, np.nan, 1], 0.0)
    robot = FollowingRobot(600, lambda seen: replace(seen, camera=undetected) if seen.step < 500 else seen)
    for tick in ticks_of(robot, begun("planner.enabled=false")):
        assert bool(tick.decision) == (tick.observation.step >= 500)
        assert tick.decision or np.allclose(tick.observation.angles_rad, START)


@pytest.mark.parametrize("mode", ["random", "guided"])
def test_exploration_moves_widely_within_the_limits(mode):
    ticks = list(ticks_of(FollowingRobot(6000), begun(f"exploration.mode={mode}", "planner.enabled=false")))
    assert not any(tick.warning for tick in ticks)
    assert np.ptp([tick.observation.angles_rad for tick in ticks], axis=0).min() > 0.2
