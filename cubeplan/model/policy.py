"""A learned policy. It adds to the prior what the planner would, and estimates the cost to come."""

import torch
from torch import Tensor, nn

from cubeplan.control.signals import GUIDE_SHAPES, RESIDUAL_SIZE, Guide, State
from cubeplan.model.features import Geometry, Move, clearance_m, join
from cubeplan.model.layers import Perceptron, Standardiser
from cubeplan.settings import PolicySettings
from cubeplan.spatial import limit_length, rotate, rotvec_between

# Errors beyond these all call for the same, fastest, motion.
_FAR_M, _FAR_RAD = 0.04, 0.8
_VALUE_WIDTH = 64


class Policy(nn.Module):
    def __init__(self, settings: PolicySettings) -> None:
        super().__init__()
        self.settings = settings
        move = Move.placeholder()
        guide = Guide(*(torch.ones(*shape, 1) for shape in GUIDE_SHAPES))
        self.feature_count = count = policy_features(move.state, move.geometry, guide).shape[1]
        self.inputs, self.values = Standardiser(count), Standardiser(1)
        self.actor = Perceptron(1, count, *[settings.width] * settings.layers, RESIDUAL_SIZE)
        self.valuer = Perceptron(1, count, _VALUE_WIDTH, _VALUE_WIDTH, 1)
        nn.init.zeros_(self.actor[-1].get_parameter("weight"))  # It starts as the prior.

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From `[batch, features]` to residuals `[batch, RESIDUAL_SIZE]` and values `[batch]`."""
        standard = self.inputs(features)[None]
        return self.actor(standard)[0].tanh(), self.values.undo(self.valuer(standard))[0, :, 0]


def policy_features(state: State, geometry: Geometry, guide: Guide) -> Tensor:
    contacts = geometry.contacts
    error_m = guide.target_position_m - state.position_m
    error_rad = rotvec_between(state.rotation, guide.target_rotation)
    to_anchors_m = rotate(state.rotation[:, :, None], guide.anchors_m - contacts.local_m)
    blocks = [state.angles_rad, state.velocities_rad_s, state.loads_rad, contacts.arms_m, contacts.normals]
    blocks.append(limit_length(to_anchors_m, _FAR_M))
    rows = [state.position_m, clearance_m(state), contacts.gaps_m.clip(max=_FAR_M), error_m, error_rad]
    rows += [limit_length(error_m, _FAR_M), limit_length(error_rad, _FAR_RAD)]
    stage = torch.cat([torch.stack([guide.grip, guide.turn_weight, guide.squeeze_n]), guide.shares])
    return join(blocks, [*rows, stage.expand(-1, error_m.shape[-1])])
