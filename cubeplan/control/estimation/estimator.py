"""The robot's and the object's present state, the robot's flaws, and the model's recent error."""

import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.estimation.camera_noise import CameraNoise
from cubeplan.control.estimation.clock import CameraClock
from cubeplan.control.estimation.drives import DriveFilter
from cubeplan.control.estimation.odometry import NOTHING_FELT, Step, feel
from cubeplan.control.estimation.pose_filter import PoseFilter, twist_from
from cubeplan.control.estimation.torques import Drives
from cubeplan.control.estimation.track import Track
from cubeplan.model.signals import CHANGE_SIZE, RESTING, Beliefs, State, StepResult, remember
from cubeplan.robot.actuator import Actuator
from cubeplan.robot.kinematics import by_joint
from cubeplan.robot.limits import STEP_S
from cubeplan.robot.protocol import CameraPose, Observation
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import Settings, per_step
from cubeplan.spatial import Array, Tensor, rotation_from_xyzw
from cubeplan.task.box import Box
from cubeplan.task.pose import LEVER_M, Pose

# An error beyond these is an event, such as a slip, and says nothing about the next step.
_LARGEST_ERRORS = np.repeat([0.01, 0.2, 0.002, 0.05], [9, 9, 3, 3])
_PER_TWIST = np.repeat([1, 1 / LEVER_M], 3)
_USUAL_CONFIDENCE, _CONFIDENCE_SLACK = 0.87, 0.08
_NOISE_PER_DOUBT = 50.0  # Noise grows by this factor for each unit of confidence that is missing beyond the slack.
_LEAD_S = 0.1  # From an action until the object has followed it.


@compiled(np.zeros(3), np.zeros(4))
def _pose_from_xyzw(position_m: Tensor, xyzw: Tensor) -> Pose:
    return Pose(position_m, rotation_from_xyzw(xyzw))


class Sensed(NamedTuple):
    """What is known beyond the state."""

    pressing: Array  # [3 fingers]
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
        self._stamp_s = np.nan
        self._frames = list[tuple[Pose, Array, float]]()  # The last, and the one before until it has been learned from.
        self._confidences = deque([_USUAL_CONFIDENCE], maxlen=25)

    def expect(self, state: State, predicted: StepResult) -> None:
        """Note the action that is being taken and what the model makes of it."""
        self._last = state, predicted

    def update(self, observation: Observation) -> tuple[State, Sensed] | None:
        """None while the camera has not yet seen the object."""
        encoders_rad, velocities_rad_s = by_joint(observation.angles_rad), by_joint(observation.velocities_rad_s)
        step_s, self._time_s = max(STEP_S, observation.time_s - self._time_s), observation.time_s
        loads_rad, history, belief, camera = RESTING.loads_rad, RESTING.history, self.filter, self.camera
        if belief is not None:
            angles_rad, self.felt = encoders_rad + belief.joint_offsets_rad, self.felt if self._last else NOTHING_FELT
            if self._last is not None:
                (before, predicted), self._last = self._last, None
                expected = predicted.offsets_rad, predicted.change, predicted.uncertainty
                step = Step(before, *expected, angles_rad, encoders_rad, velocities_rad_s, step_s)
                loads_rad, history = self._feel(step, belief.gap_stds_m)
            self._track.add(self._time_s, self.felt.twist_m, self.felt.variance_m2)
            belief.move(self.felt, step_s, angles_rad, self._half_size_m)
            belief.keep_copy(self._time_s, self._track.now)
        self._learn()
        if observation.camera.captured_s != self._stamp_s and observation.camera.is_usable:
            self._see(observation.camera)
        if (belief := self.filter) is None:
            return None
        angles_rad = encoders_rad + belief.joint_offsets_rad
        drives = self.drives.drives
        doubts_m = camera.spread_m, belief.gap_stds_m.sum() / 3, belief.turn_std_m
        beliefs = np.array(Beliefs(drives.friction_nm, drives.weakness.sum() / 9, self.drives.mass_kg, *doubts_m))
        state = State(angles_rad, velocities_rad_s, loads_rad, *belief.pose, history, self._half_size_m, beliefs)
        error_m = belief.camera_error_m(self._time_s + _LEAD_S)
        seen = error_m, camera.spread_m, self._time_s - belief.confirmed_s
        return state, Sensed(
            self.felt.pressing, belief.slipping, *seen, belief.joint_offsets_rad, drives, self.drives.mass_kg
        )

    def figures(self) -> dict[str, tuple[Array, Array]]:
        """What has been learned of this robot, each with its standard deviation."""
        clock = {"camera_stamp_error_s": (np.array(-self.clock.offset_s), np.array(self.clock.offset_std_s))}
        return (self.filter.figures() if self.filter else {}) | clock | self.drives.figures()

    def _feel(self, step: Step, gap_stds_m: Array) -> tuple[Array, Array]:
        """Take in the step that has ended, and give the loads and the history that it leaves."""
        self.felt, equations = feel(step, self.felt, self.drives.drives, gap_stds_m, self._actuator)
        self.drives.update(equations)
        motion_rad = step.angles_rad - step.before.angles_rad
        change = np.concatenate([motion_rad, step.velocities_rad_s, self.felt.twist_m * _PER_TWIST], axis=None)
        error = np.minimum(np.maximum(change - step.expected_change, -_LARGEST_ERRORS), _LARGEST_ERRORS)
        self.correction = self.correction + self._adaptation_rate * error
        return step.offsets_rad - motion_rad, remember(step.before.history, step.offsets_rad, change)

    def _see(self, frame: CameraPose) -> None:
        self._stamp_s, self.seen_s, camera = frame.captured_s, self._time_s, self.camera
        seen = _pose_from_xyzw(frame.position_m, frame.xyzw)
        then, timing_m2 = self.clock.place(frame.captured_s, self._time_s, self._track)
        self._frames.append((seen, then, timing_m2))
        doubt = max(0.0, statistics.median(self._confidences) - _CONFIDENCE_SLACK - frame.confidence)
        self._confidences.append(frame.confidence)
        self.noise_m2 = camera.noise_m2 * (1 + _NOISE_PER_DOUBT * doubt) ** 2 + timing_m2
        if self.filter is None:
            self.filter = PoseFilter(seen, self.noise_m2, camera.wander_m2, self._track.now, self._time_s, self._priors)
        else:
            self.filter.see(seen, frame.captured_s + self.clock.offset_s, then, self.noise_m2, camera.wander_m2)

    def _learn(self) -> None:
        """About the camera, from its last two frames. This waits for the next step, as one with a frame is busy."""
        if len(self._frames) > 1:
            (first, earlier, _), (second, then, timing_m2) = self._frames.pop(0), self._frames[0]
            jump_m, felt = twist_from(first, second), then - earlier
            felt[6] = abs(felt[6]) + timing_m2
            self.clock.learn(jump_m, 2 * self.camera.noise_m2 + self.camera.wander_m2 / 4)
            self.camera.learn(jump_m, felt)
