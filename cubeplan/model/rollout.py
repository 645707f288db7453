"""One step of a rollout: policy, prior, safety, ensemble, next state and cost."""

from collections.abc import Sequence
from typing import NamedTuple

from cubeplan.model.cost import goal_cost, grasp_cost, paper_cost, uncertainty_m
from cubeplan.model.cost_terms import CostTerm, PlannedStep
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.features import Geometry, Move
from cubeplan.model.layers import Module
from cubeplan.model.policy import Policy, policy_features
from cubeplan.model.prior import guided_offsets_rad, joint_residuals_rad
from cubeplan.model.signals import Guide, State, StepResult, advance
from cubeplan.robot.actuator import Actuator
from cubeplan.robot.commands import MAX_OFFSET_RAD
from cubeplan.robot.safety import safe_offsets_rad
from cubeplan.settings import CostWeights, PriorSettings, SafetySettings
from cubeplan.spatial import Tensor, dot, namespace


class Model(Module):
    """All that is learned."""

    def __init__(self, ensemble: Ensemble, policy: Policy | None = None) -> None:
        self.ensemble, self.policy = ensemble, policy


class Context(NamedTuple):
    """What is the same for all samples and steps of a plan. Settings are vectors, so changing one compiles nothing."""

    guide: Guide
    correction: Tensor  # [CHANGE_SIZE]: added to each predicted change, by online adaptation.
    policy_share: Tensor  # []: of `prior.policy_gain`.
    gains: Tensor  # `PriorSettings.vector()`
    weights: Tensor  # `CostWeights.vector()`
    limits: Tensor  # `SafetySettings.vector()`


def rollout_step(
    model: Model, context: Context, state: State, residuals: Tensor, terms: Sequence[CostTerm] = (), valued: bool = True
) -> StepResult:
    """Every array ends in a batch axis, which has length 1 in the context. Unless `valued`, the value is 0."""
    guide, gains, weights = context.guide, PriorSettings.of(context.gains), CostWeights.of(context.weights)
    actuator = Actuator.of(model.ensemble.settings)
    guided, geometry, value = model.ensemble.settings.design == "guided", Geometry.of(state), residuals[0] * 0
    if guided:
        if model.policy is not None:
            features = policy_features(state, geometry, guide, model.policy.settings.features)
            advice, value = model.policy.advice(features), model.policy.value(features) if valued else value
            residuals = (residuals + advice.T * (gains.policy_gain * context.policy_share)).clip(-1, 1)
        offsets_rad = guided_offsets_rad(state, geometry, guide, residuals, gains, model.ensemble.settings)
        # Scaling a finger's whole action keeps its direction, which clipping each joint would not.
        largest_rad = namespace(offsets_rad).amax(abs(offsets_rad), 0)
        offsets_rad = offsets_rad * (MAX_OFFSET_RAD / largest_rad.clip(min=MAX_OFFSET_RAD))
    else:
        offsets_rad = joint_residuals_rad(residuals, gains)
    limits = SafetySettings.of(context.limits)
    offsets_rad = safe_offsets_rad(
        geometry.fingers, state.velocities_rad_s, offsets_rad, limits, actuator, guide.grip, guided
    )

    move = Move(state, offsets_rad, geometry)
    mean, variance = model.ensemble(move)
    change, spread_m = mean + context.correction, uncertainty_m(variance)
    after = advance(state, offsets_rad, change)

    if guided:
        cost = goal_cost(after, guide, weights) + grasp_cost(Geometry.of(after), move.push, guide, weights)
        cost = cost + spread_m * weights.alpha + dot(residuals, residuals) * weights.effort_m
    else:
        cost = paper_cost(after, variance, guide, weights)
    for term in terms:
        cost = cost + term(PlannedStep.of(move, after, guide))
    return StepResult(after, offsets_rad, change, spread_m, cost, residuals, value)
