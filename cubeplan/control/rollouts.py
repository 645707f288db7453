"""The rollout step, compiled for a model and the user's cost terms."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cubeplan.compiler.kernel import Kernel, Loaded
from cubeplan.compiler.layout import map_leaves
from cubeplan.model.cost_terms import CostTerm
from cubeplan.model.rollout import Context, Model, rollout_step
from cubeplan.model.signals import CHANGE_SIZE, JOINT_RESIDUALS, NO_GUIDE, RESIDUAL_SIZE, RESTING, State, StepResult
from cubeplan.robot.kinematics import inverse_kinematics
from cubeplan.settings import CostWeights, Precision, PriorSettings, SafetySettings
from cubeplan.spatial import Array

# With these gains the prior does nothing, and the joint residuals are the action in radians.
_NO_PRIOR = np.array([float(name == "joint_residual_rad") for name in PriorSettings.model_fields])
_NO_LIMITS = SafetySettings.model_construct(torque_nm=1e3, speed_rad_s=1e3, clearance_m=-1e3).vector()
_UNGUIDED = Context(
    NO_GUIDE, np.zeros(CHANGE_SIZE), 0.0, _NO_PRIOR, np.zeros(len(CostWeights.model_fields)), _NO_LIMITS
)
_GRASPING_TIPS_M = np.array([[0.01, 0.044, -0.044], [0.044, -0.01, -0.01], [0.03, 0.03, 0.03]])
_TOLERANCES = {"int16": 0.02, "int8": 0.2}  # Of a prediction, in standard deviations of what the model learned from.

logger = logging.getLogger(__name__)


def _whole(after: State, result: StepResult) -> StepResult:
    return result._replace(state=after)


class Rollouts:
    def __init__(
        self, model: Model, terms: Sequence[CostTerm] = (), precision: Precision = "int16", valued: bool = False
    ) -> None:
        """`precision` is that of the search. The action that is sent never has less than 16 bits.

        Only if `valued` does it compute the policy's values, which a plan seldom needs.
        """
        self.model, self.terms, self._precision, self.valued = model, terms, precision, valued
        self.kernel = Kernel("rollout", self._traced_step, _UNGUIDED, RESTING, np.zeros(RESIDUAL_SIZE))

    def load(self) -> list[Loaded]:
        """Find or build the machine code now, and not in the first control step."""
        return [self._for_search, self._for_action]

    def step(self, context: Context, state: State, residual: Array) -> StepResult:
        return _whole(*self._for_action.one(self.kernel.shared.pack(context), state, residual))

    def play(
        self, context: Context, start: State, sequences: Array, pick: Callable[[State, StepResult], Any] = _whole
    ) -> Any:
        """Residuals `[samples, steps, RESIDUAL_SIZE]`, all from one state. The arrays end in `[steps, samples]`.

        `pick` saves time by choosing what is needed of the states after each step and of the steps' results.
        """
        return self._for_search.many(self.kernel.shared.pack(context), start, sequences, pick)

    def predict(self, state: State, offsets_rad: Array) -> StepResult:
        """What the model expects of a given action."""
        residual = np.zeros(RESIDUAL_SIZE)
        residual[JOINT_RESIDUALS] = offsets_rad.ravel()
        return self.step(_UNGUIDED, state, residual)

    @cached_property
    def _for_search(self) -> Loaded:
        return self._checked(self._precision)

    @cached_property
    def _for_action(self) -> Loaded:
        return self._checked("int16") if self._precision == "int8" else self._for_search

    def _traced_step(self, *inputs: Any) -> tuple[State, StepResult]:
        context, state, residuals = map_leaves(lambda part: part[..., None], inputs)
        result = map_leaves(
            lambda part: part[..., 0], rollout_step(self.model, context, state, residuals, self.terms, self.valued)
        )
        return result.state, result._replace(state=())

    def _checked(self, precision: Precision) -> Loaded:
        """Reduced precision is used only if it agrees with float32, on this CPU and with these weights."""
        exact = self.kernel.load("float32")
        if precision == "float32":
            return exact
        loaded = self.kernel.load(precision)
        grasping = RESTING._replace(angles_rad=inverse_kinematics(_GRASPING_TIPS_M))
        residuals = np.sin(np.arange(16 * RESIDUAL_SIZE) ** 2).reshape(16, 1, -1) * 0.1
        shared = self.kernel.shared.pack(_UNGUIDED)
        reduced, full = (kernel.many(shared, grasping, residuals)[1].change[:, 0].T for kernel in (loaded, exact))
        if (abs(reduced - full) <= _TOLERANCES[precision] * self.model.ensemble.outputs.scale).all():
            return loaded
        logger.warning("%s arithmetic disagrees with float32 here, so plans are made in float32", precision)
        return exact
