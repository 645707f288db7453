"""The control loop, and what it does when something goes wrong."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cubeplan.control.controller import Controller, Decision
from cubeplan.control.planning import Planning, PlanningError
from cubeplan.robot.commands import START_COMMAND, offset_command, withdraw_command
from cubeplan.robot.kinematics import by_joint
from cubeplan.robot.protocol import Observation, Robot

_REPEAT_WARNING_STEPS = 5000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tick:
    observation: Observation
    decision: Decision | None  # None if the controller had to hold still.
    warning: str


def drive(robot: Robot, controller: Controller, planning: Planning) -> Iterator[Tick]:
    """Control the robot until its episode ends, giving each tick after its command has been sent."""
    robot.send(START_COMMAND)
    next_step, warned_steps = 0, dict[str, int]()
    while (observation := robot.observe(next_step)) is not None:
        next_step = observation.step + controller.period_steps
        tick = _tick(robot, controller, planning, observation)
        topic = tick.warning.partition("(")[0]
        if topic and observation.step >= warned_steps.get(topic, 0):
            warned_steps[topic] = observation.step + _REPEAT_WARNING_STEPS
            logger.warning("step %d: %s", observation.step, tick.warning)
        yield tick


def _tick(robot: Robot, controller: Controller, planning: Planning, observation: Observation) -> Tick:
    solution, warning = None, ""
    try:
        solution = planning.take()
    except PlanningError as error:
        warning = f"{error}; following the prior"
    try:
        if not np.isfinite([observation.angles_rad, observation.velocities_rad_s]).all():
            raise FloatingPointError("the joint readings are not finite")
        decision = controller.act(observation, solution)
        angles_rad = by_joint(observation.angles_rad)  # As the driver knows them, without our calibration.
        if decision is None:
            command = withdraw_command(angles_rad)
        else:
            command = offset_command(angles_rad, decision.predicted.offsets_rad)
    except Exception as error:
        controller.reset()
        # With no new command the driver repeats the last, which holds a position and keeps any grip.
        return Tick(observation, None, f"control failed ({error!r}); holding still")
    robot.send(command)
    if decision is not None and decision.problem is not None:
        planning.start(decision.problem)
    if controller.blind:
        warning = f"the camera does not see the cube; {'holding it by touch' if decision else 'waiting clear of it'}"
    return Tick(observation, decision, warning)
