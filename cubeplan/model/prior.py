"""The feedback law that iCEM searches around: reach for the anchors, or squeeze and carry."""

from typing import NamedTuple

from cubeplan.model.approach import way_to_anchors_m
from cubeplan.model.features import Geometry
from cubeplan.model.signals import (
    CUBE_MOVE,
    CUBE_TURN,
    JOINT_RESIDUALS,
    MOVE_RESIDUALS,
    PAST_CHANGE,
    SQUEEZE_RESIDUAL,
    TURN_RESIDUALS,
    Guide,
    State,
)
from cubeplan.robot.actuator import POSITION_ACTUATOR, Actuator
from cubeplan.robot.commands import KP_NM_RAD
from cubeplan.robot.contact import TOUCH_DISTANCE_M
from cubeplan.robot.kinematics import inertial_torques_nm
from cubeplan.robot.limits import MAX_TORQUE_NM, STEP_S
from cubeplan.robot.statics import unit_squeeze
from cubeplan.settings import ModelSettings, PriorSettings
from cubeplan.spatial import Tensor, constant, cross, limit_length, namespace, rotvec_between

_BREAKAWAY_RAD = 0.004  # A joint that has further to go is also given the torque that its friction takes.
_LOST_GAPS_M = (0.004, 0.010)  # Between these, a gripping tip turns to finding its anchor again.
_INERTIA_SHARE = 0.8  # With all of it, the delay until an action applies would make the carry ring.
_MOST_PROGRESS = 0.6  # Towards its aim in a step. A slow controller that went all the way would overshoot.
_GRIPPING_RESIDUAL = 0.55  # One tip that moves against the others only slips.


def joint_residuals_rad(residuals: Tensor, gains: PriorSettings) -> Tensor:
    return residuals[JOINT_RESIDUALS].reshape(3, 3, -1) * gains.joint_residual_rad


def guided_offsets_rad(
    state: State, geometry: Geometry, guide: Guide, residuals: Tensor, gains: PriorSettings, model: ModelSettings
) -> Tensor:
    """The prior's action with the planner's residuals."""
    (fingers, contacts), xp = geometry, namespace(residuals)
    lost = ((contacts.gaps_m - _LOST_GAPS_M[0]) / (_LOST_GAPS_M[1] - _LOST_GAPS_M[0])).clip(0, 1)
    bearing = xp.minimum(1 - lost, guide.grip)
    reach_m = limit_length(way_to_anchors_m(state, geometry, guide) * gains.reach_gain, gains.reach_step_m)
    reach_rad = fingers.joint_motion(reach_m * (1 - bearing)) * constant(Actuator.of(model).motion_shares, reach_m)

    squeeze_n = guide.squeeze_n + residuals[SQUEEZE_RESIDUAL] * gains.squeeze_residual_n
    forces_n = (guide.support_n + unit_squeeze(contacts.arms_m, guide.shares, guide.pulls_n_m) * squeeze_n) * bearing
    gravity_nm = fingers.gravity_torques_nm()
    holding_nm = (fingers.torques_nm(forces_n) + gravity_nm) * guide.weakness

    wanted = _wanted_motion(state, guide, residuals, gains)
    carry = _carry(state, geometry, wanted, gains, model)
    # A finger whose motor saturated would lag behind the others, and its tip would slide.
    spare_nm = (MAX_TORQUE_NM - holding_nm * xp.sign(carry.torques_nm)).clip(min=0) + gains.overdraw_nm
    feasible = guide.grip / xp.amax(xp.amax(abs(carry.torques_nm) / spare_nm, 0) * bearing, 0).clip(min=1)

    asked_rad = reach_rad + carry.aims_rad * guide.grip
    breakaway_nm = (asked_rad * (1 / _BREAKAWAY_RAD)).clip(-1, 1) * (guide.friction_nm * gains.friction_gain)
    # The command adds the nominal gravity, so only the motors' shortfall in that is added here.
    torques_nm = holding_nm - gravity_nm + carry.torques_nm * feasible + breakaway_nm
    # The lower joint has almost no inertia to damp.
    damping_s = gains.damping_s * constant([1.0, 1.0, 0.0], forces_n)
    braking_rad = (state.velocities_rad_s - carry.velocities_rad_s * feasible) * damping_s
    residuals_rad = joint_residuals_rad(residuals, gains) * (1 - bearing * (1 - guide.pace * _GRIPPING_RESIDUAL))
    return reach_rad + torques_nm / constant(KP_NM_RAD, forces_n) - braking_rad + residuals_rad


def _wanted_motion(state: State, guide: Guide, residuals: Tensor, gains: PriorSettings) -> tuple[Tensor, Tensor]:
    """The move and the turn that take the object one step towards the target."""
    move_m = limit_length(
        (guide.target_position_m - state.position_m) * gains.move_gain, gains.move_step_m * guide.pace
    )
    turn_rad = limit_length(
        rotvec_between(state.rotation, guide.target_rotation) * gains.turn_gain, gains.turn_step_rad * guide.pace
    )
    move_m = move_m + guide.trim_move_m + residuals[MOVE_RESIDUALS] * (gains.move_residual_m * guide.pace)
    turn_rad = turn_rad + guide.trim_turn_rad + residuals[TURN_RESIDUALS] * (gains.turn_residual_rad * guide.pace)
    return move_m, turn_rad


class _Carry(NamedTuple):
    aims_rad: Tensor
    velocities_rad_s: Tensor
    torques_nm: Tensor


def _carry(
    state: State, geometry: Geometry, wanted: tuple[Tensor, Tensor], gains: PriorSettings, model: ModelSettings
) -> _Carry:
    """Inverse dynamics, so that the three tips move as one body although their joints respond quite differently."""
    (fingers, contacts), step_s = geometry, model.step_ms * STEP_S
    levers_m = contacts.arms_m - contacts.normals * TOUCH_DISTANCE_M  # A tip rolls, so it follows the touched point.
    last = state.history[0, PAST_CHANGE]
    aims_rad, last_rad = (
        fingers.joint_motion(move_m[:, None] + cross(turn_rad[:, None], levers_m))
        for move_m, turn_rad in (wanted, (last[CUBE_MOVE], last[CUBE_TURN]))
    )
    # Aiming that far ahead would take the default actuator's heavy joints this far in a step.
    steady_rad = aims_rad * min(_MOST_PROGRESS, 1 / float(POSITION_ACTUATOR.offsets_per_motion(step_s)[0]))
    gained_rad = (steady_rad - last_rad) * (1 - namespace(last).exp(-step_s / gains.response_s))
    velocities_rad_s = (last_rad + gained_rad) * (1 / step_s)
    damping_nms = constant(KP_NM_RAD * Actuator.of(model).offsets_per_motion(step_s) * step_s, aims_rad)
    inertial_nm = inertial_torques_nm(state.angles_rad, velocities_rad_s, gained_rad * (_INERTIA_SHARE / step_s**2))
    return _Carry(aims_rad, velocities_rad_s, velocities_rad_s * damping_nms + inertial_nm)
