"""What the ensemble sees of a state and an action."""

from typing import NamedTuple

import torch
from torch import Tensor

from cubeplan.control.signals import State
from cubeplan.robot.commands import KP_NM_RAD, load_forces_n
from cubeplan.robot.contact import Contacts, find_contacts
from cubeplan.robot.kinematics import LINK_LENGTH_M, Fingers
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.spatial import constant, cross, dot, norm
from cubeplan.task.cube import resting_height_m

_TOUCH_RANGE_M = 0.006  # Wider than the error of a pose estimate.


class Geometry(NamedTuple):
    """What the prior, the features and the cost all need of a state."""

    fingers: Fingers
    contacts: Contacts

    @classmethod
    def of(cls, state: State) -> "Geometry":
        fingers = Fingers(state.angles_rad)
        return cls(fingers, find_contacts(fingers.tips_m, state.position_m, state.rotation))


class Push(NamedTuple):
    """What an action does at the tips, once the motors have saturated."""

    torques_nm: Tensor  # Beyond those that hold the fingers' own weight.
    forces_n: Tensor
    pressures_n: Tensor  # Into the nearest face.
    shears_n: Tensor  # Along it.

    @classmethod
    def of(cls, geometry: Geometry, offsets_rad: Tensor) -> "Push":
        gravity_nm = geometry.fingers.gravity_torques_nm()
        wanted_nm = gravity_nm + offsets_rad * constant(KP_NM_RAD, offsets_rad)
        torques_nm = wanted_nm.clip(-MAX_TORQUE_NM, MAX_TORQUE_NM) - gravity_nm
        forces_n, normals = geometry.fingers.tip_forces_n(torques_nm), geometry.contacts.normals
        outward_n = dot(forces_n, normals)
        return cls(torques_nm, forces_n, -outward_n, norm(forces_n - normals * outward_n))


def raw_features(state: State, offsets_rad: Tensor) -> Tensor:
    """The observation and the action as they are."""
    return _join([state.angles_rad, state.velocities_rad_s, state.rotation, offsets_rad], [state.position_m])


def contact_features(state: State, offsets_rad: Tensor, geometry: Geometry, push: Push) -> Tensor:
    """Forces and contact geometry. They are the same for all 24 orientations in which the cube looks the same."""
    fingers, (arms_m, local_m, normals, gaps_m) = geometry
    touches = torch.sigmoid(2 - gaps_m * (4 / _TOUCH_RANGE_M))
    applied_n = push.forces_n * touches
    loads_n = load_forces_n(fingers, state.loads_rad)
    tip_velocities_m_s = fingers.tip_motion(state.velocities_rad_s)
    cubed = state.rotation * state.rotation * state.rotation
    attitude = (cubed[:, None] * state.rotation[None]).sum(2)
    clearance_m = state.position_m[2:] - resting_height_m(state.rotation)
    distances_m = local_m.abs()
    blocks = [state.angles_rad, state.velocities_rad_s, offsets_rad, push.torques_nm, push.forces_n, loads_n]
    blocks += [tip_velocities_m_s, arms_m, normals, attitude]
    rows = [state.position_m, clearance_m.clip(max=0.006), gaps_m.clip(max=0.025), touches]
    rows += [push.pressures_n * touches, push.shears_n * touches, dot(loads_n, normals) * touches]
    rows += [applied_n.sum(1), cross(arms_m, applied_n).sum(1), (tip_velocities_m_s * touches).sum(1)]
    rows += [dot(fingers.lower_links_m(), normals) / LINK_LENGTH_M]  # Below 0 the link touches before the tip.
    rows += [distances_m.sum(0) - distances_m.amax(0) - distances_m.amin(0)]  # Grows towards a face's edge.
    return _join(blocks, rows)


def _join(blocks: list[Tensor], rows: list[Tensor]) -> Tensor:
    """From `[3, 3, batch]` blocks and `[n, batch]` rows to `[batch, features]`."""
    return torch.cat([torch.cat(blocks).reshape(9 * len(blocks), -1), *rows]).T
