"""Follows the route: reach, carry, let go, and start again after a drop. A stage only sets the planner's `Guide`."""

import math
from typing import Literal

import numpy as np

from cubeplan.control.estimation.estimator import Sensed
from cubeplan.control.strategy.care import careful_pace, careful_squeeze_n, relief_nm
from cubeplan.control.strategy.grasps import Load
from cubeplan.control.strategy.guidance import RESTING_TORQUE_NM, Intent, Progress, make_guide, measure_progress
from cubeplan.control.strategy.hold import hold_loss_m, is_at_brink, tolerated_loss_m
from cubeplan.control.strategy.route import Leg, Router
from cubeplan.model.signals import Guide, State
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.settings import StageSettings, per_step
from cubeplan.task.pose import LEVER_M

Stage = Literal["retract", "reach", "carry", "hold"]

_PROGRESS_M = 0.002  # A stage stalls once it has not come this much nearer
_REACH_PATIENCE_S, _CARRY_PATIENCE_S, _RETRACT_PATIENCE_S = 0.4, 0.6, 0.5  # for this long.
_HOLD_PROGRESS = 0.7  # A hold must also cut its error to this part, or creeping would pass for progress.
_TANGLED_M, _TANGLED_S, _UNTANGLED_M = 0.008, 0.12, 0.012  # Fingers that stall this near each other back away.
# A grasp's route looks this much longer once it has stalled, dropped the object, or been used.
_FAILURE_PENALTY_S, _DROP_PENALTY_S, _REPEAT_PENALTY_S = 1.5, 1.0, 0.3
_FALL_S = 0.12  # Only a frame from this long after a drop shows where the object has come to lie.
_DETOUR_S = 3.0  # An object that is held already is put down for a new goal only if the grasp is much worse there.
_DISTURBED_M = 0.02  # An object that has moved this far may want another grasp.
_CLOSING_S, _CLOSING_PACE = 0.2, 0.3  # Until two tips press, or this long at most, the carry goes at this pace.
_RELEASE_HEIGHT_M = 0.006  # From here the object may fall the rest of the way.
_HOLD_DISTANCE_M = 0.012  # Integral action begins here.
_BRINK_S = 0.3  # With a tip at an edge for this long, the object is put down before it falls.
_SLACK_M, _SLACK_PER_SPREAD = 0.0005, 1.0  # A sideways error that is not worth lifting the object for.
_NEAR_GOAL_M = 0.04  # A drop this near is put down to the goal.
_FREE_TURN_WEIGHT = 0.15  # Where orientation is not scored, it still keeps the grasp easy.


class Stages:
    def __init__(self, settings: StageSettings, step_s: float, router: Router) -> None:
        self._settings, self._step_s, self._trim_rate = settings, step_s, per_step(settings.trim_rate, step_s)
        self._penalties_s = np.zeros(router.grasp_count)
        self._leg: Leg | None = None
        self.stage: Stage = "reach"
        self._dropped = False  # And not yet seen since.
        self.legs_begun = self.drops = self.stalls = 0
        self._mishaps = 0  # Drops, and holds that came near one.
        self.distance_m = np.inf  # What is left of this stage.
        self.set_route(router)

    @property
    def gripping(self) -> bool:
        return self.stage in ("carry", "hold")

    @property
    def resting(self) -> bool:
        """Whether the object has arrived at a goal on the table, from which it cannot fall."""
        return self.stage == "hold" and self.router.ends_on_table and self.distance_m < _HOLD_DISTANCE_M

    def set_route(self, router: Router) -> None:
        self.router, self._rerouted, self._tolerance_m = router, True, self._settings.hold_tolerance_m

    def update(self, state: State, sensed: Sensed) -> Guide | None:
        """None while the fingers should back away to their starting posture."""
        self._most_nm = (MAX_TORQUE_NM - sensed.drives.friction_nm) * 9 / sensed.drives.weakness.sum()
        if self._leg is None or (self._rerouted and not self.gripping):
            self._reach(state)
        elif self._rerouted:
            self._begin("carry", self.router.leg_with(self._leg.number, state.pose, detour_s=_DETOUR_S), state)
        assert self._leg is not None
        leg, progress, self._rerouted = self._leg, self._progress(self._leg, state, sensed), False
        if self.stage == "retract":
            self._continue_retract(state, progress, sensed)
        elif self.stage == "reach":
            self._continue_reach(leg, state, progress)
        else:
            self._continue_carry(leg, state, progress, sensed)
        if self.stage == "retract":
            return None
        if self._leg is not leg:
            progress = self._progress(self._leg, state, sensed)
        return self._guide(self._leg, state, progress, sensed)

    def _progress(self, leg: Leg, state: State, sensed: Sensed) -> Progress:
        # The platform pays for where its camera sees the object.
        error_m = sensed.camera_error_m * (leg.final * np.repeat([1, self.router.orientation_counts], 3))
        return measure_progress(
            state.angles_rad,
            sensed.joint_offsets_rad,
            state.pose,
            state.half_size_m,
            leg.grasp,
            leg.target,
            error_m,
            self._start,
            self.router.free_axis * leg.final,
        )

    def _begin(self, stage: Stage, leg: Leg, state: State) -> None:
        self._closing_s, self._moved = (_CLOSING_S, False) if self.stage == "reach" else (0.0, True)
        self.stage, self._leg, self._start = stage, leg, state.pose
        self.legs_begun += 1
        self.distance_m, self._closest_m, self._stalled_s = np.inf, np.inf, 0.0
        self._trim_m, self._brink_s = np.zeros(6), 0.0

    def _reach(self, state: State, failed: Leg | None = None) -> None:
        """Grasps that could not be reached are avoided until the object has moved."""
        if failed is None:
            self._penalties_s[:] = 0.0
        else:
            self._penalties_s[failed.number] += _FAILURE_PENALTY_S
        self._begin_reach(state)

    def _begin_reach(self, state: State) -> None:
        self._begin(
            "reach", self.router.next_leg(state.pose, state.angles_rad, self._most_nm, self._penalties_s), state
        )

    def _continue_retract(self, state: State, progress: Progress, sensed: Sensed) -> None:
        self._stalled_s += self._step_s
        seen = not self._dropped or self._stalled_s - sensed.confirmed_ago_s > _FALL_S
        if (seen and progress.finger_gap_m > _UNTANGLED_M) or self._stalled_s > _RETRACT_PATIENCE_S:
            self._dropped = False
            self._begin_reach(state)

    def _continue_reach(self, leg: Leg, state: State, progress: Progress) -> None:
        self._note_distance(progress.reach_m)
        stalled = self._stalled_s > _REACH_PATIENCE_S
        crossed = progress.finger_gap_m < _TANGLED_M and progress.reach_m > _DISTURBED_M
        if crossed and (self.legs_begun == 1 or self._stalled_s > _TANGLED_S):
            self._begin("retract", leg, state)  # With the motors off, the fingers sag across each other.
        elif progress.holds and (stalled or self.distance_m < self._settings.grip_distance_m):
            self._begin("carry", self.router.leg_with(leg.number, state.pose), state)
        elif stalled or progress.disturbed_m > _DISTURBED_M:
            self.stalls += stalled
            self._reach(state, failed=leg if stalled else None)

    def _continue_carry(self, leg: Leg, state: State, progress: Progress, sensed: Sensed) -> None:
        off_m, turned_m = math.hypot(*progress.error_m[:3]), math.hypot(*progress.error_m[3:])
        self._note_distance(off_m + turned_m * self._turn_counts(leg))
        if self._closing_s > 0:
            self._closing_s = 0.0 if sensed.pressing @ leg.grasp.pinching >= 2 else self._closing_s - self._step_s
        self._moved = self._moved or progress.disturbed_m > _DISTURBED_M / 2 or self.stage == "hold"
        if not (progress.holds or self._moved):
            self._begin_reach(state)  # It gripped too soon, and has not yet moved the object.
        elif not progress.holds:
            self.drops, self._mishaps = self.drops + 1, self._mishaps + 1
            self.router.discourage(leg, _DROP_PENALTY_S)
            if leg.final and math.hypot(*progress.error_m[:2]) < _NEAR_GOAL_M:
                self.router.ease_goal()
            self._dropped, self._penalties_s[:] = True, 0.0
            self._begin("retract", leg, state)
        elif not leg.final:
            placed = progress.height_m < _RELEASE_HEIGHT_M and off_m < self._settings.release_distance_m
            arrived = placed and turned_m < self._settings.release_angle_rad * LEVER_M
            if arrived or self._stalled_s > _CARRY_PATIENCE_S:
                self.stalls += not arrived
                self.router.discourage(leg, _REPEAT_PENALTY_S if arrived else _FAILURE_PENALTY_S)
                self._reach(state)
        elif self.stage == "hold" or self.distance_m < _HOLD_DISTANCE_M or self._stalled_s > _CARRY_PATIENCE_S / 4:
            self._hold(leg, state, progress, sensed)

    def _hold(self, leg: Leg, state: State, progress: Progress, sensed: Sensed) -> None:
        self.stage, turn_counts = "hold", self.router.orientation_counts
        loss_m = hold_loss_m(progress, turn_counts)
        at_brink = is_at_brink(progress, state.half_size_m) and not self.router.ends_on_table
        self._brink_s = max(0.0, self._brink_s + (self._step_s if at_brink else -self._step_s))
        if self._brink_s > _BRINK_S:
            self._mishaps += 1
            self.router.ease_goal()
            self._put_down(leg, state, _DROP_PENALTY_S)
        elif loss_m < tolerated_loss_m(self._tolerance_m, state.half_size_m, sensed.camera_spread_m, turn_counts):
            self._stalled_s = max(0.0, self._stalled_s - 2 * self._step_s)
        elif self._stalled_s > self._settings.hold_patience_s * min(1.0, _DISTURBED_M / loss_m):
            if self._tolerance_m > self._settings.hold_tolerance_m:
                self.router.ease_goal()
            self._tolerance_m *= 3  # Some goals allow no better, and trying again is not free.
            self._put_down(leg, state, _FAILURE_PENALTY_S)

    def _put_down(self, leg: Leg, state: State, penalty_s: float) -> None:
        self.stalls += 1
        self.router.discourage(leg, penalty_s)
        self._begin("carry", self.router.leg_with(leg.number, state.pose, must_rest=True), state)

    def _note_distance(self, distance_m: float) -> None:
        self.distance_m = distance_m
        self._stalled_s += self._step_s
        if distance_m < min(self._closest_m - _PROGRESS_M, self._closest_m * _HOLD_PROGRESS ** (self.stage == "hold")):
            self._closest_m, self._stalled_s = distance_m, 0.0

    def _turn_counts(self, leg: Leg) -> bool:
        return self.router.orientation_counts or not leg.final

    def _guide(self, leg: Leg, state: State, progress: Progress, sensed: Sensed) -> Guide:
        carrying, router = self.stage == "carry", self.router
        firm_n = router.firm_pinch_n * (carrying and leg.final)
        pace = careful_pace(state.half_size_m, sensed.pressures_n @ leg.grasp.pinching / 2, firm_n, self._mishaps)
        intent = Intent(
            aim=progress.aim,
            grasp=leg.grasp,
            grip=self.gripping,
            turn_weight=1.0 if self._turn_counts(leg) else _FREE_TURN_WEIGHT,
            pace=pace * (_CLOSING_PACE if self._closing_s > 0 else 1.0),
            trim_m=self._trim_m,
            trim_rate=self._trim_rate * (self.stage == "hold"),
            slack_m=self.resting * (_SLACK_M + _SLACK_PER_SPREAD * sensed.camera_spread_m),
            relief_nm=relief_nm(sensed.drives.friction_nm, carrying, self._stalled_s * self.gripping),
        )
        most_nm = RESTING_TORQUE_NM if self.resting else MAX_TORQUE_NM  # The squeeze must fit into the safety limit.
        squeeze_n = careful_squeeze_n(router.squeeze_n, carrying, self._mishaps)
        load = Load(state.half_size_m, sensed.mass_kg, squeeze_n, most_nm)
        guide, self._trim_m = make_guide(state.angles_rad, state.pose, intent, load, sensed.drives)
        return guide
