"""The controller, for a robot, a simulator or any other loop, and what it does when something goes wrong."""

import logging
import math
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cubeplan.compiler.kernel import COMPILED_FUNCTIONS
from cubeplan.control.decider import Decider, Decision
from cubeplan.control.planner import Dynamics, Planner, learned_dynamics
from cubeplan.control.rollouts import Rollouts
from cubeplan.control.runtime.records import topic_of
from cubeplan.control.runtime.scheduler import PatientScheduler, PlanningError, RealTimeScheduler, Scheduler
from cubeplan.control.weights import find_weights, require_agreement
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.model.cost_terms import load_cost_term
from cubeplan.model.store import load_model, read_manifest
from cubeplan.robot.actuator import POSITION_ACTUATOR, Actuator
from cubeplan.robot.kinematics import by_finger, by_joint
from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import Command, Observation
from cubeplan.settings import Settings, load_settings
from cubeplan.task.goal import Goal

_REPEAT_WARNING_STEPS = 5000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tick:
    """What happened in one control step."""

    observation: Observation
    decision: Decision | None  # None if the controller had to hold still.
    warning: str


class Controller:
    """Call `reset` with a goal, and then `step` with an observation every `period_steps` steps, or more often."""

    def __init__(
        self,
        settings: Settings | None = None,
        weights: AnyPath | None = None,
        *,
        base: AnyPath = "",
        seed: int = 0,
        real_time: bool = False,
        simulator: Dynamics | None = None,
    ) -> None:
        """Paths in the settings are relative to `base`. Only a simulation has a `simulator` to plan on.

        With `real_time`, plans are made on a thread between steps. Otherwise `step` waits for them, and is repeatable.
        """
        settings = settings or load_settings()
        self.weights = find_weights(settings, base=base) if weights is None else Path(weights)
        require_agreement(settings, self.weights)
        self.manifest = read_manifest(self.weights)
        self.settings = settings.model_copy(update={"model": self.manifest.model})
        if settings.planner.terminal_weight and self.manifest.policy is None:
            raise CubeplanError(f"planner.terminal_weight needs a policy, and {self.weights} has none; see `distill`")
        self.period_steps = self.manifest.model.step_ms
        self.period_s = self.period_steps * STEP_S
        self.actuator = Actuator.of(self.manifest.model, settings.safety.speed_rad_s)
        self.description = {"settings": self.settings.model_dump(mode="json"), "weights_sha256": self.manifest.sha256}

        terms = [load_cost_term(reference, base) for reference in settings.cost.terms]
        self.rollouts = Rollouts(
            load_model(self.weights), terms, settings.planner.precision, bool(settings.planner.terminal_weight)
        )
        self._dynamics, self._seed, self._real_time = self._choose_dynamics(simulator), seed, real_time
        # Whatever is stale or missing shows now, and not while the robot moves.
        loaded = self.rollouts.load() + [function.loaded for function in COMPILED_FUNCTIONS]
        self.kernels = {part.kernel for part in loaded}
        self._decider: Decider | None = None
        self.tick: Tick | None = None

    def reset(self, goal: Goal, *, repeatable: bool = False) -> None:
        """Begin an episode. If `repeatable`, a real-time controller waits for a late plan, as a simulator can."""
        goal = goal.for_object(self.settings.object.box())
        planner_rng, explorer_rng = map(np.random.default_rng, np.random.SeedSequence(self._seed).spawn(2))
        self.planner = Planner(self.settings.planner, self.period_s, planner_rng, self._dynamics)
        self.scheduler = self._new_scheduler(repeatable)
        feed_forward = self.manifest.feed_forward.for_object(goal.box)
        self._decider = Decider(self.settings, self.rollouts, feed_forward, goal, explorer_rng)
        self._command = self.actuator.standstill()
        self._warned_steps, self._last_call_step, self.tick = dict[str, int](), 0, None

    def set_goal(self, goal: Goal) -> None:
        """Change the goal without letting go. It counts from the step after the next, once its route is ready."""
        self._begun().goal = goal.for_object(self.settings.object.box())

    def step(self, observation: Observation) -> Command:
        """The command to apply until the next call. Until a period is over, that is the last one again."""
        decider, since_call = self._begun(), observation.step - self._last_call_step
        if since_call < 0:
            raise CubeplanError(f"step {observation.step} follows step {self._last_call_step}; call `reset` first")
        self._last_call_step = observation.step
        if self.tick is None or observation.step + since_call / 2 >= self.tick.observation.step + self.period_steps:
            self.tick = self._control(decider, observation)
            self._log(self.tick)
        return self._command

    def calibration(self) -> dict[str, dict[str, Any]]:
        """What it has measured of this robot so far: each figure's `value` and `std`. Joints go finger by finger."""
        (decider := self._begun()).let_estimator_finish()
        estimator = decider.estimator
        return {
            name: {
                key: (by_finger(part) if part.ndim == 2 else part).round(5).tolist()
                for key, part in zip(("value", "std"), figure, strict=True)
            }
            for name, figure in (estimator.figures() if estimator else {}).items()
        }

    def _control(self, decider: Decider, observation: Observation) -> Tick:
        """Where it fails, the last command stays in force, which keeps any grip. A held torque does so for one step."""
        solution, warning = None, ""
        if self.tick is None or self.tick.decision is None:
            self._command = self.actuator.standstill(self._command)
        try:
            solution = self.scheduler.take()
        except PlanningError as error:
            warning = f"{error}; following the prior"
        if not math.isfinite(observation.time_s + observation.angles_rad.sum() + observation.velocities_rad_s.sum()):
            return Tick(observation, None, "the joint readings are not finite; holding still")
        try:
            decision = decider.act(observation, solution)
            offsets_rad = decision.predicted.offsets_rad if decision else decider.withdrawal_rad(observation)
            self._command = self.actuator.command(by_joint(observation.angles_rad), offsets_rad)
            decider.prepare(observation.step + self.period_steps, self.scheduler)
        except Exception as error:
            decider.start_afresh()
            return Tick(observation, None, f"control failed ({error!r}); holding still")
        if decision is not None and decision.problem is not None:
            self.scheduler.start(decision.problem)
        if decider.blind:
            remedy = "holding it by touch" if decision else "waiting clear of it"
            warning = warning or f"the camera does not see the cube; {remedy}"
        return Tick(observation, decision, warning)

    def _log(self, tick: Tick) -> None:
        topic, step = topic_of(tick.warning), tick.observation.step
        if topic and step >= self._warned_steps.get(topic, 0):
            self._warned_steps[topic] = step + _REPEAT_WARNING_STEPS
            logger.warning("step %d: %s", step, tick.warning)

    def _new_scheduler(self, repeatable: bool) -> Scheduler:
        if not self._real_time:
            return Scheduler(self.planner)
        return PatientScheduler(self.planner) if repeatable else RealTimeScheduler(self.planner, self.period_s)

    def _begun(self) -> Decider:
        if self._decider is None:
            raise CubeplanError("the controller has no goal yet; call `reset` first")
        return self._decider

    def _choose_dynamics(self, simulator: Dynamics | None) -> Dynamics:
        planner = self.settings.planner
        if planner.dynamics == "simulator":
            if simulator is None:
                raise CubeplanError("planner.dynamics=simulator is far too slow for a robot; it is for `simulate`")
            if Actuator.of(self.manifest.model) != POSITION_ACTUATOR:
                raise CubeplanError("planner.dynamics=simulator needs the default model.actuator and model.latency_ms")
            return simulator
        if planner.device == "cpu":
            return learned_dynamics
        if not find_spec("torch"):
            raise CubeplanError(f"planning on {planner.device} needs PyTorch, which is not installed")
        from cubeplan.control.gpu import TorchDynamics

        return TorchDynamics(self.rollouts.model, planner.device)
