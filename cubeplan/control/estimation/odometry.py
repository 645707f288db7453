"""What the fingers felt in one control step: how the object moved, and which tips were on it."""

from typing import NamedTuple

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.estimation.drives import Equations, balance_equations
from cubeplan.control.estimation.torques import IDEAL_DRIVES, Drives, torque_balance
from cubeplan.model.signals import CHANGE_SIZE, CUBE_MOVE, CUBE_TURN, RESTING, State
from cubeplan.robot.actuator import POSITION_ACTUATOR, Actuator
from cubeplan.robot.commands import KP_NM_RAD
from cubeplan.robot.contact import Contacts, find_contacts
from cubeplan.robot.kinematics import LINK_LENGTH_M, TIP_RADIUS_M, Fingers
from cubeplan.robot.limits import HIGHEST_RAD, LOWEST_RAD
from cubeplan.robot.safety import finger_gaps_m
from cubeplan.spatial import Tensor, cross, dot, norm, solve
from cubeplan.task.arena import wall_radius_m
from cubeplan.task.box import resting_height_m
from cubeplan.task.pose import LEVER_M, Pose, displaced

_PUSHED_N = 0.15  # A tip that is told to press this hard may be holding,
_HOLDING_N, _PRESSING_N = 0.3, 0.4  # is holding if the object pushes back so, and is surely not just stuck above this.
_TIP_DAMPING_NS_M = 2.0  # Being pushed back hides this much of what a tip is told.
_NEAR_M, _CLEAR_M = 0.005, 0.012  # Gaps, beyond what the estimate may be off by.
_OFF_STOP_RAD = 0.01  # From a joint's limit.
_TIP_FIRST = 0.02  # The sine of the least angle between a lower link and the face that its tip touches.
_FARTHEST_TOUCH_M = 0.02  # However unsure the estimate is.
_LOW_TIP_M, _GROUNDED_N = 0.008, 1.2  # A tip this low that presses down this hard is on the table.
_AIRBORNE_M = 0.005  # Above this, the table bears none of the object's weight.
_TIP_TRUST = 10.0  # How much more precise a holding tip is than the model.
# Standard deviations of the motion's error: a drift in metres after a second, or a step's own, and a fraction of it.
_HELD_DRIFT, _HELD_ERROR_FRACTION = 2e-4, 0.35
_LOOSE_ERROR_M, _LOOSE_ERROR_FRACTION = 1e-3, 0.5
_TREMOR_M = 6e-5  # Errors this small come and go with the motion, and do not add up.


class Step(NamedTuple):
    """A control step that has ended."""

    before: State
    offsets_rad: Tensor
    expected_change: Tensor
    model_spread_m: Tensor
    angles_rad: Tensor
    encoders_rad: Tensor  # The same without our calibration, which is how the driver's limits apply.
    velocities_rad_s: Tensor
    duration_s: Tensor


class Felt(NamedTuple):
    twist_m: Tensor  # The object's.
    variance_m2: Tensor  # Of each of its components.
    pressures_n: Tensor  # [3 fingers]: the step's mean, towards the nearest face.
    pressing: Tensor  # [3 fingers]: whether each tip surely ended the step on the object.
    grounded: Tensor  # [3 fingers]: and whether on the table.
    resting: Tensor  # Whether the object was left alone.


NOTHING_FELT = Felt(np.zeros(6), 3e-5**2, np.zeros(3), np.zeros(3), np.zeros(3), 1.0)

SOME_STEP = Step(RESTING, np.eye(3), np.zeros(CHANGE_SIZE), 0.0, np.eye(3), np.eye(3), np.eye(3), 0.0)


@compiled(SOME_STEP, NOTHING_FELT, IDEAL_DRIVES, np.zeros(3), POSITION_ACTUATOR)
def feel(step: Step, earlier: Felt, drives: Drives, gap_stds_m: Tensor, actuator: Actuator) -> tuple[Felt, Equations]:
    before, motion_rad = step.before, step.angles_rad - step.before.angles_rad
    expected_m = np.concatenate([step.expected_change[CUBE_MOVE], step.expected_change[CUBE_TURN] * LEVER_M])
    fingers, pose = Fingers(before.angles_rad + motion_rad / 2), displaced(before.pose, expected_m / 2)
    contacts = find_contacts(fingers.tips_m, *pose, before.half_size_m)

    balance = torque_balance(before, step.offsets_rad, motion_rad, step.velocities_rad_s, step.duration_s, actuator)
    per_torque = -fingers.joint_motion(contacts.normals)
    pressures_n = dot(per_torque, balance.outward_nm(drives))
    stuck_n = dot(abs(per_torque), 1 - abs(balance.sliding)) * drives.friction_nm
    # A mean says little of a step in which a tip arrives or leaves, so the loads at both ends must agree with it.
    yielding_m_s = dot(fingers.tip_motion(motion_rad), contacts.normals).clip(min=0) / step.duration_s
    first_n, last_n = (
        dot(per_torque, loads_rad * KP_NM_RAD[:, None]) + yielding_m_s * _TIP_DAMPING_NS_M
        for loads_rad in (before.loads_rad, step.offsets_rad - motion_rad)
    )
    low = fingers.tips_m[2] < TIP_RADIUS_M + _LOW_TIP_M
    grounded = low & (fingers.tip_forces_n(balance.outward_nm(drives))[2] < -_GROUNDED_N)
    pushed = (
        ~grounded & (contacts.gaps_m < (_NEAR_M + 2 * gap_stds_m).clip(max=_FARTHEST_TOUCH_M)) & (last_n > _PUSHED_N)
    )
    holding = pushed & (first_n > _PUSHED_N) & (np.minimum(pressures_n, earlier.pressures_n) > _HOLDING_N)
    # A joint's stop, or a link that leans on an edge, feels like a tip's touch.
    room_rad = np.minimum(step.encoders_rad - LOWEST_RAD[:, None], HIGHEST_RAD[:, None] - step.encoders_rad)
    off_stops = room_rad.min(0) > _OFF_STOP_RAD
    tip_first = dot(fingers.lower_links_m(), contacts.normals) > _TIP_FIRST * LINK_LENGTH_M
    pressing = pushed & off_stops & tip_first & (pressures_n > _PRESSING_N + stuck_n / 2)

    clear, held = contacts.gaps_m > _CLEAR_M + gap_stds_m, holding.sum() > 1.5
    aloof = clear | ((pressures_n < _PUSHED_N) & (contacts.gaps_m > _NEAR_M))
    resting = aloof.min() & (norm(expected_m) < _LOOSE_ERROR_M)
    twist_m, held_error_m = _held_motion(fingers, contacts, motion_rad, holding, expected_m, step.duration_s)
    loose_error_m = _LOOSE_ERROR_M + _LOOSE_ERROR_FRACTION * norm(expected_m) + step.model_spread_m
    variance_m2 = np.where(resting, NOTHING_FELT.variance_m2, np.where(held, held_error_m, loose_error_m) ** 2)
    felt = Felt(
        np.where(held, twist_m, expected_m) * (1 - resting), variance_m2, pressures_n, pressing, grounded, resting
    )

    free = clear & off_stops & (_room_m(fingers.tips_m) > _CLEAR_M + TIP_RADIUS_M) & (finger_gaps_m(fingers) > _CLEAR_M)
    hanging = held & off_stops.min() & _is_airborne(pose, before.half_size_m)
    return felt, balance_equations(balance, fingers, drives, free, hanging)


def _held_motion(
    fingers: Fingers, contacts: Contacts, motion_rad: Tensor, holding: Tensor, expected_m: Tensor, duration_s: Tensor
) -> tuple[Tensor, Tensor]:
    """The twist that moves each touched point as the tip's own surface moved, and its likely error."""
    to_surface_m = -TIP_RADIUS_M * contacts.normals
    touched_m = fingers.tip_motion(motion_rad) + cross(fingers.tip_turn(motion_rad), to_surface_m)
    moves = np.broadcast_to(np.eye(3)[:, :, None], (3, 3, 3))
    per_twist = np.concatenate([moves, cross(moves, ((contacts.arms_m + to_surface_m) / LEVER_M)[:, None])], axis=1)
    rows, measured_m = (per_twist * holding).swapaxes(1, 2).reshape(9, 6), (touched_m * holding).ravel()
    trust = _TIP_TRUST**2
    twist_m = expected_m + solve(
        trust * (rows.T @ rows) + np.eye(6), trust * (rows.T @ (measured_m - rows @ expected_m))
    )

    doubt_m = _HELD_ERROR_FRACTION * norm(twist_m) + norm(rows @ twist_m - measured_m)
    return twist_m, _HELD_DRIFT * duration_s**0.5 + (doubt_m - _TREMOR_M).clip(min=0)


def _room_m(points_m: Tensor) -> Tensor:
    return np.minimum(points_m[2], wall_radius_m(points_m[2]) - norm(points_m[:2]))


def _is_airborne(pose: Pose, half_size_m: Tensor) -> Tensor:
    return pose.position_m[2] > resting_height_m(pose.rotation, half_size_m) + _AIRBORNE_M
