"""Whether and how soon the fingers get to a grasp."""

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.strategy.grasps import SOME_GRASP, STRAIGHTEST_RAD, Grasp
from cubeplan.model.approach import PASSING_M
from cubeplan.robot.kinematics import Fingers, inverse_kinematics
from cubeplan.robot.limits import HIGHEST_RAD, LOWEST_RAD, SAFETY_DAMPING_NMS
from cubeplan.spatial import Tensor, dot, limit_length, norm
from cubeplan.task.box import resting_height_m
from cubeplan.task.pose import ORIGIN, Pose

_UP = np.array([[0], [0], [1]])
_JOINT_SPEED_RAD_S = 3.5  # Where gravity does not slow a joint.
_LEAST_SPARE_NM = 0.05  # Keeps the time finite where a motor can barely hold the finger.
_LIMIT_MARGIN_RAD, _MOST_YIELD_M = 0.012, 0.015
_DETOUR_S = 0.12  # For going round the box.


@compiled(np.zeros((3, 3)), ORIGIN, np.zeros(3), 0.0, batch=SOME_GRASP)
def reach_times_s(angles_rad: Tensor, pose: Pose, half_size_m: Tensor, most_nm: Tensor, grasp: Grasp) -> Tensor:
    """How long the slowest finger takes to its anchor. That is mostly the time to raise its middle joint."""
    normals = pose.rotation @ grasp.faces
    anchors_m = pose.position_m[:, None] + pose.rotation @ grasp.anchors_m
    behind = (dot(anchors_m - Fingers(angles_rad).tips_m, normals) / half_size_m.max()).clip(0, 1)
    over_edge_m = anchors_m + _UP * (behind * (resting_height_m(pose.rotation, half_size_m) + PASSING_M))
    end_rad = inverse_kinematics(anchors_m)
    rise_rad = (np.maximum(end_rad, inverse_kinematics(over_edge_m))[1] - angles_rad[1]).clip(min=0)
    late_rad = np.stack([end_rad[0], angles_rad[1] + 0.8 * rise_rad, end_rad[2]])
    spare_nm = (most_nm - Fingers(late_rad).gravity_torques_nm()[1]).clip(min=_LEAST_SPARE_NM)
    rise_s = rise_rad * SAFETY_DAMPING_NMS[1] / spare_nm
    return (np.maximum(rise_s, abs(end_rad - angles_rad).max(0) / _JOINT_SPEED_RAD_S) + behind * _DETOUR_S).max()


def out_of_reach_m(tips_m: Tensor) -> Tensor:
    """How far short of these points each finger stops."""
    return norm(Fingers(inverse_kinematics(tips_m).clip(LOWEST_RAD[:, None], STRAIGHTEST_RAD)).tips_m - tips_m)


def within_limits_m(tips_m: Tensor, joint_offsets_rad: Tensor, counted: Tensor) -> Tensor:
    """The level move of all these tips that brings the `counted` fingers' joints back from their limits.

    The driver cuts the torque of a joint that is past one. Its tip then rattles, and creeps off the object.
    """
    angles_rad = inverse_kinematics(tips_m)
    fingers, encoders_rad = Fingers(angles_rad), angles_rad - joint_offsets_rad
    allowed_rad = encoders_rad.clip(LOWEST_RAD[:, None] + _LIMIT_MARGIN_RAD, HIGHEST_RAD[:, None] - _LIMIT_MARGIN_RAD)
    slopes = np.stack([fingers.joint_motion(axis[:, None]) for axis in np.eye(3)[:2]])
    level_m = (slopes * ((allowed_rad - encoders_rad) * counted / (dot(slopes, slopes) + 1))).sum((1, 2))
    return np.concatenate([limit_length(level_m, _MOST_YIELD_M), np.zeros(1)])
