"""A stand-in for the part of the robot's `robot_interfaces` that a user's code meets."""

import enum
from types import SimpleNamespace

import numpy as np

_UNSET = (np.nan,) * 9


class Status:
    ErrorStatus = enum.Enum("ErrorStatus", ["NO_ERROR", "DRIVER_ERROR", "BACKEND_ERROR"])

    def __init__(self, action_repetitions, error_message):
        self.action_repetitions = action_repetitions
        self.error_status = self.ErrorStatus.BACKEND_ERROR if error_message else self.ErrorStatus.NO_ERROR
        self._error_message = error_message

    def get_error_message(self):
        return self._error_message


class _Action:
    def __init__(self, torque=(0.0,) * 9, position=_UNSET, position_kp=_UNSET, position_kd=_UNSET):
        joint_rows = np.array([torque, position, position_kp, position_kd], dtype=float).reshape(4, 9)
        self.torque, self.position, self.position_kp, self.position_kd = joint_rows


trifinger = SimpleNamespace(Action=_Action)
