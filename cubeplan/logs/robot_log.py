"""What the robot observed and did at each 1 ms step."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.spatial import Array

MAX_STEPS = 400_000  # The portal's longest episode has 300,000.


@dataclass(frozen=True)
class Actions:
    """Each field is `[n, 9]`. A NaN position means no position control on that joint; a NaN gain, the default."""

    torque: Array  # Nm
    position: Array  # rad
    kp: Array
    kd: Array


@dataclass(frozen=True)
class RobotLog:
    """One row for each of `n` consecutive steps, in the platform's own names. A row is observed before its action."""

    step: Array  # [n]
    time_s: Array  # [n], Unix time
    repetitions: Array  # [n], for how many steps the action has been repeated because no new one came
    error: Array  # [n], 0 for none, 1 in the driver, 2 in the back end
    position: Array  # [n, 9], rad
    velocity: Array  # [n, 9], rad/s
    torque: Array  # [n, 9], Nm
    tip_force: Array  # [n, 3], from 0 to 1
    desired: Actions  # As the controller sent it.
    applied: Actions  # After the driver's rules: its torque is the whole motor command.
    error_messages: Mapping[int, str] = field(default_factory=dict)  # By row.

    def __post_init__(self) -> None:
        if not len(self):
            raise CubeplanError("the log has no steps: the job ended before its first action")
        if len(gaps := np.flatnonzero(np.diff(self.step) != 1)):
            before, after = self.step[gaps[0] : gaps[0] + 2]
            raise CubeplanError(f"step {before} is followed by step {after}, but a log has every step once, in order")
        if self.step[0] < 0:
            raise CubeplanError(f"the first step is {self.step[0]}, but steps count from 0")
        if len(untimed := self.step[~np.isfinite(self.time_s)]):
            raise CubeplanError(f"step {untimed[0]} has no valid timestamp")

    def __len__(self) -> int:
        return len(self.step)
