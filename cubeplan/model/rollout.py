"""One step of a rollout: policy, prior, ensemble, next state and cost. This is what gets exported."""

from torch import Tensor, nn

from cubeplan.control.signals import Guide, State, StepResult, advance
from cubeplan.model.cost import goal_cost, grasp_cost, paper_cost, uncertainty_m
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.features import Geometry, Move
from cubeplan.model.policy import Policy, policy_features
from cubeplan.model.prior import guided_offsets_rad, joint_residuals_rad
from cubeplan.robot.commands import MAX_OFFSET_RAD
from cubeplan.settings import CostSettings, PriorSettings
from cubeplan.spatial import dot


class Model(nn.Module):
    """All that is learned."""

    def __init__(self, ensemble: Ensemble, policy: Policy | None = None) -> None:
        super().__init__()
        self.ensemble, self.policy = ensemble, policy

    def step(
        self,
        state: State,
        residuals: Tensor,
        correction: Tensor,
        guide: Guide,
        gains: PriorSettings,
        weights: CostSettings,
    ) -> StepResult:
        """`correction` is added to the predicted change; online adaptation supplies it."""
        guided, geometry, extras = self.ensemble.settings.design == "guided", None, {}
        if guided:
            geometry = Geometry.of(state)
            if self.policy is not None:
                advice, value = self.policy(policy_features(state, geometry, guide))
                residuals = (residuals + advice.T * gains.policy_gain).clip(-1, 1)
                extras = {"total_residuals": residuals, "value": value}
            offsets_rad = guided_offsets_rad(state, geometry, guide, residuals, gains)
            # Scaling a finger's whole action keeps its direction, which clipping each joint would not.
            offsets_rad = offsets_rad * (MAX_OFFSET_RAD / offsets_rad.abs().amax(0).clip(min=MAX_OFFSET_RAD))
        else:
            offsets_rad = joint_residuals_rad(residuals, gains).clip(-MAX_OFFSET_RAD, MAX_OFFSET_RAD)

        move = Move(state, offsets_rad, geometry)
        mean, variance = self.ensemble(move)
        change, spread_m = mean + correction, uncertainty_m(variance)
        after = advance(state, offsets_rad, change)

        if guided:
            cost = goal_cost(after, guide, weights) + grasp_cost(Geometry.of(after), move.push, guide, weights)
            cost = cost + spread_m * weights.alpha + dot(residuals, residuals) * weights.effort_m
        else:
            cost = paper_cost(after, variance, guide, weights)
        return StepResult(after, offsets_rad, change, spread_m, cost, **extras)
