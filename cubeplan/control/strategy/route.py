"""The quickest chain of grasps to the goal. Between two grasps the object rests at the arena's centre."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cubeplan.control.strategy.grasps import Grasp, Load, Placed, all_grasps, place_grasps, wanted_squeeze_n
from cubeplan.control.strategy.reach import reach_times_s
from cubeplan.control.strategy.rolling import ROOMY_HALF_SIDE_M, Rolling
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import StageSettings
from cubeplan.spatial import Array, compose, limit_length, rotation_from_rotvec
from cubeplan.task.box import Box, resting_height_m
from cubeplan.task.goal import Goal
from cubeplan.task.pose import Pose

_YAWS = 24  # Steps of a full turn, for rests and for a free roll.
_REGRASP_S, _TURN_S_PER_RAD = 1.2, 0.6  # What these take, with their own risks.
_WIDEST_TURN_RAD = 2.0  # The risk at both ends of a wider turn says little about its middle.
_REACH_WEIGHT = 2.0  # Time spent reaching is certain, and comes while the error is largest.
_HARD_GOAL_S, _EASE_M = 0.6, 0.007  # The least risk from which a goal counts as hard, and how far it is eased.
_TALLEST_REST, _TIPPING_S = 2.2, 10.0  # A box that stands this much higher than it is thin is easily knocked over.
_MOST_EASINGS = 2  # Any more would miss the goal.
_ON_TABLE_M = 1e-4
_MOST_REGRASPS = 3  # Enough for any orientation.


@dataclass(frozen=True)
class Leg:
    """Take the object with this grasp and carry it to `target`, which is the goal if the leg is final."""

    number: int  # The grasp's, among all.
    grasp: Grasp
    target: Pose
    final: bool


class _Rests(NamedTuple):
    """All that does not depend on the goal. Rests are the poses with each face up, at every yaw."""

    load: Load
    poses: Pose
    placed: Placed
    put_down_s: Array  # [grasps, rests]
    turns_s: Array  # [rests, rests]
    legs_s: Array  # [rests, rests]: from one to another with the best grasp, and letting go there.


class Router:
    def __init__(self, settings: StageSettings, assumed: FeedForward, goal: Goal, step: int) -> None:
        self.orientation_counts, self._target = goal.orientation_counts, goal.pose_at(step)
        self.ends_on_table = self._target.position_m[2] < goal.box.lowest_height_m + _ON_TABLE_M
        self._settings, self._grasps = settings, all_grasps(goal.box, settings.third_finger_share)
        self._rests = rests = _rests(settings, assumed, goal.box)
        self.grasp_count, self.squeeze_n, self.free_axis = len(rests.put_down_s), rests.load.squeeze_n, np.zeros(3)
        # Tips slide mostly while the object turns, and in the air they stay where they slid to for the whole hold.
        delicate = self.orientation_counts and not self.ends_on_table
        self.firm_pinch_n = delicate * settings.firm_pinch_n * self.squeeze_n / settings.squeeze_n
        finals = self._target.rotation[..., None] if self.orientation_counts else rests.poses.rotation
        if self.orientation_counts and goal.box.scored_axis is not None:
            self.free_axis[goal.box.scored_axis] = 1.0
            finals = compose(finals, _turns_about(self.free_axis))
        self._rotations = np.concatenate([rests.poses.rotation, finals], axis=2)
        positions_m = self._target.position_m[:, None].repeat(finals.shape[-1], 1)
        held = place_grasps(self._grasps, rests.load, Pose(positions_m, finals), lasting=True)
        holds_s, self._rolling = held.risks_s, None
        if not self.orientation_counts:  # A face that would have to sink into the table cannot be the lowest.
            holds_s = holds_s + 100 * (rests.poses.position_m[2] - self._target.position_m[2]).clip(min=0)
        self._easings_left = _MOST_EASINGS if holds_s.min() > _HARD_GOAL_S and not self.ends_on_table else 0
        self._holds_s = (holds_s * settings.hold_weight).astype(np.float32)
        self._put_down_s = rests.put_down_s.copy()
        turns_s = _turns_s(rests.poses.rotation, finals) if self.orientation_counts else rests.turns_s
        if self.orientation_counts and goal.box.half_size_m.min() < ROOMY_HALF_SIDE_M:
            self._rolling = Rolling(self._grasps, rests.load.half_size_m, held)
        rolls_s = self._rolling.risks_s(rests.placed) if self._rolling else np.zeros(self.grasp_count)
        last_s = [(turns_s + roll_s + hold_s).min(1) for roll_s, hold_s in zip(rolls_s, self._holds_s, strict=True)]
        self._last_legs_s = rests.placed.risks_s + last_s
        self._solve()

    def ease_goal(self) -> None:
        """After a failure at a goal that every grasp finds hard, settle for a point nearer the arena's axis.

        Sideways error is the cheapest kind, and far cheaper than dropping the object again and again.
        """
        if self._easings_left:
            self._easings_left -= 1
            position_m = self._target.position_m
            self._target = self._target._replace(
                position_m=position_m + limit_length(position_m * [-1, -1, 0], _EASE_M)
            )

    def discourage(self, leg: Leg, seconds: float) -> None:
        """Make routes that end a leg with this grasp look longer, so that what did not help is not repeated."""
        numbers = np.arange(self.grasp_count) == leg.number
        if self.free_axis.any():  # A quarter of a roll makes it another grasp in name only.
            along_m = np.tensordot(self.free_axis, self._grasps.anchors_m, 1) + self._grasps.pinching
            numbers = (along_m == along_m[:, numbers]).all(0)
        for times_s in (self._holds_s, self._last_legs_s) if leg.final else (self._put_down_s,):
            times_s[numbers] += seconds
        self._solve()

    def _solve(self) -> None:
        """Value iteration for `[grasps, targets]`: the time still needed after carrying the object there."""
        from_rest_s = self._last_legs_s.min(0)
        for _ in range(_MOST_REGRASPS - 1):
            from_rest_s = np.minimum(from_rest_s, (self._rests.legs_s + from_rest_s).min(1))
        self._remaining_s = np.hstack([self._put_down_s + from_rest_s, self._holds_s])

    def next_leg(self, pose: Pose, angles_rad: Array, most_nm: float, penalties_s: Array) -> Leg:
        """The best grasp from here, given a penalty for each, and where to carry the object with it."""
        placed = self._placed(pose)
        start_s, onward_s = placed.risks_s[:, 0], self._onward_s(pose, placed)
        reach_s = reach_times_s(angles_rad, pose, self._rests.load.half_size_m, most_nm, self._grasps) * _REACH_WEIGHT
        number = int((start_s + reach_s + penalties_s + onward_s.min(1)).argmin())
        return self._leg(number, int(onward_s[number].argmin()))

    def leg_with(self, number: int, pose: Pose, must_rest: bool = False, detour_s: float = 0.0) -> Leg:
        """Where best to carry the object with a given grasp, if the way back to a rest takes `detour_s`."""
        onward_s, rest_count = self._onward_s(pose)[number], len(self._rests.legs_s)
        onward_s[:rest_count] += detour_s
        return self._leg(number, int(onward_s[: rest_count if must_rest else None].argmin()))

    def _leg(self, number: int, target: int) -> Leg:
        final = target >= len(self._rests.legs_s)
        position_m = self._target.position_m if final else self._rests.poses.position_m[:, target]
        grasp = Grasp(*(part[..., number] for part in self._grasps))
        return Leg(number, grasp, Pose(position_m, self._rotations[..., target]), final)

    def _placed(self, pose: Pose) -> Placed:
        return place_grasps(self._grasps, self._rests.load, Pose(*(part[..., None] for part in pose)))

    def _onward_s(self, pose: Pose, placed: Placed | None = None) -> Array:
        """`[grasps, targets]`: the time to the goal by way of each target."""
        onward_s = self._first_turns_s(pose) + self._remaining_s
        if self._rolling:
            onward_s[:, len(self._rests.legs_s) :] += self._rolling.risks_s(placed or self._placed(pose))[:, 0]
        return onward_s

    def _first_turns_s(self, pose: Pose) -> Array:
        turns_s = _turns_s(pose.rotation[..., None], self._rotations)[0]
        near_m = self._settings.release_distance_m
        if np.hypot(*pose.position_m[:2]) < near_m and pose.position_m[2] < 2 * near_m:
            # A leg that ends where it begins would be chosen again and again.
            to_rests_s = turns_s[: len(self._rests.legs_s)]
            to_rests_s[to_rests_s < 1.5 * self._settings.release_angle_rad * _TURN_S_PER_RAD] = np.inf
        return turns_s


@lru_cache(maxsize=8)
def _rests(settings: StageSettings, assumed: FeedForward, box: Box) -> _Rests:
    quarter_turns = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]).T
    face_up = rotation_from_rotvec(quarter_turns * np.pi / 2)
    rotations = compose(_turns_about(np.array([0, 0, 1]))[..., None], face_up[:, :, None]).reshape(3, 3, -1)
    poses = Pose(np.outer([0, 0, 1], resting_height_m(rotations, box.half_size_m[:, None])), rotations)
    load = Load(
        box.half_size_m, assumed.cube_mass_kg, wanted_squeeze_n(settings, box), MAX_TORQUE_NM * assumed.motor_gain
    )
    placed = place_grasps(all_grasps(box, settings.third_finger_share), load, poses)
    risks_s, turns_s = placed.risks_s, _turns_s(rotations, rotations)
    tipping_s = _TIPPING_S * (poses.position_m[2] > _TALLEST_REST * box.half_size_m.min())
    put_down_s = risks_s + tipping_s + _REGRASP_S
    legs_s = np.array([(start_s[:, None] + put_down_s).min(0) for start_s in risks_s.T]) + turns_s
    return _Rests(load, poses, placed, put_down_s, turns_s, legs_s)


def _turns_about(axis: Array) -> Array:
    return rotation_from_rotvec(np.outer(axis, np.arange(_YAWS) * 2 * np.pi / _YAWS))


def _turns_s(starts: Array, ends: Array) -> Array:
    """`[starts, ends]`."""
    angles_rad = np.arccos(((starts.reshape(9, -1).T @ ends.reshape(9, -1) - 1) / 2).clip(-1, 1), dtype=np.float32)
    return angles_rad * _TURN_S_PER_RAD + np.maximum(angles_rad - _WIDEST_TURN_RAD, 0.0) * 25
