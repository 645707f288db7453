"""The robot's and the object's present state, the robot's flaws, and the model's recent error."""

import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.estimation.camera_noise import CameraNoise
from cubeplan.control.estimation.clock import CameraClock
from cubeplan.control.estimation.drives import DriveFilter, Equations
from cubeplan.control.estimation.odometry import NOTHING_FELT, SOME_STEP, Step, feel
from cubeplan.control.estimation.pose_filter import PoseFilter, moved, twist_from
from cubeplan.control.estimation.torques import Drives
from cubeplan.control.estimation.track import Track
from cubeplan.model.signals import CHANGE_SIZE, RESTING, Beliefs, State, StepResult, remember
from cubeplan.robot.actuator import Actuator
from cubeplan.robot.kinematics import by_joint
from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import CameraPose, Observation
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import Settings, per_step
from cubeplan.spatial import Array, Tensor
from cubeplan.task.box import Box
from cubeplan.task.pose import LEVER_M, Pose

# An error beyond these is an event, such as a slip, and says nothing about the next step.
_LARGEST_ERRORS = np.repeat([0.01, 0.2, 0.002, 0.05], [9, 9, 3, 3])
_PER_TWIST = np.repeat([1, 1 / LEVER_M], 3)
_USUAL_CONFIDENCE, _CONFIDENCE_SLACK = 0.87, 0.08
_NOISE_PER_DOUBT = 50.0  # Noise grows by this factor for each unit of confidence that is missing beyond the slack.
_LONGEST_LAG_MS = 20  # With longer steps, the filters' news cannot wait for the next.
_LEAD_S = 0.1  # From an action until the object has followed it.


@compiled(SOME_STEP, np.zeros(6))
def _aftermath(step: Step, twist_m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The loads and the history that a step leaves, and its change."""
    motion_rad = step.angles_rad - step.before.angles_rad
    change = np.concatenate([motion_rad.ravel(), step.velocities_rad_s.ravel(), twist_m * _PER_TWIST])
    return step.offsets_rad - motion_rad, remember(step.before.history, step.offsets_rad, change), change


class _Lesson(NamedTuple):
    equations: Equations
    model_error: Array


class _News(NamedTuple):
    """What an observation has to teach the filters."""

    step_s: float
    lesson: _Lesson | None
    frame: CameraPose | None


class Sensed(NamedTuple):
    """What is known beyond the state."""

    pressing: Array  # [3 fingers]
    pressures_n: Array  # [3 fingers]
    slipping: bool
    camera_error_m: Array  # The twist by which the next frames are expected to be off.
    camera_spread_m: float  # How far the camera's passing errors move a pose.
    confirmed_ago_s: float  # Since the newest frame that agreed with the estimate was taken.
    joint_offsets_rad: Array  # [3 joints, 3 fingers]: the state's angles less the encoders' readings.
    drives: Drives
    mass_kg: float


class Estimator:
    def __init__(self, settings: Settings, feed_forward: FeedForward, box: Box, time_s: float) -> None:
        self.filter: PoseFilter | None = None  # Until the camera has seen the object.
        self.drives, self.clock, self.camera = DriveFilter(feed_forward), CameraClock(), CameraNoise()
        self.correction = np.zeros(CHANGE_SIZE)  # What the model's predictions have lately been short of.
        self.felt = NOTHING_FELT  # In the last step.
        self.seen_s = self._time_s = time_s  # When the newest usable frame came.
        self.noise_m2 = self.camera.noise_m2  # Of that frame.
        self._priors, self._half_size_m, self._track = settings.robot, box.half_size_m, Track(time_s)
        self._adaptation_rate = per_step(settings.adaptation_rate, settings.model.step_ms * STEP_S)
        self._actuator = Actuator.of(settings.model, settings.safety.speed_rad_s)
        self._last: tuple[State, StepResult] | None = None
        self._stamp_s, self._encoders_rad = np.nan, RESTING.angles_rad
        self._last_frame: tuple[Pose, Array] | None = None  # With the track's row at its time.
        self._undigested: _News | None = None
        self._is_slow = settings.model.step_ms > _LONGEST_LAG_MS
        self._confidences = deque([_USUAL_CONFIDENCE], maxlen=25)

    def expect(self, state: State, predicted: StepResult) -> None:
        """Note the action that is being taken and what the model makes of it."""
        self._last = state, predicted

    def update(self, observation: Observation) -> tuple[State, Sensed] | None:
        """Carry the estimate forward by what the tips felt. None while the camera has not yet seen the object."""
        self.digest()
        encoders_rad, velocities_rad_s = by_joint(observation.angles_rad), by_joint(observation.velocities_rad_s)
        step_s, self._time_s = max(STEP_S, observation.time_s - self._time_s), observation.time_s
        loads_rad, history, lesson = self._feel(encoders_rad, velocities_rad_s, step_s)
        self._encoders_rad, self._undigested = encoders_rad, _News(step_s, lesson, self._if_new(observation.camera))
        if self.filter is None or self._is_slow:
            self.digest()
        if (belief := self.filter) is None:
            return None
        pose = moved(belief.pose, self.felt.twist_m) if self._undigested else belief.pose
        offsets_rad, drives, camera = belief.joint_offsets_rad.copy(), self.drives.drives, self.camera
        doubts_m = camera.spread_m, belief.gap_stds_m.sum() / 3, belief.turn_std_m
        beliefs = np.array(Beliefs(drives.friction_nm, drives.weakness.sum() / 9, self.drives.mass_kg, *doubts_m))
        joints = encoders_rad + offsets_rad, velocities_rad_s, loads_rad
        seen = belief.camera_error_m(self._time_s + _LEAD_S), camera.spread_m, self._time_s - belief.confirmed_s
        felt = self.felt.pressing, self.felt.pressures_n, belief.slipping
        sensed = Sensed(*felt, *seen, offsets_rad, drives, self.drives.mass_kg)
        return State(*joints, *pose, history, self._half_size_m, beliefs), sensed

    def digest(self) -> None:
        """Let the filters learn from the last observation. That is slow, so it can wait until the next `update`."""
        news, self._undigested = self._undigested, None
        if news is None:
            return
        if news.lesson:
            self.drives.update(news.lesson.equations)
            error = np.minimum(np.maximum(news.lesson.model_error, -_LARGEST_ERRORS), _LARGEST_ERRORS)
            self.correction = self.correction + self._adaptation_rate * error
        if belief := self.filter:
            self._track.add(self._time_s, self.felt.twist_m, self.felt.variance_m2)
            belief.move(self.felt, news.step_s, self._encoders_rad + belief.joint_offsets_rad, self._half_size_m)
            belief.keep_copy(self._time_s, self._track.now)
        if news.frame:
            self._see(news.frame)

    def figures(self) -> dict[str, tuple[Array, Array]]:
        """What has been learned of this robot, each with its standard deviation."""
        clock = {"camera_stamp_error_s": (np.array(-self.clock.offset_s), np.array(self.clock.offset_std_s))}
        return (self.filter.figures() if self.filter else {}) | clock | self.drives.figures()

    def _feel(self, encoders_rad: Array, velocities_rad_s: Array, step_s: float) -> tuple[Array, Array, _Lesson | None]:
        """Renews `felt`, and gives the state's loads and history. A step whose action is unknown teaches nothing."""
        belief, last, self._last = self.filter, self._last, None
        if belief is None or last is None:
            self.felt = NOTHING_FELT
            return RESTING.loads_rad, RESTING.history, None
        (before, predicted), offsets_rad = last, belief.joint_offsets_rad
        # The filters have moved on since that state was given out.
        before = before._replace(angles_rad=self._encoders_rad + offsets_rad, **belief.pose._asdict())
        expected = predicted.offsets_rad, predicted.change, predicted.uncertainty
        step = Step(before, *expected, encoders_rad + offsets_rad, encoders_rad, velocities_rad_s, step_s)
        self.felt, equations = feel(step, self.felt, self.drives.drives, belief.gap_stds_m, self._actuator)
        loads_rad, history, change = _aftermath(step, self.felt.twist_m)
        return loads_rad, history, _Lesson(equations, change - predicted.change)

    def _if_new(self, frame: CameraPose) -> CameraPose | None:
        if frame.captured_s == self._stamp_s or not frame.is_usable:
            return None
        self._stamp_s, self.seen_s = frame.captured_s, self._time_s
        return frame

    def _see(self, frame: CameraPose) -> None:
        seen, camera = Pose.from_xyzw(frame.position_m, frame.xyzw), self.camera
        then, timing_m2 = self.clock.place(frame.captured_s, self._time_s, self._track)
        doubt = max(0.0, statistics.median(self._confidences) - _CONFIDENCE_SLACK - frame.confidence)
        self._confidences.append(frame.confidence)
        self.noise_m2 = camera.noise_m2 * (1 + _NOISE_PER_DOUBT * doubt) ** 2 + timing_m2
        if self.filter is None:
            self.filter = PoseFilter(seen, self.noise_m2, camera.wander_m2, self._track.now, self._time_s, self._priors)
        else:
            self.filter.see(seen, frame.captured_s + self.clock.offset_s, then, self.noise_m2, camera.wander_m2)
        if self._last_frame:
            jump_m, felt = twist_from(self._last_frame[0], seen), then - self._last_frame[1]
            felt[6] = abs(felt[6]) + timing_m2
            self.clock.learn(jump_m, 2 * camera.noise_m2 + camera.wander_m2 / 4)
            camera.learn(jump_m, felt)
        self._last_frame = seen, then
