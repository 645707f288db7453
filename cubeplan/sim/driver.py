"""The real driver's rules for turning a command into motor torques."""

import math
from collections.abc import Sequence

import numpy as np

from cubeplan.robot.limits import DEFAULT_KD, DEFAULT_KP, HIGHEST_RAD, LOWEST_RAD, MAX_TORQUE_NM, SAFETY_DAMPING_NMS
from cubeplan.robot.protocol import Command

JointAction = tuple[float, float, float, float]  # Torque, position, kp and kd.

_LOWEST_RAD, _HIGHEST_RAD, _DAMPING_NMS = (np.tile(x, 3) for x in (LOWEST_RAD, HIGHEST_RAD, SAFETY_DAMPING_NMS))


class Driver:
    """Applies one command, step after step. NaN means no target, or the default gain.

    This runs at every physics step, where plain floats are several times faster than NumPy on nine values.
    """

    def __init__(self, command: Command) -> None:
        self.command = command
        target = command.position_rad.clip(_LOWEST_RAD, _HIGHEST_RAD)
        kp, kd = np.nan_to_num(command.kp, nan=DEFAULT_KP), np.nan_to_num(command.kd, nan=DEFAULT_KD)
        self._joints = np.transpose(
            [command.torque_nm, target, kp, kd, _LOWEST_RAD, _HIGHEST_RAD, _DAMPING_NMS]
        ).tolist()

    def apply(self, angles_rad: Sequence[float], velocities_rad_s: Sequence[float]) -> list[JointAction]:
        applied, most = [], MAX_TORQUE_NM
        for joint, angle, velocity in zip(self._joints, angles_rad, velocities_rad_s, strict=True):
            torque, target, kp, kd, lowest, highest, damping = joint
            if not lowest <= angle <= highest:
                limit = lowest if angle < lowest else highest
                torque = 0.0 if torque * (angle - limit) > 0 else torque
                target, kp, kd = limit if math.isnan(target) else target, DEFAULT_KP, DEFAULT_KD
            if not math.isnan(target):
                torque += kp * (target - angle) - kd * velocity
            torque = (most if torque > most else -most if torque < -most else torque) - damping * velocity
            applied.append((most if torque > most else -most if torque < -most else torque, target, kp, kd))
        return applied
