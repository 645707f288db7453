"""Fingers apart from the cube. All fingers share their weights, and meet the cube only through a gate of contact.

Everything is seen from each finger's own side of the arena, so the three views are alike. A finger moves as it would
alone. If it is within reach of the cube, it also sends a message. From the messages and the cube's own state, each view
predicts the cube's motion and the reaction on its finger. The cube's three predictions are averaged.
"""

import numpy as np

from cubeplan.model.ensemble import Ensemble
from cubeplan.model.features import (
    Move,
    belief_rows,
    box_vectors,
    clearance_m,
    edge_distances_m,
    placing_rows,
    pressing_rows,
)
from cubeplan.model.layers import Perceptron
from cubeplan.model.signals import CUBE_MOVE, JOINT_MOTION, PAST_CHANGE, PAST_OFFSETS
from cubeplan.robot.actuator import Actuator
from cubeplan.robot.commands import KP_NM_RAD
from cubeplan.robot.contact import find_contacts
from cubeplan.robot.kinematics import FINGER_YAWS_RAD
from cubeplan.robot.limits import STEP_S
from cubeplan.settings import ModelSettings
from cubeplan.spatial import Array, Tensor, constant, cross, namespace, rotate, rotation_from_rotvec

# By version, how many features come first for the finger and last for the cube. The contact's lie between, gate first.
_FEATURE_COUNTS = {1: (27, 22), 2: (29, 34)}
_MESSAGE_SIZE = 32
_OPEN_GAP_M, _SHUT_GAP_M = 0.012, 0.028
_LINK_FRACTION = 0.3  # The lower link can touch the cube about this far up.
_MEAN_PROGRESS = 0.6  # On average over a step, a joint has made this part of the step's motion.

_YAWS = rotation_from_rotvec(np.outer([0, 0, 1], FINGER_YAWS_RAD))  # [world's axis, view's axis, view]
_INTO_OWN_VIEW = np.einsum("wvf,fg->vfwg", _YAWS, np.eye(3)).reshape(9, 9)
_INTO_EVERY_VIEW = _YAWS.reshape(3, 9).T
# From each view's six numbers for its finger and six for the cube, to a change.
_OUT_OF_VIEWS = np.hstack(
    [
        np.einsum("fg,ij->fijg", np.eye(3), np.eye(12, 6)).reshape(36, 18),
        np.einsum("wvf,kl->fkvlw", _YAWS / 3, np.eye(4, 2, -2)).reshape(36, 6),
    ]
)


class Network(Ensemble):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings, usual_layers=2, usual_width=32)
        members, width, narrow = settings.members, self.width, (self.width + 1) // 2
        self._finger_count, self._cube_count = _FEATURE_COUNTS[settings.features]
        self.finger = Perceptron(members, self._finger_count, narrow, narrow, 6)
        self.contact = Perceptron(members, self.feature_count, width, _MESSAGE_SIZE)
        self.cube = Perceptron(members, 3 * _MESSAGE_SIZE + self._cube_count, *[width] * self.depth, 12)

    def features(self, move: Move) -> Tensor:
        """`[batch, 3 views, features]`. The last steps tell how fast things move, and how heavy the cube is."""
        state, (fingers, contacts), push = move.state, move.geometry, move.push
        last, lately, xp = state.history[0], state.history.mean(0), namespace(state.history)
        (last_motion_rad, last_twist), (motion_rad, twist) = _joints_and_cube(last), _joints_and_cube(lately)
        spare_nm = self._spare_torques_nm(lately[PAST_OFFSETS].reshape(3, 3, -1), motion_rad)
        own = [state.angles_rad, state.velocities_rad_s, state.loads_rad, move.offsets_rad, push.torques_nm]
        own += [spare_nm, motion_rad, last_motion_rad, last[PAST_OFFSETS].reshape(3, 3, -1)]

        contact = xp.stack([_gate(move), *pressing_rows(move), *placing_rows(move)])
        extra_n = push.forces_n - fingers.tip_forces_n(spare_nm)
        vectors = [push.forces_n, extra_n, move.loads_n, move.tip_velocities_m_s, contacts.arms_m, contacts.normals]
        vectors += [cross(contacts.arms_m, push.forces_n), cross(contacts.arms_m, extra_n)]

        up = state.rotation[2]  # These give the cube's tilt and its lowest point, whichever face is which.
        cube = [state.position_m, rotate(state.rotation, up * up * up), rotate(state.rotation, xp.tanh(up * 8))]
        for_all = [clearance_m(state)]
        if self.settings.features >= 2:
            own.append(xp.stack([state.beliefs[:2]] * 3, 1))
            contact, vectors = xp.concatenate([contact, edge_distances_m(move)]), [*vectors, *box_vectors(move)]
            cube.append(rotate(state.rotation, xp.tanh(up * 8) * state.half_size_m))
            for_all.append(belief_rows(state))
        rows = [*own, contact, _in_views(_INTO_OWN_VIEW, vectors)]
        rows += [_in_views(_INTO_EVERY_VIEW, [*cube, last_twist, twist]), xp.stack([xp.concatenate(for_all)] * 3, 1)]
        return xp.concatenate(rows).swapaxes(0, 2)

    def standard_predictions(self, features: Tensor) -> Tensor:
        standard, gates, xp = self.inputs(features), features[..., self._finger_count, None], namespace(features)
        messages = self.contact(standard) * gates
        cube = xp.broadcast_to(standard[..., -self._cube_count :], (*messages.shape[:-1], self._cube_count))
        replies = self.cube(xp.concatenate([messages, xp.roll(messages, -1, 2), xp.roll(messages, 1, 2), cube], -1))
        fingers = self.finger(standard[..., : self._finger_count]) + replies[..., :6] * gates
        views = xp.concatenate([fingers, replies[..., 6:]], -1).reshape(len(replies), -1, 36)
        return views @ constant(_OUT_OF_VIEWS, views, 2)

    def _spare_torques_nm(self, offsets_rad: Tensor, motion_rad: Tensor) -> Tensor:
        """What was left of a step's mean torques after the damping, and so went into the cube."""
        actuator, step_s = Actuator.of(self.settings), self.settings.step_ms * STEP_S
        per_motion = _MEAN_PROGRESS * KP_NM_RAD * actuator.pd_loop + actuator.damping_nms / step_s
        return offsets_rad * constant(KP_NM_RAD, offsets_rad) - motion_rad * constant(per_motion, motion_rad)


def _joints_and_cube(past_step: Tensor) -> tuple[Tensor, Tensor]:
    change = past_step[PAST_CHANGE]
    return change[JOINT_MOTION].reshape(3, 3, -1), change[CUBE_MOVE.start :]


def _gate(move: Move) -> Tensor:
    """1 for a finger that touches the cube or may within this step, and exactly 0 for one that cannot."""
    (fingers, contacts), state, xp = move.geometry, move.state, namespace(move.offsets_rad)
    aim_m = fingers.tips_m + fingers.tip_motion(move.offsets_rad)
    link_m = fingers.tips_m + fingers.lower_links_m() * _LINK_FRACTION
    gaps_m = find_contacts(
        xp.concatenate([aim_m, link_m], 1), state.position_m, state.rotation, state.half_size_m
    ).gaps_m
    nearest_m = xp.minimum(xp.minimum(gaps_m[:3], gaps_m[3:]), contacts.gaps_m)
    return ((_SHUT_GAP_M - nearest_m) * (1 / (_SHUT_GAP_M - _OPEN_GAP_M))).clip(0, 1)


def _in_views(turn: Array, vectors: list[Tensor]) -> Tensor:
    """From vectors in the world frame to `[3 * vectors, 3 views, batch]`."""
    joined = namespace(vectors[0]).concatenate(vectors)
    stacked = joined.reshape(len(joined) // 3, turn.shape[1], -1)
    return (constant(turn, stacked, 2) @ stacked).reshape(len(joined), 3, -1)
