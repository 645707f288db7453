"""Limits every action, so that no link is driven into the table, the wall or another finger.

An action is an offset to each joint's angle. It may close only as much of a gap as will be left once the link has
braked, so the position that the driver pulls towards is always free.
"""

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.robot.actuator import POSITION_ACTUATOR, Actuator
from cubeplan.robot.commands import KP_NM_RAD, MAX_OFFSET_RAD
from cubeplan.robot.kinematics import TIP_RADIUS_M, Fingers
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.settings import SafetySettings
from cubeplan.spatial import Tensor, constant, dot, namespace, norm
from cubeplan.task.arena import UPRIGHT_WALL_M, WALL_SLOPE, wall_radius_m

_ELBOW_RADIUS_M = 0.03  # With the end of the middle link, which lies beside the lower one.
_GUIDED_SHARE = 3.0  # Of a gap, that the prior may ask for to squeeze, or to skim the table and pass a finger.
_WALL_SHARE = 0.5  # A finger that stretches out there is quick in its lower joint and slow in the others.
_BRAKING_S = 0.035  # A link's inertia over its damping, and the time until the next action.
_CATCH_UP = [2.0, 2.0, 1.3]  # In a control step a joint makes up at most 1 / this of the difference to its final speed.
_GRIP_ALLOWANCE = 1.5  # How much further a gripping finger's offsets may go than its speed would allow.
_NEGLIGIBLE_M = 1e-4
_FIRMEST_RETREAT_M = 0.02  # A link that is too near already is pulled back, but not flung.


def safe_offsets_rad(
    fingers: Fingers,
    velocities_rad_s: Tensor,
    offsets_rad: Tensor,
    limits: SafetySettings,
    actuator: Actuator,
    grip: Tensor = 0.0,
    guided: bool = False,
) -> Tensor:
    share = _GUIDED_SHARE if guided else 1.0
    wall_share = _WALL_SHARE + (share - _WALL_SHARE) * grip

    def retreat_m(gaps_m: Tensor, opening_m_s: Tensor, asked_m: Tensor, share: Tensor) -> Tensor:
        """By how much the action closes a gap too far."""
        # Braking with the whole of a large share would overshoot, and make a skimming tip chatter.
        braking_m = opening_m_s.clip(max=0) * _BRAKING_S * share**0.5
        allowed_m = ((gaps_m - limits.clearance_m) * share + braking_m) * float(actuator.motion_shares[0])
        return (-asked_m - allowed_m.clip(min=-_FIRMEST_RETREAT_M)).clip(min=0)

    def along(slopes: Tensor, distance_m: Tensor) -> Tensor:
        return slopes * (distance_m / (dot(slopes, slopes) + 1e-4))

    # Each finger and the next close their gap together, which they do not while they carry something between them.
    roll, (gaps_m, own, next_ones) = namespace(offsets_rad).roll, _to_next_fingers(fingers)
    opening_m_s, asked_m = (
        dot(own, rates) + roll(dot(next_ones, rates), -1, 0) for rates in (velocities_rad_s, offsets_rad)
    )
    each_m = retreat_m(gaps_m, opening_m_s, asked_m, share) / 2
    offsets_rad = offsets_rad + along(own, each_m) + along(next_ones, roll(each_m, 1, 0))

    xp, kp, gravity_nm = namespace(offsets_rad), constant(KP_NM_RAD, offsets_rad), fingers.gravity_torques_nm()
    damping, catch_up = constant(actuator.damping_nms, offsets_rad), constant(_CATCH_UP, offsets_rad)
    idle_nm = velocities_rad_s * damping - gravity_nm
    least_rad, most_rad = (idle_nm - MAX_TORQUE_NM) / kp, (idle_nm + MAX_TORQUE_NM) / kp
    for (gaps_m, slopes), its_share in zip(_to_arena(fingers), (wall_share, wall_share, share), strict=True):
        opening_m_s = dot(slopes, velocities_rad_s)
        offsets_rad = offsets_rad + along(slopes, retreat_m(gaps_m, opening_m_s, dot(slopes, offsets_rad), its_share))
        # A joint cannot make up for another with more torque than its motor has.
        feasible_rad = xp.minimum(xp.maximum(offsets_rad, least_rad), most_rad)
        able = slopes * xp.where(slopes > 0, offsets_rad < most_rad, offsets_rad > least_rad)
        back_m = retreat_m(gaps_m, opening_m_s, dot(slopes, feasible_rad), its_share)
        offsets_rad = xp.where(back_m > _NEGLIGIBLE_M, feasible_rad + along(able, back_m), offsets_rad)

    torques_nm = offsets_rad * kp
    # A squeeze needs offsets that would be too fast for a free joint, so in a grip the PD loop's damping takes over.
    speed_rad_s = limits.speed_rad_s * (1 + grip * actuator.pd_loop * _GRIP_ALLOWANCE)
    steady_nm, spare_nm = velocities_rad_s * (1 - catch_up) * damping, speed_rad_s * catch_up * damping
    # The cap on torque holds at the joint's present speed, and also if something stops it within the step.
    caps = (-gravity_nm, limits.torque_nm), (idle_nm, limits.torque_nm)
    for centre_nm, most_nm in (steady_nm, spare_nm), *caps:
        torques_nm = xp.minimum(xp.maximum(torques_nm, centre_nm - most_nm), centre_nm + most_nm)
    return (torques_nm / kp).clip(-MAX_OFFSET_RAD, MAX_OFFSET_RAD)


@compiled(*np.zeros((3, 3, 3)), np.zeros(len(SafetySettings.model_fields)))
def limit_action(angles_rad: Tensor, velocities_rad_s: Tensor, offsets_rad: Tensor, limits: Tensor) -> Tensor:
    """For an action that does not come from the rollout step, which limits its own."""
    fingers, settings = Fingers(angles_rad), SafetySettings.of(limits)
    return safe_offsets_rad(fingers, velocities_rad_s, offsets_rad, settings, POSITION_ACTUATOR)


def finger_gaps_m(fingers: Fingers) -> Tensor:
    """From each finger's lower link to the nearer of the other two."""
    xp, gaps_m = namespace(fingers.tips_m), _to_next_fingers(fingers)[0]
    return xp.minimum(gaps_m, xp.roll(gaps_m, 1, 0))


def _to_next_fingers(fingers: Fingers) -> tuple[Tensor, Tensor, Tensor]:
    """Each lower link's gap to the next, its slopes by the finger's own joints, and those of its gap to the last."""
    roll, tips_m, links_m = namespace(fingers.tips_m).roll, fingers.tips_m, fingers.lower_links_m()
    between_m, next_links_m = tips_m - roll(tips_m, -1, 1), roll(links_m, -1, 1)
    own, other = _nearest_shares(between_m, links_m, next_links_m)
    apart_m = between_m + links_m * own - next_links_m * other
    normals, gaps_m = apart_m / norm(apart_m), norm(apart_m) - _radius_m(own) - _radius_m(other)
    return gaps_m, fingers.torques_nm(normals, own), fingers.torques_nm(-roll(normals, 1, 1), roll(other, 1, 0))


def _to_arena(fingers: Fingers) -> list[tuple[Tensor, Tensor]]:
    """Gaps and their slopes by the joints: the wall's to the elbow and to the tip, and the table's."""
    tips_m, gaps = fingers.tips_m, []
    for share in 1.0, 0.0:
        x, y, z = points_m = tips_m + fingers.lower_links_m() * share
        out_m, slope = norm(points_m[:2]), ((z - UPRIGHT_WALL_M) * 100).clip(0, 1) * WALL_SLOPE
        inward = namespace(tips_m).stack([-x / out_m, -y / out_m, slope])
        gaps_m = (wall_radius_m(z) - out_m) / norm(inward) - _radius_m(share)
        gaps.append((gaps_m, fingers.torques_nm(inward / norm(inward), share)))
    return [*gaps, (tips_m[2] - TIP_RADIUS_M, fingers.torques_nm(constant([0, 0, 1], tips_m)))]


def _nearest_shares(between_m: Tensor, own_m: Tensor, other_m: Tensor) -> tuple[Tensor, Tensor]:
    """How far along each of two equally long links they are nearest, given the vector between their starts."""
    squared_m2 = dot(own_m, own_m)
    cosine, along_own, along_other = (
        dot(first, second) / squared_m2
        for first, second in [(own_m, other_m), (own_m, between_m), (other_m, between_m)]
    )
    own = ((cosine * along_other - along_own) / (1.01 - cosine * cosine)).clip(0, 1)
    other = (along_other + cosine * own).clip(0, 1)
    return (cosine * other - along_own).clip(0, 1), other


def _radius_m(link_share: Tensor) -> Tensor:
    return TIP_RADIUS_M + (_ELBOW_RADIUS_M - TIP_RADIUS_M) * link_share * link_share
