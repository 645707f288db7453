"""A learned policy. It adds to the prior what the planner would, and estimates the cost to come."""

import numpy as np

from cubeplan.model.features import Geometry, Move, belief_rows, clearance_m, join
from cubeplan.model.layers import Module, Perceptron, Standardiser
from cubeplan.model.signals import NO_GUIDE, RESIDUAL_SIZE, Guide, State, stack
from cubeplan.settings import PolicySettings
from cubeplan.spatial import Tensor, limit_length, namespace, rotate, rotvec_between

# Errors beyond these all call for the same, fastest, motion.
_FAR_M, _FAR_RAD = 0.04, 0.8
_VALUE_WIDTH = 64


class Policy(Module):
    def __init__(self, settings: PolicySettings) -> None:
        self.settings = settings
        move = Move.placeholder()
        self.feature_count = count = policy_features(
            move.state, move.geometry, stack([NO_GUIDE]), settings.features
        ).shape[1]
        self.inputs, self.values = Standardiser(count), Standardiser(1)
        self.actor = Perceptron(1, count, *[settings.width] * settings.layers, RESIDUAL_SIZE)
        self.valuer = Perceptron(1, count, _VALUE_WIDTH, _VALUE_WIDTH, 1)

    def randomise(self, rng: np.random.Generator) -> None:
        super().randomise(rng)
        self.actor.layers[-1].weight *= 0  # It starts as the prior.

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From `[batch, features]` to residuals `[batch, RESIDUAL_SIZE]` and values `[batch]`."""
        return self.advice(features), self.value(features)

    def advice(self, features: Tensor) -> Tensor:
        return namespace(features).tanh(self.actor(self.inputs(features)[None])[0])

    def value(self, features: Tensor) -> Tensor:
        return self.values.undo(self.valuer(self.inputs(features)[None]))[0, :, 0]


def policy_features(state: State, geometry: Geometry, guide: Guide, version: int) -> Tensor:
    contacts, xp = geometry.contacts, namespace(state.rotation)
    error_m = guide.target_position_m - state.position_m
    error_rad = rotvec_between(state.rotation, guide.target_rotation)
    to_anchors_m = rotate(state.rotation[:, :, None], guide.anchors_m - contacts.local_m)
    blocks = [state.angles_rad, state.velocities_rad_s, state.loads_rad, contacts.arms_m, contacts.normals]
    blocks.append(limit_length(to_anchors_m, _FAR_M))
    rows = [state.position_m, clearance_m(state), contacts.gaps_m.clip(max=_FAR_M), error_m, error_rad]
    rows += [limit_length(error_m, _FAR_M), limit_length(error_rad, _FAR_RAD)]
    if version >= 2:
        rows.append(belief_rows(state))
    stage = xp.concatenate([xp.stack([guide.grip, guide.turn_weight, guide.squeeze_n]), guide.shares])
    return join(blocks, [*rows, xp.broadcast_to(stage, (len(stage), error_m.shape[-1]))])
