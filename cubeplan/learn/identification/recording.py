"""What identification keeps of jobs: the joints at 100 Hz and the camera's frames, on one time line."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import gaussian_filter1d

from cubeplan.compiler.layout import map_leaves
from cubeplan.errors import CubeplanError
from cubeplan.learn.dataset import concatenate
from cubeplan.learn.identification.regression import BLOCKS
from cubeplan.learn.job_frames import without_false_stamps
from cubeplan.logs.camera_log import CONFIDENCE, POSITION, XYZW, CameraLog, has_pose
from cubeplan.logs.job import Job
from cubeplan.logs.robot_log import RobotLog
from cubeplan.robot.kinematics import by_joint
from cubeplan.robot.limits import SAFETY_DAMPING_NMS, STEP_S
from cubeplan.spatial import Array
from cubeplan.task.pose import ORIGIN, Pose

_SAMPLE_STEPS = 10
SAMPLE_S = _SAMPLE_STEPS * STEP_S

_SMOOTHING_STEPS = 6  # Every signal gets the same Gaussian filter, so that the equations of motion still hold.
_EDGE_STEPS = 5 * _SMOOTHING_STEPS
_SLIDING_RAD_S = 0.1  # More slowly than this, a joint's friction may point either way.
_PAUSE_S = 5.0  # Between jobs.
_ONE_CLOCK_S = 0.03
_FEWEST_STEPS = 500

_Table = TypeVar("_Table")


class Joints(NamedTuple):
    """Samples along the last axis. Joint values are `[3 joints, 3 fingers, n]`."""

    time_s: Array
    encoders_rad: Array
    velocities_rad_s: Array  # From the angles.
    accelerations_rad_s2: Array
    sliding: Array  # The direction of motion, from -1 to 1.
    torques_nm: Array  # As the driver asked them of the motors.
    torque_rates_nm_s: Array
    torque_curvatures_nm_s2: Array
    velocity_errors_rad_s: Array  # What the driver measured, less `velocities_rad_s`.
    velocity_noises_rad_s: Array  # One step's draw, without the filter.


class Frames(NamedTuple):
    """Frames along the last axis. Where one has no pose, its confidence is 0."""

    time_s: Array  # When it would have come with the job's shortest delay: a fixed time after its exposure.
    least_age_s: Array  # That delay, as far as the timestamps tell.
    lateness_s: Array  # How much later it did come.
    pose: Pose
    confidence: Array


class Recording(NamedTuple):
    joints: Joints
    frames: Frames

    @classmethod
    def of_job(cls, job: Job) -> "Recording":
        log = job.robot if job.measured_every == 1 else _filled_in(job.robot, job.measured_every)
        return cls(_joints(log), _frames(without_false_stamps(job.camera), log.time_s))

    @classmethod
    def join(cls, parts: Sequence["Recording"]) -> "Recording":
        starts_s = np.cumsum([0, *(part.joints.time_s[-1] + _PAUSE_S for part in parts[:-1])])
        shifted = [
            cls._make(table._replace(time_s=table.time_s + start_s) for table in part)
            for part, start_s in zip(parts, starts_s, strict=True)
        ]
        joints, frames = concatenate(shifted)
        # Jobs on one clock share their shortest delay, which each of them alone only comes near.
        beyond_s = (frames.least_age_s - frames.least_age_s.min()) * (np.ptp(frames.least_age_s) < _ONE_CLOCK_S)
        times_s = frames.time_s - beyond_s, frames.least_age_s - beyond_s, frames.lateness_s + beyond_s
        return cls(joints, Frames(*times_s, frames.pose, frames.confidence))

    @property
    def duration_s(self) -> float:
        return len(self.joints.time_s) * SAMPLE_S

    def blocks(self, times_s: Array) -> Array:
        """Which stretch of the recording each time is in."""
        return (times_s * BLOCKS / self.joints.time_s[-1]).astype(int).clip(0, BLOCKS - 1)


def select(table: _Table, chosen: Array) -> _Table:
    return map_leaves(lambda column: column[..., chosen], table)


def _filled_in(log: RobotLog, measured_every: int) -> RobotLog:
    """Cubics through the measured angles and speeds. Straight lines would put all the acceleration in their corners."""
    measured = [column[::measured_every] for column in (log.time_s, log.position, log.velocity)]
    if len(measured[0]) < 2 or not all(np.isfinite(column).all() for column in measured):
        raise CubeplanError("it has a single observation, or angles or speeds that are not numbers")
    path = CubicHermiteSpline(*measured)
    velocity = path(log.time_s, 1)
    torque = log.applied.torque - np.tile(SAFETY_DAMPING_NMS, 3) * (velocity - log.velocity)
    return replace(log, position=path(log.time_s), velocity=velocity, applied=replace(log.applied, torque=torque))


def _joints(log: RobotLog) -> Joints:
    if len(log) < _FEWEST_STEPS:
        raise CubeplanError(f"it has {len(log)} steps, and at least {_FEWEST_STEPS} are needed")
    times_s = np.maximum.accumulate(log.time_s - log.time_s[0])
    step_s = times_s[-1] / (len(log) - 1)  # The real robot's steps take a little over a millisecond.
    if not STEP_S / 2 < step_s < 2 * STEP_S:
        raise CubeplanError(f"its timestamps make a step {step_s * 1000:.3g} ms long, not about 1 ms")

    def smooth(signal: Array) -> Array:
        return gaussian_filter1d(signal, _SMOOTHING_STEPS)

    def rate(signal: Array) -> Array:
        return np.gradient(signal, step_s, axis=-1)

    angles_rad, measured_rad_s, torques_nm = (
        by_joint(np.where(abs(signal) < 1e3, signal, np.nan).T)
        for signal in (log.position, log.velocity, log.applied.torque)
    )
    velocities_rad_s, torques_nm = rate(angles_rad), smooth(torques_nm)
    errors_rad_s = measured_rad_s - velocities_rad_s
    joints = Joints(
        times_s,
        smooth(angles_rad),
        smooth(velocities_rad_s),
        rate(smooth(velocities_rad_s)),
        smooth((velocities_rad_s / _SLIDING_RAD_S).clip(-1, 1)),
        torques_nm,
        rate(torques_nm),
        rate(rate(torques_nm)),
        smooth(errors_rad_s),
        np.diff(errors_rad_s, append=0) / np.sqrt(2),
    )
    rows = np.arange(_EDGE_STEPS, len(log) - _EDGE_STEPS, _SAMPLE_STEPS)
    rows = rows[np.isfinite(sum(column[..., rows] for column in joints)).all(axis=(0, 1))]
    if len(rows) < 2:
        raise CubeplanError("its angles, speeds or applied torques are not numbers")
    return select(joints, rows)


def _frames(camera: CameraLog, steps_s: Array) -> Frames:
    """Timestamps may be of another clock, so only the times between them are believed."""
    ages_s = camera.published_s - camera.captured_s
    least_age_s = ages_s.min(initial=np.inf)
    seen = has_pose(camera.raw_pose) & (camera.raw_pose[:, CONFIDENCE] > 0) & (camera.raw_pose[:, CONFIDENCE] <= 1)
    poses = np.where(seen[:, None], camera.raw_pose, [*ORIGIN.position_m, *ORIGIN.xyzw, 0]).T
    times_s = camera.captured_s + least_age_s - steps_s[0]
    pose = Pose.from_xyzw(poses[POSITION], poses[XYZW])
    frames = Frames(times_s, np.full(len(camera), least_age_s), ages_s - least_age_s, pose, poses[CONFIDENCE])
    _, in_order = np.unique(times_s, return_index=True)
    return select(frames, in_order[(times_s[in_order] >= 0) & (times_s[in_order] <= steps_s[-1] - steps_s[0])])
