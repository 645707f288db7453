"""Closed-form kinematics and statics of the three fingers.

Joint quantities are `[3 joints, 3 fingers, ...]` and vectors `[3, 3 fingers, ...]`, in the world frame.
"""

import numpy as np

from cubeplan.spatial import Array, Tensor, constant, cross, dot, namespace

GRAVITY_M_S2 = 9.81
TIP_RADIUS_M = 0.01
LINK_LENGTH_M = 0.16
FINGER_YAWS_RAD = -2 * np.pi / 3 * np.arange(3)

_MOUNT_HEIGHT_M = 0.29
_SIDE_OFFSET_M = 0.086  # From the upper joint's axis to the plane in which the other two joints move the tip.
_SHOULDER_OFFSET_M = 0.0505  # From the arena's axis to the middle joint.
_SIDEWAYS = np.array([np.cos(FINGER_YAWS_RAD), np.sin(FINGER_YAWS_RAD), np.zeros(3)])
_OUTWARD = np.array([-np.sin(FINGER_YAWS_RAD), np.cos(FINGER_YAWS_RAD), np.zeros(3)])
_UP = np.array([0.0, 0.0, 1.0])
_SHOULDERS_M = _OUTWARD * _SHOULDER_OFFSET_M + _UP[:, None] * _MOUNT_HEIGHT_M

# Mass times lever of everything that each joint carries, from the robot's URDF.
_SIDE_MOMENT_KG_M = 0.26689 * 0.006 + 0.27163 * 0.0562 + 0.05569 * 0.083327 + 0.0092 * 0.086
_MIDDLE_MOMENT_KG_M = 0.27163 * 0.086667 + (0.05569 + 0.0092) * LINK_LENGTH_M
_LOWER_MOMENT_KG_M = 0.05569 * 0.042841 + 0.0092 * 0.1444
# And mass times two levers, along the middle link, the lower link or sideways.
_MIDDLE_KG_M2, _MIXED_KG_M2, _LOWER_KG_M2 = 4.633e-3, 5.93e-4, 4.34e-4
_SIDE_KG_M2, _SIDE_MIDDLE_KG_M2, _SIDE_LOWER_KG_M2 = 1.439e-3, 2.156e-3, 3.07e-4

# A straight finger cannot move along itself; this keeps the inverse Jacobian finite.
_STRAIGHTEST_M2 = -0.25 * LINK_LENGTH_M**2


def by_joint(values: Array) -> Array:
    """From the robot's order `[9, ...]`, finger after finger, to `[3 joints, 3 fingers, ...]`."""
    return values.reshape(3, 3, *values.shape[1:]).swapaxes(0, 1)


def by_finger(values: Array) -> Array:
    """The inverse of `by_joint`."""
    return values.swapaxes(0, 1).reshape(9, *values.shape[2:])


class Fingers:
    """The fingers at given joint angles."""

    def __init__(self, angles_rad: Tensor) -> None:
        self._xp = xp = namespace(angles_rad)
        upper, middle, lower = angles_rad
        self._sin, self._cos = xp.sin(upper), xp.cos(upper)
        sideways, up = constant(_SIDEWAYS, angles_rad), constant(_UP, angles_rad)
        # The frame that turns with the upper joint.
        self._x = sideways * self._cos - up * self._sin
        self._y = constant(_OUTWARD, angles_rad)
        self._z = sideways * self._sin + up * self._cos
        # In that frame: the middle link, the lower link, and both together.
        self._middle_y = xp.sin(middle) * LINK_LENGTH_M
        self._lower_y, self._lower_z = xp.sin(middle + lower) * LINK_LENGTH_M, xp.cos(middle + lower) * -LINK_LENGTH_M
        self._both_y, self._both_z = self._middle_y + self._lower_y, self._lower_z - xp.cos(middle) * LINK_LENGTH_M
        self._determinant = (self._lower_z * self._both_y - self._both_z * self._lower_y).clip(max=_STRAIGHTEST_M2)
        shoulders_m = constant(_SHOULDERS_M, angles_rad)
        self.tips_m = shoulders_m + self._x * _SIDE_OFFSET_M + self._y * self._both_y + self._z * self._both_z

    def lower_links_m(self) -> Tensor:
        """The vector from each tip to its elbow."""
        return -(self._y * self._lower_y + self._z * self._lower_z)

    def tip_frames(self) -> Tensor:
        """`[3, 3 axes, 3 fingers]`: each tip's orientation."""
        along = self.lower_links_m() / LINK_LENGTH_M
        return self._xp.stack([self._x, cross(along, self._x), along], 1)

    def tip_motion(self, joint_motion: Tensor) -> Tensor:
        """The Jacobian times a small joint motion."""
        upper, middle, lower = joint_motion
        along_y = middle * self._both_z + lower * self._lower_z
        along_z = middle * self._both_y + lower * self._lower_y - upper * _SIDE_OFFSET_M
        return self._x * (upper * self._both_z) - self._y * along_y + self._z * along_z

    def tip_turn(self, joint_motion: Tensor) -> Tensor:
        """The rotation vector by which a small joint motion turns each tip."""
        upper, middle, lower = joint_motion
        return self._y * upper + self._x * (middle + lower)

    def joint_motion(self, tip_motion: Tensor) -> Tensor:
        """The inverse of `tip_motion`."""
        upper = dot(tip_motion, self._x) / self._both_z
        along_y, along_z = dot(tip_motion, self._y), dot(tip_motion, self._z) + upper * _SIDE_OFFSET_M
        middle = (along_y * self._lower_y + along_z * self._lower_z) / self._determinant
        lower = (along_y * self._both_y + along_z * self._both_z) / self._determinant
        return self._xp.stack([upper, middle, -lower])

    def torques_nm(self, forces_n: Tensor, link_share: Tensor = 0.0) -> Tensor:
        """The torques that exert these forces at the tips, or that far up the lower links."""
        x, y, z = dot(forces_n, self._x), dot(forces_n, self._y), dot(forces_n, self._z)
        lower = z * self._lower_y - y * self._lower_z
        upper = x * (self._both_z - self._lower_z * link_share) - z * _SIDE_OFFSET_M
        middle = z * self._both_y - y * self._both_z - lower * link_share
        return self._xp.stack([upper, middle, lower * (1 - link_share)])

    def tip_forces_n(self, torques_nm: Tensor) -> Tensor:
        """The inverse of `torques_nm`."""
        upper, middle, lower = torques_nm
        y = (middle * self._lower_y - lower * self._both_y) / self._determinant
        z = (middle * self._lower_z - lower * self._both_z) / self._determinant
        return self._x * ((upper + z * _SIDE_OFFSET_M) / self._both_z) + self._y * y + self._z * z

    def gravity_torques_nm(self) -> Tensor:
        """The torques that hold the fingers' own weight."""
        middle_n, lower_n = (GRAVITY_M_S2 * m / LINK_LENGTH_M for m in (_MIDDLE_MOMENT_KG_M, _LOWER_MOMENT_KG_M))
        hanging_nm = (self._both_z - self._lower_z) * middle_n + self._lower_z * lower_n
        upper = self._cos * (-GRAVITY_M_S2 * _SIDE_MOMENT_KG_M) - self._sin * hanging_nm
        lower = self._cos * self._lower_y * lower_n
        return self._xp.stack([upper, lower + self._cos * self._middle_y * middle_n, lower])


def inertial_torques_nm(angles_rad: Tensor, velocities_rad_s: Tensor, accelerations_rad_s2: Tensor) -> Tensor:
    """The torques that accelerate the links, apart from gravity and the motors' rotors."""
    _, middle, lower = angles_rad
    xp = namespace(angles_rad)
    links_rad = xp.stack([middle, middle + lower, lower])
    sin, cos = xp.sin(links_rad), xp.cos(links_rad)
    # In the links' own angles: the upper joint's, and the middle and the lower link's from hanging down.
    (speed_0, speed_1, speed_2), (gain_0, gain_1, gain_2) = (
        (rates[0], rates[1], rates[1] + rates[2]) for rates in (velocities_rad_s, accelerations_rad_s2)
    )
    depth_1, depth_2 = _MIDDLE_KG_M2 * cos[0] + _MIXED_KG_M2 * cos[1], _MIXED_KG_M2 * cos[0] + _LOWER_KG_M2 * cos[1]
    side_1, side_2 = _SIDE_MIDDLE_KG_M2, _SIDE_LOWER_KG_M2
    upper = (_SIDE_KG_M2 + depth_1 * cos[0] + depth_2 * cos[1]) * gain_0
    upper -= 2 * speed_0 * (depth_1 * sin[0] * speed_1 + depth_2 * sin[1] * speed_2)
    upper -= side_1 * (sin[0] * gain_1 + cos[0] * speed_1**2) + side_2 * (sin[1] * gain_2 + cos[1] * speed_2**2)
    on_middle = _MIDDLE_KG_M2 * gain_1 + _MIXED_KG_M2 * (cos[2] * gain_2 - sin[2] * speed_2**2)
    on_lower = _LOWER_KG_M2 * gain_2 + _MIXED_KG_M2 * (cos[2] * gain_1 + sin[2] * speed_1**2)
    on_middle += sin[0] * (depth_1 * speed_0**2 - side_1 * gain_0)
    on_lower += sin[1] * (depth_2 * speed_0**2 - side_2 * gain_0)
    return xp.stack([upper, on_middle + on_lower, on_lower])


def inverse_kinematics(tips_m: Tensor) -> Tensor:
    """Joint angles for these tip positions, whatever the limits. A finger stretches towards a point out of reach."""
    offset_m = tips_m - constant(_SHOULDERS_M, tips_m)
    x, y, z = dot(offset_m, constant(_SIDEWAYS, tips_m)), dot(offset_m, constant(_OUTWARD, tips_m)), offset_m[2]
    depth_m = np.sqrt(np.maximum(x**2 + z**2 - _SIDE_OFFSET_M**2, 1e-6))
    upper = np.arctan2(_SIDE_OFFSET_M, depth_m) - np.arctan2(x, -z)
    half_bend = np.arccos(np.minimum(np.hypot(y, depth_m) / (2 * LINK_LENGTH_M), 1.0))
    return np.stack([upper, np.arctan2(y, depth_m) + half_bend, -2 * half_bend])
