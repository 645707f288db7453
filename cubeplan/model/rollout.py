"""One step of a rollout: prior, features, ensemble, next state and cost. This is what gets exported."""

from torch import Tensor

from cubeplan.control.signals import Guide, State, StepResult
from cubeplan.model.cost import goal_cost, grasp_cost, paper_cost, uncertainty_m
from cubeplan.model.dynamics import Dynamics, advance
from cubeplan.model.features import Geometry, Push, contact_features
from cubeplan.model.prior import guided_offsets_rad, joint_residuals_rad
from cubeplan.robot.commands import MAX_OFFSET_RAD
from cubeplan.settings import CostSettings, PriorSettings
from cubeplan.spatial import dot


def rollout_step(
    dynamics: Dynamics,
    state: State,
    residuals: Tensor,
    correction: Tensor,
    guide: Guide,
    gains: PriorSettings,
    weights: CostSettings,
) -> StepResult:
    """`correction` is added to the predicted change; online adaptation supplies it."""
    if dynamics.settings.design == "paper":
        offsets_rad = joint_residuals_rad(residuals, gains).clip(-MAX_OFFSET_RAD, MAX_OFFSET_RAD)
        mean, variance = dynamics(state, offsets_rad)
        change = mean + correction
        after = advance(state, offsets_rad, change)
        return StepResult(
            after, offsets_rad, change, uncertainty_m(variance), paper_cost(after, variance, guide, weights)
        )

    geometry = Geometry.of(state)
    offsets_rad = guided_offsets_rad(state, geometry, guide, residuals, gains)
    # Scaling a finger's whole action keeps its direction, which clipping each joint would not.
    offsets_rad = offsets_rad * (MAX_OFFSET_RAD / offsets_rad.abs().amax(0).clip(min=MAX_OFFSET_RAD))
    push = Push.of(geometry, offsets_rad)
    mean, variance = dynamics.predict(contact_features(state, offsets_rad, geometry, push))
    change, spread_m = mean + correction, uncertainty_m(variance)
    after = advance(state, offsets_rad, change)
    cost = goal_cost(after, guide, weights) + grasp_cost(Geometry.of(after), push, guide, weights)
    cost = cost + spread_m * weights.alpha + dot(residuals, residuals) * weights.effort_m
    return StepResult(after, offsets_rad, change, spread_m, cost)
