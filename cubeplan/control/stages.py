"""Follows the route: reach, carry, let go, and start again after a drop. A stage only sets the planner's `Guide`."""

from typing import Literal

import numpy as np

from cubeplan.control.grasps import all_grasps, holding_forces_n
from cubeplan.control.odometry import LEVER_M
from cubeplan.control.route import Leg, Router
from cubeplan.control.signals import Guide, State
from cubeplan.robot.contact import Contacts, find_contacts
from cubeplan.robot.kinematics import Fingers
from cubeplan.settings import StageSettings
from cubeplan.spatial import Array, dot, limit_length, norm, rotvec_between, turn_frame
from cubeplan.task.cube import HALF_WIDTH_M, Pose

Stage = Literal["reach", "carry", "hold"]

_REACH_PATIENCE_S, _CARRY_PATIENCE_S = 0.6, 0.8  # Without progress.
_PROGRESS_M = 0.002
_FAILURE_PENALTY_S, _FORGIVENESS = 1.0, 0.8
_DISTURBED_M = 0.02  # A cube that has moved this far may want another grasp.
_DROPPED_GAP_M = 0.014
_FACE_EDGE_M = HALF_WIDTH_M - 0.005
_HOLD_DISTANCE_M = 0.012
_RELEASE_HEIGHT_M, _RELEASE_DISTANCE_M = 0.006, 0.035
_LIFT_M = 0.004
_LOOKAHEAD_RAD = 0.5
_TRIM_ERROR_M, _MOST_TRIM_M = 0.003, 0.008
_FREE_TURN_WEIGHT = 0.15  # Where orientation is not scored, it still keeps the grasp comfortable.


class Stages:
    def __init__(self, settings: StageSettings, step_s: float) -> None:
        self._settings, self._step_s, self._grasps = settings, step_s, all_grasps(settings)
        self._penalties_s = np.zeros(self._grasps.shares.shape[-1])
        self._router: Router
        self._leg: Leg | None = None
        self._rerouted = self._orientation_counts = False
        self.stage: Stage = "reach"
        self.legs_begun = 0
        self.distance_m = np.inf  # What is left of this stage.

    def set_goal(self, goal: Pose, orientation_counts: bool) -> None:
        self._router = Router(self._settings, goal, orientation_counts)
        self._orientation_counts, self._rerouted = orientation_counts, True

    def update(self, state: State) -> Guide:
        cube, fingers = Pose(state.position_m, state.rotation), Fingers(state.angles_rad)
        contacts = find_contacts(fingers.tips_m, cube.position_m, cube.rotation)
        if self._leg is None or (self._rerouted and self.stage == "reach"):
            self._reach(cube, fingers)
        elif self._rerouted:
            self._begin("carry", self._router.leg_with(self._leg.grasp, cube), cube)
        elif self.stage == "reach":
            self._continue_reach(self._leg, cube, fingers, contacts)
        else:
            self._continue_carry(self._leg, cube, fingers, contacts)
        self._rerouted = False
        assert self._leg is not None
        return self._guide(self._leg, cube, fingers, contacts)

    def _begin(self, stage: Stage, leg: Leg, cube: Pose) -> None:
        self.stage, self._leg, self._start = stage, leg, cube
        self.legs_begun += 1
        self.distance_m, self._closest_m, self._stalled_s = np.inf, np.inf, 0.0
        self._trim_m = np.zeros((3, 2))

    def _reach(self, cube: Pose, fingers: Fingers, failed: Leg | None = None) -> None:
        if failed is not None:
            self._penalties_s *= _FORGIVENESS
            self._penalties_s[failed.grasp] += _FAILURE_PENALTY_S
        self._begin("reach", self._router.next_leg(cube, fingers.tips_m, self._penalties_s), cube)

    def _continue_reach(self, leg: Leg, cube: Pose, fingers: Fingers, contacts: Contacts) -> None:
        self._note_distance(norm(contacts.local_m - self._grasps.anchors_m[..., leg.grasp]).max())
        stalled = self._stalled_s > _REACH_PATIENCE_S
        if self.distance_m < self._settings.grip_distance_m or (stalled and self._holds(leg, contacts)):
            self._begin("carry", self._router.leg_with(leg.grasp, cube), cube)
        elif stalled or norm(_error_m(cube, self._start)).sum() > _DISTURBED_M:
            self._reach(cube, fingers, failed=leg if stalled else None)

    def _continue_carry(self, leg: Leg, cube: Pose, fingers: Fingers, contacts: Contacts) -> None:
        error_m = _error_m(cube, leg.target)
        off_m, turned_m = norm(error_m)
        self._note_distance(off_m + turned_m * self._turn_weight(leg))
        if not self._holds(leg, contacts):
            self._reach(cube, fingers, failed=leg)
        elif not leg.final:
            low = cube.position_m[2] < cube.resting_height_m + _RELEASE_HEIGHT_M
            arrived = low and off_m < _RELEASE_DISTANCE_M and turned_m < self._settings.release_angle_rad * LEVER_M
            if arrived or self._stalled_s > _CARRY_PATIENCE_S:
                self._reach(cube, fingers, failed=None if arrived else leg)
        elif self.distance_m < _HOLD_DISTANCE_M or self._stalled_s > _CARRY_PATIENCE_S / 4:
            self.stage = "hold"
            step_m = self._settings.trim_rate * limit_length(error_m, _TRIM_ERROR_M)
            self._trim_m = limit_length(self._trim_m + step_m, _MOST_TRIM_M)
            if self.distance_m > _HOLD_DISTANCE_M and self._stalled_s > 2 * _CARRY_PATIENCE_S:
                self._penalties_s[leg.grasp] += _FAILURE_PENALTY_S
                self._begin("carry", self._router.leg_with(leg.grasp, cube, must_rest=True), cube)
            elif self.distance_m < _HOLD_DISTANCE_M:
                self._stalled_s = 0.0

    def _note_distance(self, distance_m: float) -> None:
        self.distance_m = distance_m
        self._stalled_s += self._step_s
        if distance_m < self._closest_m - _PROGRESS_M:
            self._closest_m, self._stalled_s = distance_m, 0.0

    def _holds(self, leg: Leg, contacts: Contacts) -> bool:
        """Whether the pinching tips are on their faces. The third can find its way back by itself."""
        faces, shares = self._grasps.faces[..., leg.grasp], self._grasps.shares[:, leg.grasp]
        heights_m = dot(contacts.local_m, faces)
        aside_m = np.abs(contacts.local_m - faces * heights_m).max(0)
        on_face = (heights_m > HALF_WIDTH_M) & (aside_m < HALF_WIDTH_M + 0.003) & (contacts.gaps_m < _DROPPED_GAP_M)
        return bool(on_face[shares == shares.max()].all())

    def _turn_weight(self, leg: Leg) -> float:
        return 1.0 if self._orientation_counts or not leg.final else _FREE_TURN_WEIGHT

    def _guide(self, leg: Leg, cube: Pose, fingers: Fingers, contacts: Contacts) -> Guide:
        shares, gripping = self._grasps.shares[:, leg.grasp], self.stage != "reach"
        support_n, squeeze_n = holding_forces_n(fingers, contacts.arms_m, shares, self._settings)
        target = _clear_of_table(cube, leg.target) if gripping else cube
        return Guide(
            target_position_m=target.position_m,
            target_rotation=target.rotation,
            turn_weight=self._turn_weight(leg),
            grip=float(gripping),
            anchors_m=self._grasps.anchors_m[..., leg.grasp],
            faces=self._grasps.faces[..., leg.grasp],
            shares=shares,
            squeeze_n=squeeze_n,
            support_n=support_n,
            trim_move_m=self._trim_m[:, 0],
            trim_turn_rad=self._trim_m[:, 1] / LEVER_M,
        )


def _error_m(cube: Pose, target: Pose) -> Array:
    """`[3, 2]`: the move, and the turn as a length."""
    return np.stack([target.position_m - cube.position_m, rotvec_between(cube.rotation, target.rotation) * LEVER_M], 1)


def _clear_of_table(cube: Pose, target: Pose) -> Pose:
    """The target, raised while the cube still has to turn or travel."""
    turn_rad = rotvec_between(cube.rotation, target.rotation)
    ahead = Pose(cube.position_m, turn_frame(limit_length(turn_rad, _LOOKAHEAD_RAD), cube.rotation))
    left_m = norm(turn_rad) * LEVER_M + norm(target.position_m[:2] - cube.position_m[:2])
    height_m = ahead.resting_height_m + _LIFT_M * min(1.0, left_m / 0.03)
    return Pose(np.append(target.position_m[:2], max(target.position_m[2], height_m)), target.rotation)
