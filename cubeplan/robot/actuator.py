"""The two ways in which an action can reach the motors. Weights are learned for one of them.

Either way an action is an offset to each joint's angle, and at first gives the torque `kp * offset` beyond gravity's.
Under the driver's PD loop that torque fades as the joint closes in. Without the loop it is held for the whole step.
"""

from typing import NamedTuple

import numpy as np

from cubeplan.robot.commands import KD_NMS_RAD, KP_NM_RAD, START_COMMAND, offset_command
from cubeplan.robot.kinematics import by_finger
from cubeplan.robot.limits import LATENCY_STEPS, MAX_TORQUE_NM, SAFETY_DAMPING_NMS, STEP_S
from cubeplan.robot.protocol import Command
from cubeplan.settings import ModelSettings
from cubeplan.spatial import Array, Tensor

# A held torque moves each joint as far with this share of the offset as the PD loop does with all of it.
_HELD_MOTION_SHARES = np.array([0.65, 0.65, 0.45])
_MOST_KD_NMS = 0.12  # With more, a few milliseconds of delay would make the light lower joint shake.
_UNSET = np.full(9, np.nan)
_WEIGHT_ONLY = Command(START_COMMAND.torque_nm, _UNSET, _UNSET, _UNSET)


class Actuator(NamedTuple):
    """Numbers only, so that a kernel can take it."""

    pd_loop: Tensor  # 1 with it, 0 for a held torque.
    latency_s: Tensor  # From an observation to the command that answers it.
    speed_rad_s: Tensor = np.inf  # That the PD loop's damping is to keep the joints under.

    @classmethod
    def of(cls, model: ModelSettings, speed_rad_s: float = np.inf) -> "Actuator":
        return cls(float(model.actuator == "position"), model.latency_ms * STEP_S, speed_rad_s)

    @property
    def motion_shares(self) -> Tensor:
        """`[3 joints]`: the offset to give for each radian that the PD loop would be given, if the joint is to move."""
        return self.pd_loop + (1 - self.pd_loop) * _HELD_MOTION_SHARES

    @property
    def damping_nms(self) -> Tensor:
        return self.pd_loop * KD_NMS_RAD + SAFETY_DAMPING_NMS

    def offsets_per_motion(self, step_s: float) -> Array:
        """`[3 joints]`: the offset that keeps a joint moving against its damping, for each radian of a step."""
        lags = self.damping_nms / (KP_NM_RAD * step_s)
        return 1 / (1 - np.exp(-1 / lags)) if self.pd_loop else lags

    def kd_nms(self, offsets_rad: Tensor) -> Tensor:
        """A squeeze would fling a tip that slips off. More damping stops that at once, at no loss of grip."""
        needed_nms = abs(offsets_rad) * KP_NM_RAD[:, None] / self.speed_rad_s - SAFETY_DAMPING_NMS[:, None]
        return needed_nms.clip(KD_NMS_RAD[:, None], _MOST_KD_NMS) * self.pd_loop

    def command(self, angles_rad: Array, offsets_rad: Array) -> Command:
        command = offset_command(angles_rad, offsets_rad, self.kd_nms(offsets_rad))
        if self.pd_loop:
            return command
        torque_nm = command.torque_nm + command.kp * (command.position_rad - by_finger(angles_rad))
        return Command(torque_nm.clip(-MAX_TORQUE_NM, MAX_TORQUE_NM), _UNSET, _UNSET, _UNSET)

    def standstill(self, last: Command = START_COMMAND) -> Command:
        """What may stay in force for any length of time. A held torque must bear the fingers' weight and no more."""
        return last if self.pd_loop else _WEIGHT_ONLY


POSITION_ACTUATOR = Actuator(1.0, LATENCY_STEPS * STEP_S)
