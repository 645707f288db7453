"""How far a model's open-loop predictions drift from what happened."""

from dataclasses import dataclass

import numpy as np
import torch

from cubeplan.control.signals import State
from cubeplan.learn.dataset import Dataset
from cubeplan.learn.examples import as_tensors
from cubeplan.model.dynamics import Dynamics, advance
from cubeplan.robot.kinematics import Fingers
from cubeplan.spatial import angle_between, norm
from cubeplan.task.cube import LEVER_M

_MOST_ROLLOUTS = 20_000


@dataclass(frozen=True)
class PredictionError:
    """Means over rollouts. `cube_mm` joins the first two: a degree moves a point of the cube by 0.7 mm."""

    position_mm: float
    angle_deg: float
    cube_mm: float
    tips_mm: float


@torch.no_grad()
def prediction_error(dynamics: Dynamics, dataset: Dataset, steps: int = 5) -> PredictionError:
    """The error after replaying `steps` recorded actions from every recorded state, or an even sample of them."""
    starts = dataset.starts(steps)
    starts = starts[:: len(starts) // _MOST_ROLLOUTS + 1]
    state = as_tensors(dataset.state(starts))
    for step in range(steps):
        offsets_rad = torch.asarray(dataset.offsets_rad.take(starts + step, -1))
        state = advance(state, offsets_rad, dynamics(state, offsets_rad).mean)
    predicted, actual = State(*(part.numpy() for part in state)), dataset.state(starts + steps)
    position_m = float(norm(predicted.position_m - actual.position_m).mean())
    angle_rad = float(angle_between(predicted.rotation, actual.rotation).mean())
    tips_m = float(norm(Fingers(predicted.angles_rad).tips_m - Fingers(actual.angles_rad).tips_m).mean())
    errors = position_m * 1000, np.degrees(angle_rad), (position_m + angle_rad * LEVER_M) * 1000, tips_m * 1000
    return PredictionError(*(round(float(error), 3) for error in errors))
