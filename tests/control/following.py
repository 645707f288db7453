"""A robot without physics: the fingers simply follow their targets, and the cube never moves."""

from itertools import count

import numpy as np

from cubeplan import CameraPose, Controller, Goal, Observation
from cubeplan.control.runtime.loop import drive
from cubeplan.settings import load_settings

LOW, HIGH, START = (np.tile(joints, 3) for joints in ([-0.33, 0, -2.7], [1, 1.57, 0], [0, 0.9, -1.7]))
GOAL = Goal.fixed(3, [0.05, 0, 0.08])


def frame_at(step):
    return CameraPose(step // 100 / 10 - 0.1, [0, 0, 0.0325], [0, 0, 0, 1], 1.0)


class FollowingRobot:
    def __init__(self, steps, tamper=lambda observation: observation):
        self.steps, self.tamper, self.commands, self.angles = steps, tamper, [], START

    def send(self, command):
        assert np.isfinite([command.torque_nm, command.position_rad, command.kp, command.kd]).all()
        assert ((command.position_rad >= LOW) & (command.position_rad <= HIGH)).all()
        assert np.abs(command.torque_nm).max() <= 0.396
        self.commands.append(command)

    def observe(self, step):
        self.angles = (self.angles + self.commands[-1].position_rad) / 2
        seen = Observation(step, step / 1000, self.angles, np.zeros(9), frame_at(step))
        return self.tamper(seen) if step < self.steps else None


def begun(*assignments, goal=GOAL, real_time=False, repeatable=False):
    controller = Controller(load_settings(None, assignments), real_time=real_time)
    controller.reset(goal, repeatable=repeatable)
    return controller


def ticks_of(robot, controller):
    return (controller.tick for _ in drive(robot, controller))


def inject(monkeypatch, kind, name, fault, calls):
    """Replace the result of those calls to a method by what `fault` makes of it."""
    original, numbers = getattr(kind, name), count()

    def faulty(*arguments, **options):
        number, result = next(numbers), original(*arguments, **options)
        return fault(result) if number in calls else result

    monkeypatch.setattr(kind, name, faulty)
