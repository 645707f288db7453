"""Training examples: transitions turned by the robot's symmetry and blurred like a real estimate."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cubeplan.control.signals import CUBE_MOVE, State
from cubeplan.learn.dataset import Dataset
from cubeplan.model.dynamics import Dynamics
from cubeplan.robot.kinematics import FINGER_YAWS_RAD
from cubeplan.spatial import Array, rotation_from_rotvec, turn_frame

_POSITION_BLUR_M, _ANGLE_BLUR_RAD = 0.002, 0.05  # The largest standard deviations.


@dataclass(frozen=True)
class Source:
    """A dataset and the fraction of the examples to draw from it. A teacher's predictions replace what happened."""

    dataset: Dataset
    fraction: float = 1.0
    teacher: Dynamics | None = None


@torch.no_grad()
def draw_examples(dynamics: Dynamics, source: Source, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Features and changes, each `[about count * fraction, size]`."""
    dataset, features, changes = source.dataset, [], []
    for thirds, steps in enumerate(rng.choice(dataset.starts(), (3, round(count * source.fraction / 3)))):
        steps = np.sort(steps)
        state, offsets_rad, change = dataset.state(steps), dataset.offsets_rad.take(steps, -1), dataset.change(steps)
        state, offsets_rad, change = turn_about_arena(_blur(state, rng), offsets_rad, change, thirds)
        features.append(dynamics.features(as_tensors(state), torch.asarray(offsets_rad)))
        changes.append(source.teacher.predict(features[-1]).mean.T if source.teacher else torch.asarray(change.T))
    return torch.cat(features), torch.cat(changes)


def as_tensors(state: State) -> State:
    return State(*(torch.asarray(part, dtype=torch.float32) for part in state))


def turn_about_arena(state: State, offsets_rad: Array, change: Array, thirds: int) -> tuple[State, Array, Array]:
    """The same transitions after the scene is turned so that each finger takes the place of a later one."""
    yaw = rotation_from_rotvec(np.array([0, 0, FINGER_YAWS_RAD[thirds]])).astype(np.float32)
    joints, cube = change[: CUBE_MOVE.start].reshape(6, 3, -1), change[CUBE_MOVE.start :].reshape(2, 3, -1)
    change = np.concatenate([np.roll(joints, thirds, 1), yaw @ cube]).reshape(change.shape)
    *joint_parts, position_m, rotation = state
    turned = State(*np.roll(joint_parts, thirds, 2), yaw @ position_m, np.tensordot(yaw, rotation, 1))  # type: ignore[call-arg]
    return turned, np.roll(offsets_rad, thirds, 1), change


def _blur(state: State, rng: np.random.Generator) -> State:
    shift, turn = rng.standard_normal((2, *state.position_m.shape)) * rng.random(state.position_m.shape[-1]) ** 2
    rotation = turn_frame(turn * _ANGLE_BLUR_RAD, state.rotation)
    return state._replace(position_m=state.position_m + shift * _POSITION_BLUR_M, rotation=rotation)
