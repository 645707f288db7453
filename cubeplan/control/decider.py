"""The quick half of a control step, between an observation and its command.

It applies the prior and any policy to the newest state, and adds the residual that was planned for this step. It also
poses the next problem, which the planner solves while the robot moves.
"""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from cubeplan.control.estimation.estimator import Estimator, Sensed
from cubeplan.control.planner import Problem, Solution
from cubeplan.control.rollouts import Rollouts
from cubeplan.control.runtime.scheduler import Scheduler, done_now
from cubeplan.control.strategy.exploration import Explorer
from cubeplan.control.strategy.guidance import RESTING_TORQUE_NM
from cubeplan.control.strategy.route import Router
from cubeplan.control.strategy.stages import Stages
from cubeplan.model.rollout import Context
from cubeplan.model.signals import NO_GUIDE, RESIDUAL_SIZE, RESTING, Guide, State, StepResult
from cubeplan.robot.actuator import Actuator
from cubeplan.robot.commands import MAX_OFFSET_RAD
from cubeplan.robot.kinematics import TIP_RADIUS_M, by_joint
from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import Observation
from cubeplan.robot.safety import limit_action
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import Settings
from cubeplan.spatial import Array, limit_length
from cubeplan.task.goal import Goal

_BLIND_S = 1.0  # Without a usable frame.
_BREAKAWAY_S = 0.02  # The push that overcomes friction must be weaker if it lasts longer, or it overshoots.
_LEAST_CLEARANCE_M = 0.002  # The tips can get at a flat box only by skimming the table.
_CALMER_IN_HOLD = 6  # A hold that is off for want of strength only slips if the search keeps tugging at it.
_WITHDRAWAL_RAD = 0.05  # About 1 rad/s.


@dataclass(frozen=True)
class Decision:
    stage: str
    goal: Goal
    state: State
    sensed: Sensed
    predicted: StepResult  # Holds the action.
    solution: Solution | None  # The plan that the action came from.
    problem: Problem | None  # The next one to solve.
    drops: int = 0  # So far.
    stalls: int = 0  # Grasps that were given up for want of progress.


class Decider:
    def __init__(
        self, settings: Settings, rollouts: Rollouts, feed_forward: FeedForward, goal: Goal, rng: np.random.Generator
    ) -> None:
        self.goal, self._settings, self._rollouts, self._feed_forward = goal, settings, rollouts, feed_forward
        self._period_s = settings.model.step_ms * STEP_S
        friction_gain = settings.prior.friction_gain * min(1.0, _BREAKAWAY_S / self._period_s)
        self._gains = settings.prior.model_copy(update={"friction_gain": friction_gain}).vector()
        self._weights = settings.cost.vector()
        clearance_m = min(
            settings.safety.clearance_m, max(_LEAST_CLEARANCE_M, (goal.box.lowest_height_m - TIP_RADIUS_M) / 2)
        )
        limits = settings.safety.model_copy(update={"clearance_m": clearance_m})
        self._limits = limits.vector()
        self._resting_limits = limits.model_copy(
            update={"torque_nm": min(limits.torque_nm, RESTING_TORQUE_NM)}
        ).vector()
        self._motion_shares = Actuator.of(settings.model).motion_shares[:, None]
        self._explorer = Explorer(settings.exploration, goal.box, rng)
        self._routed_for = self._waypoint_at(0)
        self._next_route: Future[Router] | None = None
        self._router = self._route(*self._routed_for)
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget the past, and start again from what the next observation shows."""
        self.estimator: Estimator | None = None
        self._digesting = done_now(lambda: None)
        self.blind = self._gripping = False  # Blind, once the camera has stopped giving poses.
        self._stages = Stages(self._settings.stages, self._period_s, self._router)

    def prepare(self, step: int, scheduler: Scheduler) -> None:
        """Start what takes too long for a control step: the estimator's learning, and the route for this `step`."""
        if self.estimator:
            self._digesting = scheduler.submit(self.estimator.digest)
        goal, number = waypoint = self._waypoint_at(step)
        abandoned = self._next_route is not None and self._next_route.cancelled()
        if goal is not self._routed_for[0] or number != self._routed_for[1] or abandoned:
            self._routed_for, self._next_route = waypoint, scheduler.submit(partial(self._route, *waypoint))

    def let_estimator_finish(self) -> None:
        """Learning that is queued behind a late plan is done here. A fault in it is left for `act` to raise."""
        if self.estimator and self._digesting.cancel():
            self._digesting = done_now(self.estimator.digest)
        self._digesting.exception()

    def withdrawal_rad(self, observation: Observation) -> Array:
        """An action that leads gently back to the starting posture, which leaves the object in the cameras' view."""
        angles_rad, belief = by_joint(observation.angles_rad), self.estimator and self.estimator.filter
        wanted_rad = self._towards_rest_rad(angles_rad, _WITHDRAWAL_RAD)
        angles_rad = angles_rad + (belief.joint_offsets_rad if belief else 0.0)
        return limit_action(angles_rad, by_joint(observation.velocities_rad_s), wanted_rad, self._limits)

    def act(self, observation: Observation, solution: Solution | None) -> Decision | None:
        """`solution` answers the last decision's problem, if it was solved in time.

        Gives None while it can neither see nor feel the object.
        """
        settings, goal = self._settings, self._routed_for[0]
        self.let_estimator_finish()
        self._digesting.result()
        self.estimator = self.estimator or Estimator(settings, self._feed_forward, goal.box, observation.time_s)
        estimate = self.estimator.update(observation)
        self.blind = observation.time_s - self.estimator.seen_s > _BLIND_S
        if estimate is None or (self.blind and not self._gripping):
            return None
        state, sensed = estimate
        stage, guide = self._guide(state, sensed, goal, observation.step)
        if guide is None:
            self._gripping = False
            if stage == "random":
                wanted_rad = self._explorer.random_offsets_rad(state)
            else:
                wanted_rad = self._towards_rest_rad(state.angles_rad, MAX_OFFSET_RAD)
            offsets_rad = limit_action(state.angles_rad, state.velocities_rad_s, wanted_rad, self._limits)
            predicted = self._rollouts.predict(state, offsets_rad)
            self.estimator.expect(state, predicted)
            return Decision(stage, goal, state, sensed, predicted, None, None)

        if bool(guide.grip) != self._gripping:  # The model errs in other ways with the cube than without.
            self._gripping = bool(guide.grip)
            self.estimator.correction = np.zeros_like(self.estimator.correction)
        if solution is not None and solution.leg != self._stages.legs_begun:
            solution = None
        residual = np.zeros(RESIDUAL_SIZE) if solution is None else solution.plan.actions[0]
        if settings.exploration.mode == "guided":
            residual = (residual + self._explorer.residual_noise()).clip(-1, 1)

        spread = self._spread()
        limits = self._resting_limits if self._stages.resting else self._limits
        context = Context(guide, self.estimator.correction, spread, self._gains, self._weights, limits)
        predicted = self._rollouts.step(context, state, residual)
        self.estimator.expect(state, predicted)
        previous, leg = solution.plan if solution else None, self._stages.legs_begun
        problem = Problem(self._rollouts, context, state, predicted.offsets_rad, predicted.state, previous, spread, leg)
        posed, stages = problem if settings.planner.enabled else None, self._stages
        return Decision(stage, goal, state, sensed, predicted, solution, posed, stages.drops, stages.stalls)

    def _spread(self) -> float:
        """Near the goal, the search and the policy do less in proportion, which keeps the hold quiet."""
        planner, distance_m = self._settings.planner, self._stages.distance_m if self._gripping else np.inf
        calm_distance_m = planner.calm_distance_m * (_CALMER_IN_HOLD if self._stages.stage == "hold" else 1)
        return min(1.0, max(planner.calmest, distance_m / max(calm_distance_m, 1e-9)))

    def _waypoint_at(self, step: int) -> tuple[Goal, int]:
        goal = self.goal if self._settings.exploration.mode == "none" else self._explorer.goal_at(step)
        return goal, int(goal.start_steps[goal.start_steps.searchsorted(step, side="right") - 1])

    def _route(self, goal: Goal, step: int) -> Router:
        return Router(self._settings.stages, self._feed_forward, goal, step)

    def _guide(self, state: State, sensed: Sensed, goal: Goal, step: int) -> tuple[str, Guide | None]:
        if self._settings.exploration.mode == "random":
            return "random", None
        if self._settings.model.design == "paper":
            target = goal.pose_at(step)
            aim = {"target_position_m": target.position_m, "target_rotation": target.rotation}
            return "unguided", NO_GUIDE._replace(**aim, turn_weight=float(goal.orientation_counts))
        if (route := self._next_route) and route.done() and not route.cancelled():
            self._next_route, self._router = None, route.result()
            self._stages.set_route(self._router)
        guide = self._stages.update(state, sensed)
        return self._stages.stage, guide

    def _towards_rest_rad(self, angles_rad: Array, longest_rad: float) -> Array:
        return limit_length((RESTING.angles_rad - angles_rad) * self._motion_shares, longest_rad)
