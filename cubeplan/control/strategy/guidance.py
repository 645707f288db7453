"""The geometry of a stage: how far along a leg is, and what the prior and the cost should aim for."""

from typing import NamedTuple

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.estimation.torques import IDEAL_DRIVES, Drives
from cubeplan.control.strategy.grasps import SOME_GRASP, SOME_LOAD, Grasp, Load, holding_forces_n
from cubeplan.control.strategy.reach import out_of_reach_m, within_limits_m
from cubeplan.model.approach import LOWEST_TIP_M
from cubeplan.model.signals import Guide
from cubeplan.robot.contact import find_contacts
from cubeplan.robot.kinematics import Fingers
from cubeplan.robot.safety import finger_gaps_m
from cubeplan.spatial import Tensor, cross, dot, limit_length, norm, rotvec_between, turn_frame
from cubeplan.task.box import resting_height_m
from cubeplan.task.pose import LEVER_M, ORIGIN, Pose, displaced, twist_between

RESTING_TORQUE_NM = 0.28  # Nothing can fall from the table, so there the motors are spared.

_OVER_EDGE_M = 0.003  # A tip whose centre is further beside its face has gone over the edge.
_HELPING_GAP_M, _DROPPED_GAP_M = 0.008, 0.014  # Beyond these a third tip bears nothing, and a pinching one has lost it.
_STRAYING_M = 0.015  # A tip that is further from its anchor has yet to arrive, or has let go.
_FREE_ROLL_RAD = 0.5  # Beyond this from the roll that the route chose, the grasp would grow awkward.
_CENTRING_RAD_M = 60.0  # A little less than would close the gap, which is one over a tip's radius.
_LOOKAHEAD_RAD = 0.5  # The object is raised for this much of the turn to come,
_LIFT_M, _LIFT_PER_MISS = 0.004, 6.0  # and hovers at up to this height, or this times its sideways error.
_TRIM_ERROR_M, _MOST_TRIM_M = 0.003, 0.006  # Limit what integral action takes in, and what it adds.
_AMPLE_SQUEEZE_N = 1.9  # Below this, relief for the motors would let the object slide.
_ON_TABLE_M, _TABLE_TRIM_LEAK = 0.0015, 0.2  # For a goal this near the table, the trim fades.


class Progress(NamedTuple):
    aim: Pose  # The leg's target, less what the camera is expected to add, and within the joints' limits.
    error_m: Tensor  # The twist from the object to that.
    reach_m: Tensor  # The furthest that any tip still has to go to its anchor.
    holds: Tensor  # Whether opposite faces each have a tip on them. A third can find its way back by itself.
    edge_room_m: Tensor  # From a pinching tip to the nearest edge of its face.
    height_m: Tensor  # Of the object's lowest point.
    disturbed_m: Tensor  # How far it has moved since the stage began.
    finger_gap_m: Tensor  # Between the two fingers that are nearest.


@compiled(*np.zeros((2, 3, 3)), ORIGIN, np.zeros(3), SOME_GRASP, ORIGIN, np.zeros(6), ORIGIN, np.zeros(3))
def measure_progress(
    angles_rad: Tensor,
    joint_offsets_rad: Tensor,
    pose: Pose,
    half_size_m: Tensor,
    grasp: Grasp,
    target: Pose,
    camera_error_m: Tensor,
    start: Pose,
    free_axis: Tensor,
) -> Progress:
    """A roll about `free_axis`, in the object's frame, costs nothing. It is zero if there is none."""
    tips_m = (fingers := Fingers(angles_rad)).tips_m
    contacts = find_contacts(tips_m, *pose, half_size_m)
    astray_m = contacts.local_m - grasp.anchors_m
    position_m, rotation = displaced(target, -camera_error_m)
    rotation = _rolled(rotation, pose.rotation, free_axis, grasp, astray_m)
    at_target_m = position_m[:, None] + rotation @ (grasp.anchors_m + limit_length(astray_m, _STRAYING_M))
    lowest_m = resting_height_m(target.rotation, half_size_m)  # Pressing on the table would only strain the motors.
    can_fall = target.position_m[2] > lowest_m + _ON_TABLE_M
    position_m = position_m + within_limits_m(at_target_m, joint_offsets_rad, grasp.pinching * can_fall)
    aim = Pose(np.concatenate([position_m[:2], position_m[2:].clip(min=lowest_m)]), rotation)

    anchors_m = pose.position_m[:, None] + pose.rotation @ grasp.anchors_m
    anchors_m = np.concatenate([anchors_m[:2], anchors_m[2:].clip(min=LOWEST_TIP_M)])
    outside_m = abs(contacts.local_m) - half_size_m[:, None]
    over_face = (dot(contacts.local_m, grasp.faces) > 0) & (dot(outside_m, abs(grasp.faces)) > 0)
    edge_room_m = (abs(grasp.faces) - outside_m).min(0)  # The face's own direction counts as far.
    on_face = over_face & (edge_room_m > -_OVER_EDGE_M) & (contacts.gaps_m < _DROPPED_GAP_M)
    return Progress(
        aim=aim,
        error_m=twist_between(pose, aim),
        reach_m=(norm(tips_m - anchors_m) - out_of_reach_m(anchors_m)).max(),
        holds=(on_face * grasp.pinching * grasp.shares).sum() > 0.7 * (grasp.pinching * grasp.shares).sum(),
        edge_room_m=(edge_room_m + 1 - grasp.pinching).min(),
        height_m=pose.position_m[2] - resting_height_m(pose.rotation, half_size_m),
        disturbed_m=norm(twist_between(start, pose).reshape(2, 3).T).sum(),
        finger_gap_m=finger_gaps_m(fingers).min(),
    )


def _rolled(wanted: Tensor, present: Tensor, free_axis: Tensor, grasp: Grasp, astray_m: Tensor) -> Tensor:
    """The wanted rotation, with the roll that brings opposite tips back into line from the present one."""
    askew_m, roll_axis = cross(grasp.faces, astray_m) @ (grasp.shares * grasp.pinching), wanted @ free_axis
    roll_rad = dot(rotvec_between(wanted, present), roll_axis) + dot(askew_m, free_axis) * _CENTRING_RAD_M
    return turn_frame(roll_axis * roll_rad.clip(-_FREE_ROLL_RAD, _FREE_ROLL_RAD), wanted)


class Intent(NamedTuple):
    """What the stage has decided."""

    aim: Pose
    grasp: Grasp
    grip: Tensor
    turn_weight: Tensor
    pace: Tensor
    trim_m: Tensor  # Integral action, as a twist.
    trim_rate: Tensor
    slack_m: Tensor  # A sideways error that is not worth leaving the table for.
    relief_nm: Tensor  # Of each motor's torque, to be left by a squeeze that is strong enough without it.


@compiled(
    np.zeros((3, 3)),
    ORIGIN,
    Intent(ORIGIN, SOME_GRASP, 0.0, 0.0, 0.0, np.zeros(6), 0.0, 0.0, 0.0),
    SOME_LOAD,
    IDEAL_DRIVES,
)
def make_guide(angles_rad: Tensor, pose: Pose, intent: Intent, load: Load, drives: Drives) -> tuple[Guide, Tensor]:
    """The guide, and the trim after one more step of integral action."""
    fingers, grasp, aim = Fingers(angles_rad), intent.grasp, intent.aim
    contacts = find_contacts(fingers.tips_m, *pose, load.half_size_m)
    shares = grasp.shares * np.maximum(grasp.pinching, contacts.gaps_m < _HELPING_GAP_M)
    shares = shares / shares.sum()

    target = _clear_of_table(pose, aim, load.half_size_m, intent.slack_m)
    on_table = aim.position_m[2] < resting_height_m(aim.rotation, load.half_size_m) + _ON_TABLE_M
    trim_m = _trimmed_m(intent.trim_m, twist_between(pose, target), intent.trim_rate, on_table)
    (support_n, fullest_n), (_, relieved_n) = (
        holding_forces_n(fingers, contacts.arms_m, grasp._replace(shares=shares), load._replace(most_nm=most_nm))
        for most_nm in (load.most_nm / drives.weakness, load.most_nm / drives.weakness - intent.relief_nm)
    )
    undisturbed_m = np.concatenate([pose.position_m[:2], resting_height_m(pose.rotation, load.half_size_m)[None]])
    guide = Guide(
        target_position_m=np.where(intent.grip, target.position_m, undisturbed_m),
        target_rotation=np.where(intent.grip, target.rotation, pose.rotation),
        turn_weight=intent.turn_weight,
        grip=intent.grip,
        anchors_m=grasp.anchors_m,
        faces=grasp.faces,
        shares=shares,
        pulls_n_m=grasp.pulls_n_m,
        squeeze_n=relieved_n.clip(min=_AMPLE_SQUEEZE_N).clip(max=fullest_n),
        support_n=support_n,
        trim_move_m=trim_m[:3],
        trim_turn_rad=trim_m[3:] / LEVER_M,
        pace=intent.pace,
        weakness=drives.weakness,
        friction_nm=drives.friction_nm,
    )
    return guide, trim_m


def _clear_of_table(pose: Pose, target: Pose, half_size_m: Tensor, slack_m: Tensor) -> Pose:
    """The target, raised while the object still has to turn or travel."""
    turn_rad = rotvec_between(pose.rotation, target.rotation)
    ahead = turn_frame(limit_length(turn_rad, _LOOKAHEAD_RAD), pose.rotation)
    # Friction with the table would stop it short, so it hovers until it is all but there.
    miss_m = (norm(target.position_m[:2] - pose.position_m[:2]) - slack_m).clip(min=0)
    lift_m = _LIFT_PER_MISS * miss_m + _LIFT_M * norm(turn_rad)
    height_m = resting_height_m(ahead, half_size_m) + lift_m.clip(max=_LIFT_M)
    return Pose(np.concatenate([target.position_m[:2], target.position_m[2:].clip(min=height_m)]), target.rotation)


def _trimmed_m(trim_m: Tensor, error_m: Tensor, rate: Tensor, on_table: Tensor) -> Tensor:
    def limited(twist_m: Tensor, longest_m: float) -> Tensor:
        return limit_length(twist_m.reshape(2, 3).T, longest_m).T.ravel()

    trim_m = limited(trim_m + rate * limited(error_m, _TRIM_ERROR_M), _MOST_TRIM_M)
    # On the table, friction would let the trim build up until the object jumps, and pressing down only adds to it.
    eased_m = (trim_m * (1 - _TABLE_TRIM_LEAK * rate)).clip(min=np.array([-1, -1, -_ON_TABLE_M, -1, -1, -1]))
    return np.where(on_table, eased_m, trim_m)
