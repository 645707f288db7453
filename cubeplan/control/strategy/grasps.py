"""Every way to hold a box, and how well each would do at a given pose.

In a pinch, two fingers press on opposite faces and the third steadies a face between them. Where that face is long and
narrow a tripod takes its place, with one finger in the middle of a pinched face and two near the ends of the other.
That makes 72 grasps.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.model.signals import stack
from cubeplan.robot.contact import TOUCH_DISTANCE_M
from cubeplan.robot.kinematics import Fingers, inverse_kinematics
from cubeplan.robot.limits import HIGHEST_RAD, LOWEST_RAD, MAX_TORQUE_NM
from cubeplan.robot.safety import finger_gaps_m
from cubeplan.robot.statics import strongest_squeeze_n, support_forces_n, unit_squeeze
from cubeplan.settings import StageSettings
from cubeplan.spatial import Array, Tensor, dot, norm, rotate
from cubeplan.task.arena import wall_radius_m
from cubeplan.task.box import CUBE, Box
from cubeplan.task.pose import ORIGIN, Pose

_FACE_NORMALS = np.concatenate([np.eye(3), -np.eye(3)])
_PINCH_PULL_N, _TRIPOD_PULL_N = 2.38, 2.2  # With the shares, these make a unit squeeze about 1 N across the box.
_SHORTEST_TRIPOD_M, _SLIMNESS = 0.03, 1.5  # A half length that leaves room for two tips, and its ratio to the width.
_END_MARGIN_M = 0.013  # From a tripod's outer tips to the ends.
_WEAKEST_SQUEEZE_N = 1.0
_TORQUE_RESERVE = 0.97  # The rest is for steering.
STRAIGHTEST_RAD = (HIGHEST_RAD - [0.0, 0.0, 0.3])[:, None]  # A straighter finger cannot be steered along itself.
_WIDE_FACE_M, _CLEARANCE_PER_M = 0.03, 5.0  # A link may lean this much further in for each metre that a face lacks.
_ROOMY_HEIGHT_M = 0.017  # Of a tip over the table.
_LYING_TIP_M = 0.0135  # A tip takes hold no lower, since it approaches from above.
_CROWDED_S_M, _NARROW_S_M = 80.0, 30.0  # The risk of fingers near each other, and of tips near an edge.
_UNSTEADY_S_M = 200.0  # Of a third finger with little lever about the pinch.
_EASY_NM, _STRAIN_S_PER_NM = 0.3, 3.0  # And of a motor that has to hold more than this for minutes.


class Grasp(NamedTuple):
    """In the object's frame. Many grasps have a further, last axis."""

    faces: Tensor  # [3, 3 fingers]: the normal of each tip's face.
    anchors_m: Tensor  # [3, 3 fingers]: where the tips' centres belong.
    shares: Tensor  # [3 fingers]: each one's part in bearing and squeezing.
    pulls_n_m: Tensor  # [3 fingers]: see `unit_squeeze`.
    pinching: Tensor  # [3 fingers]: 0 for a finger that only steadies the object.


class Load(NamedTuple):
    """What a grasp has to hold, and with what."""

    half_size_m: Tensor
    mass_kg: Tensor
    squeeze_n: Tensor
    most_nm: Tensor  # That a motor can deliver.


class Placed(NamedTuple):
    """Grasps at poses. Each array ends in `[grasps, poses]`, and vectors are in the object's frame."""

    risks_s: Tensor  # The detour that is worth avoiding it.
    tips_m: Tensor  # [3, 3 fingers]: the anchors, or as near as the table allows.
    tip_frames: Tensor  # [3, 3 axes, 3 fingers]


SOME_GRASP, SOME_LOAD = Grasp(np.eye(3), np.eye(3), *np.ones((3, 3))), Load(np.ones(3), 0.0, 0.0, MAX_TORQUE_NM)


@lru_cache(maxsize=8)
def all_grasps(box: Box, third_finger_share: float) -> Grasp:
    first_finger_leads = [
        _tripod(box, pinched, np.cross(pinched, beside)) or _pinch(box, pinched, beside, third_finger_share)
        for pinched in _FACE_NORMALS
        for beside in _FACE_NORMALS[_FACE_NORMALS @ pinched == 0]
    ]
    return stack(
        [Grasp(*(np.roll(part, turn, -1) for part in grasp)) for turn in range(3) for grasp in first_finger_leads]
    )


def _pinch(box: Box, pinched: Array, steadied: Array, third_finger_share: float) -> Grasp:
    faces, weights = np.transpose([steadied, pinched, -pinched]), np.array([third_finger_share, 1.0, 1.0])
    anchors_m = faces * (box.half_size_m[:, None] + TOUCH_DISTANCE_M)
    third_m, pinch_m, _ = norm(anchors_m)
    pulls_n_m = _PINCH_PULL_N / np.array([pinch_m, max(third_m, pinch_m), max(third_m, pinch_m)])
    return Grasp(faces, anchors_m, weights / weights.sum(), pulls_n_m, np.array([0.0, 1.0, 1.0]))


def _tripod(box: Box, pinched: Array, along: Array) -> Grasp | None:
    across_m, length_m = abs(pinched) @ box.half_size_m, abs(along) @ box.half_size_m
    if length_m < max(_SHORTEST_TRIPOD_M, _SLIMNESS * across_m):
        return None
    faces = np.transpose([pinched, -pinched, -pinched])
    anchors_m = faces * (across_m + TOUCH_DISTANCE_M) + np.outer(along, [0, 1, -1]) * (length_m - _END_MARGIN_M)
    # The pair pushes apart just enough that its forces are square to the face.
    pulls_n_m = np.array([-1.0, 1.0, 1.0]) * _TRIPOD_PULL_N / (across_m + TOUCH_DISTANCE_M)
    return Grasp(faces, anchors_m, np.array([0.5, 0.25, 0.25]), pulls_n_m, np.ones(3))


def wanted_squeeze_n(settings: StageSettings, box: Box) -> float:
    """A lighter box gets only a little less than the cube, or the joints' friction would decide the grip."""
    heaviness = box.mass_kg / CUBE.mass_kg
    return settings.squeeze_n * heaviness ** (0.5 if heaviness > 1 else 0.2)


def holding_forces_n(fingers: Fingers, arms_m: Tensor, grasp: Grasp, load: Load) -> tuple[Tensor, Tensor]:
    """The tip forces that bear the object, and as much of the wanted squeeze as the motors have left."""
    support_n = support_forces_n(arms_m, grasp.shares, load.mass_kg)
    strongest_n = strongest_squeeze_n(
        fingers, support_n, unit_squeeze(arms_m, grasp.shares, grasp.pulls_n_m), load.most_nm
    )
    return support_n, (_TORQUE_RESERVE * strongest_n).clip(_WEAKEST_SQUEEZE_N, load.squeeze_n)


def place_grasps(grasps: Grasp, load: Load, poses: Pose, lasting: bool = False) -> Placed:
    """Unless a pose is a `lasting` one, it matters little if the third finger can reach, or how hard motors work."""
    count = poses.rotation.shape[-1]
    every_grasp = Grasp(*(part.repeat(count, -1) for part in grasps))
    every_pose = Pose(*(np.tile(part, grasps.shares.shape[-1]) for part in poses))
    placed = _place_grasp(load, lasting, (every_grasp, every_pose))
    return Placed(*(part.reshape(*part.shape[:-1], -1, count) for part in placed))


@compiled(SOME_LOAD, 0.0, batch=(SOME_GRASP, ORIGIN))
def _place_grasp(load: Load, lasting: Tensor, placed: tuple[Grasp, Pose]) -> Placed:
    grasp, (position_m, rotation) = placed
    arms_m, normals = (rotate(rotation[..., None], part) for part in (grasp.anchors_m, grasp.faces))
    tips_m = position_m[:, None] + arms_m
    angles_rad = inverse_kinematics(tips_m)
    fingers = Fingers(angles_rad)

    support_n, squeeze_n = holding_forces_n(fingers, arms_m, grasp, load)
    forces_n = support_n + unit_squeeze(arms_m, grasp.shares, grasp.pulls_n_m) * squeeze_n
    pressures_n = -dot(forces_n, normals)
    friction_needed = (norm(forces_n + normals * pressures_n) / pressures_n.clip(min=0.1)).clip(max=1.0)
    # Towards each edge of a tip's face. Its own direction counts as far.
    edge_room_m = load.half_size_m[:, None] - abs(grasp.anchors_m) * (1 - abs(grasp.faces)) + abs(grasp.faces)
    tip_frames = (rotation.T @ fingers.tip_frames().reshape(3, 9)).reshape(3, 3, 3)
    links = tip_frames[:, 2]
    # The sine of the link's angle to the face. It matters less if the link soon leaves the face behind.
    over_face_m = 1 / (abs(links) / edge_room_m).max(0)
    link_clearance = dot(links, grasp.faces) + _shortfall(over_face_m, _WIDE_FACE_M) * _CLEARANCE_PER_M
    joint_room_rad = np.minimum(angles_rad - LOWEST_RAD[:, None], STRAIGHTEST_RAD - angles_rad)
    over_table_m = tips_m[2] + (_ROOMY_HEIGHT_M - load.half_size_m.min()).clip(min=0)  # A flat box leaves no choice.
    arena_room_m = np.minimum(over_table_m, wall_radius_m(tips_m[2]) - norm(tips_m[:2])) - TOUCH_DISTANCE_M
    strain_nm = abs(fingers.gravity_torques_nm() + fingers.torques_nm(forces_n)).max()

    # Each has a gentle slope from where it starts to matter, and a steep one from where the grasp fails.
    per_finger_s = _shortfall(link_clearance, 0.4) ** 2 * 3 + _shortfall(link_clearance, 0.05) * 12
    per_finger_s += _shortfall(-friction_needed, -0.3) * 1.5 + _shortfall(-friction_needed, -0.45) * 8
    per_finger_s += _shortfall(arena_room_m, 0.005) * 250 + _shortfall(finger_gaps_m(fingers), 0.012) * _CROWDED_S_M
    per_finger_s += _shortfall(edge_room_m, 0.015).sum(0) * _NARROW_S_M
    per_finger_s += (1 - grasp.pinching) * _shortfall(norm(grasp.anchors_m) - TOUCH_DISTANCE_M, 0.02) * _UNSTEADY_S_M
    reach_s = (_shortfall(joint_room_rad, 0.15) * 3 + _shortfall(joint_room_rad, 0.0) * 18).sum(0)
    reach_s += norm(fingers.tips_m - tips_m) * 375
    per_finger_s += np.where(np.maximum(grasp.pinching, lasting), reach_s, reach_s.clip(max=0.6))
    risk_s = per_finger_s.sum() + lasting * _shortfall(-strain_nm, -_EASY_NM) * _STRAIN_S_PER_NM
    local_m = grasp.anchors_m + rotation[2][:, None] * _shortfall(tips_m[2], _LYING_TIP_M)
    return Placed(risk_s, local_m, tip_frames)


def _shortfall(value: Tensor, wanted: float) -> Tensor:
    return (wanted - value).clip(min=0.0)
