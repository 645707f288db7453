"""The cube and the arena."""

from dataclasses import dataclass

import numpy as np

from cubeplan.spatial import Array, Tensor, rotation_from_xyzw, rotvec_between, xyzw_from_rotation

HALF_WIDTH_M = 0.0325
MASS_KG = 0.094
ARENA_RADIUS_M = 0.195
MAX_GOAL_HEIGHT_M = 0.1
CORNER_RADIUS_M = HALF_WIDTH_M * 3**0.5
LEVER_M = 0.04  # From the centre to a typical point of the surface: turns an angle into a length.
MAX_GOAL_RADIUS_M = ARENA_RADIUS_M - CORNER_RADIUS_M


def wall_radius_m(height_m: Array) -> Array:
    """The arena's wall is upright at the bottom, then opens like a bowl."""
    return ARENA_RADIUS_M + 0.57 * np.maximum(height_m - 0.03, 0.0)


def resting_height_m(rotation: Tensor) -> Tensor:
    """The height of the centre when the cube, in this orientation, touches the table."""
    return HALF_WIDTH_M * abs(rotation[2]).sum(0)


@dataclass(frozen=True)
class Pose:
    """Where the cube is. `rotation` is a 3x3 matrix whose columns are the cube's axes in the world."""

    position_m: Array
    rotation: Array

    @classmethod
    def from_xyzw(cls, position_m: Array, xyzw: Array) -> "Pose":
        return cls(np.array(position_m, dtype=float), rotation_from_xyzw(np.array(xyzw, dtype=float)))

    @property
    def xyzw(self) -> Array:
        return xyzw_from_rotation(self.rotation)

    @property
    def resting_height_m(self) -> float:
        return float(resting_height_m(self.rotation))


def pose_error_m(start: Pose, end: Pose) -> Array:
    """`[3, 2, ...]`: the move from one pose to the other, and the turn as a length."""
    return np.stack([end.position_m - start.position_m, rotvec_between(start.rotation, end.rotation) * LEVER_M], 1)
