"""The learned dynamics: a state and an action give a Gaussian over the state's change."""

import torch
from torch import Tensor, nn

from cubeplan.control.signals import CHANGE_SIZE, CUBE_MOVE, CUBE_TURN, JOINT_MOTION, NEXT_VELOCITIES, State
from cubeplan.model.ensemble import Ensemble, Gaussian
from cubeplan.model.features import Geometry, Push, contact_features, raw_features
from cubeplan.settings import ModelSettings
from cubeplan.spatial import turn_frame


class Dynamics(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        block = torch.ones(3, 3, 1)
        inputs = self.features(State(block, block, block, block[0], block), block).shape[1]
        self.ensemble = Ensemble(
            inputs, CHANGE_SIZE, members=settings.members, layers=settings.layers, width=settings.width
        )

    def features(self, state: State, offsets_rad: Tensor) -> Tensor:
        if self.settings.design == "paper":
            return raw_features(state, offsets_rad)
        geometry = Geometry.of(state)
        return contact_features(state, offsets_rad, geometry, Push.of(geometry, offsets_rad))

    def forward(self, state: State, offsets_rad: Tensor) -> Gaussian:
        return self.predict(self.features(state, offsets_rad))

    def predict(self, features: Tensor) -> Gaussian:
        """From `[batch, features]` to a Gaussian over `[CHANGE_SIZE, batch]`."""
        mean, variance = self.ensemble(features)
        return Gaussian(mean.T, variance.T)


def advance(state: State, offsets_rad: Tensor, change: Tensor) -> State:
    motion_rad = change[JOINT_MOTION].reshape(3, 3, -1)
    return State(
        angles_rad=state.angles_rad + motion_rad,
        velocities_rad_s=change[NEXT_VELOCITIES].reshape(3, 3, -1),
        loads_rad=offsets_rad - motion_rad,
        position_m=state.position_m + change[CUBE_MOVE],
        rotation=turn_frame(change[CUBE_TURN], state.rotation),
    )
