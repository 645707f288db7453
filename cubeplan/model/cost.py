"""The cost of one planned step."""

import torch
from torch import Tensor

from cubeplan.control.signals import Guide, State
from cubeplan.model.features import Geometry, Push
from cubeplan.settings import CostSettings
from cubeplan.spatial import constant, dot, norm

# How far each predicted quantity moves a point of the robot or the cube: joints, velocities, position, turn.
_METRES_PER_UNIT = [0.1] * 9 + [0.0] * 9 + [1.0] * 3 + [0.04] * 3
_SAFE_FRICTION = 0.4
_ANCHOR_SLACK_M = 0.008  # A gripping tip rolls about this far without harm.


def paper_cost(after: State, variance: Tensor, guide: Guide, weights: CostSettings) -> Tensor:
    """`||b - g|| + alpha * sqrt(trace(Sigma))`, where b and g are a position and the nearer of two quaternions."""
    error_m = after.position_m - guide.target_position_m
    half_sine_squared = (_chord_squared(after, guide) / 4).clip(max=1)
    quaternion_error_squared = 2 * half_sine_squared / (1 + torch.sqrt(1 - half_sine_squared))
    distance = torch.sqrt(dot(error_m, error_m) + guide.turn_weight * quaternion_error_squared)
    return distance + weights.alpha * torch.sqrt(variance.sum(0))


def uncertainty_m(variance: Tensor) -> Tensor:
    """`sqrt(trace(Sigma))`, with every dimension in metres."""
    return torch.sqrt(dot(variance, constant(_METRES_PER_UNIT, variance) ** 2))


def goal_cost(after: State, guide: Guide, weights: CostSettings) -> Tensor:
    error_m = after.position_m - guide.target_position_m
    turn_m = torch.sqrt(_chord_squared(after, guide)) * (guide.turn_weight * weights.turn_m_per_rad)
    return norm(error_m[:2]) + error_m[2].abs() * weights.height_weight + turn_m


def grasp_cost(after: Geometry, push: Push, guide: Guide, weights: CostSettings) -> Tensor:
    """What a short horizon cannot see: tips that stray or slip now lose the cube later."""
    astray_m = (norm(after.contacts.local_m - guide.anchors_m) - _ANCHOR_SLACK_M * guide.grip).relu()
    slip_n = (push.shears_n - push.pressures_n * _SAFE_FRICTION).relu()
    return astray_m.sum(0) * weights.anchor_weight + slip_n.sum(0) * (guide.grip * weights.slip_m_per_n)


def _chord_squared(after: State, guide: Guide) -> Tensor:
    """`(2 sin(angle / 2)) ** 2` for the angle to the target: precise, and nearly its square, while it is small."""
    difference = after.rotation - guide.target_rotation
    return dot(difference, difference).sum(0) / 2
