"""How far a model's open-loop predictions drift from what happened, and whether it knows when they will."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from cubeplan.errors import CubeplanError
from cubeplan.learn.dataset import Dataset
from cubeplan.model.cost import uncertainty_m
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.features import Move
from cubeplan.model.signals import advance
from cubeplan.robot.kinematics import Fingers
from cubeplan.spatial import angle_between, norm
from cubeplan.task.pose import LEVER_M

_MOST_ROLLOUTS = 20_000


@dataclass(frozen=True)
class PredictionError:
    """Means over rollouts. `cube_mm` joins the first two: a degree moves a point of the cube by 0.7 mm."""

    position_mm: float
    angle_deg: float
    cube_mm: float
    tips_mm: float
    foresight: float  # The rank correlation of a rollout's uncertainty with its cube's error; 0 for a lone member.


def prediction_error(ensemble: Ensemble, dataset: Dataset, steps: int = 5) -> PredictionError:
    """The motion's error on replaying `steps` recorded actions from every recorded state, or an even sample of them."""
    if dataset.step_ms != ensemble.settings.step_ms:
        raise CubeplanError(f"the data have steps of {dataset.step_ms} ms, the model of {ensemble.settings.step_ms} ms")
    starts = dataset.required_starts(steps)
    starts = starts[:: len(starts) // _MOST_ROLLOUTS + 1]
    runs = dataset.runs(starts, steps)
    state, actual, doubts_m = runs.state, runs.state, np.zeros(len(starts))
    for offsets_rad, true_change in zip(runs.offsets_rad, runs.changes, strict=True):
        actual = advance(actual, offsets_rad, true_change)
        change, variance = ensemble(Move(state, offsets_rad))
        state, doubts_m = advance(state, offsets_rad, change), doubts_m + uncertainty_m(variance)
    off_mm = norm(state.position_m - actual.position_m) * 1000
    angles_rad = angle_between(state.rotation, actual.rotation)
    cube_mm = off_mm + angles_rad * LEVER_M * 1000
    tips_mm = norm(Fingers(state.angles_rad).tips_m - Fingers(actual.angles_rad).tips_m) * 1000
    foresight = spearmanr(doubts_m, cube_mm).statistic if np.ptp(doubts_m) and np.ptp(cube_mm) else 0.0
    figures = off_mm, np.degrees(angles_rad), cube_mm, tips_mm, foresight
    return PredictionError(*(round(float(np.mean(figure)), 3) for figure in figures))
