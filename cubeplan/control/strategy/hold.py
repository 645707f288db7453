"""Whether a hold at the goal is good enough to keep."""

import math

from cubeplan.control.strategy.care import roominess
from cubeplan.control.strategy.guidance import Progress
from cubeplan.control.strategy.rolling import ROOMY_HALF_SIDE_M
from cubeplan.spatial import Array

_SIDEWAYS_WORTH = 0.3  # A regrasp that must turn the object again is too dear for the cheapest error.
_LAG_PER_SPREAD = 0.7  # A hold follows the camera's errors, and so lags in position by this part of them.
_BRINK_M = 0.0045  # A tip that has crept this near an edge goes over it within seconds.


def hold_loss_m(progress: Progress, orientation_counts: bool) -> float:
    """The part of the error that another grasp may be worth."""
    x_m, y_m, z_m, *turn_m = progress.error_m
    if orientation_counts:
        return math.hypot(x_m, y_m) * _SIDEWAYS_WORTH + abs(z_m) + math.hypot(*turn_m)
    return math.hypot(x_m, y_m) + abs(z_m)


def tolerated_loss_m(tolerance_m: float, half_size_m: Array, camera_spread_m: float, orientation_counts: bool) -> float:
    return tolerance_m / roominess(half_size_m) ** 0.5 + camera_spread_m * (_LAG_PER_SPREAD + orientation_counts)


def is_at_brink(progress: Progress, half_size_m: Array) -> bool:
    """On a narrow face, the estimate's own error would set this off."""
    return bool(progress.edge_room_m < _BRINK_M and half_size_m.min() >= ROOMY_HALF_SIDE_M)
