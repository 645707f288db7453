"""The controller's estimate of the object, beside what the camera saw."""

from collections.abc import Sequence

import numpy as np

from cubeplan.control.runtime.records import Record
from cubeplan.logs.camera_log import POSITION, XYZW, has_pose
from cubeplan.logs.job import Job
from cubeplan.spatial import Array, angle_between, rotation_from_xyzw

_FARTHEST_STEPS = 100  # The longest control period.


def estimated_poses(records: Sequence[Record]) -> tuple[Array, Array]:
    """The steps at which the controller had an estimate, and those poses, `[n, 7]`."""
    whole = [record for record in records if (len(record.position_m), len(record.xyzw)) == (3, 4)]
    whole = [record for record in whole if record.stage != "wait"]
    poses = np.array([record.position_m + record.xyzw for record in whole]).reshape(-1, 7)
    usable = has_pose(poses)
    return np.array([record.step for record in whole], int)[usable], poses[usable]


def capture_steps(job: Job) -> Array:
    """The step, with its fraction, at which each frame was captured. NaN outside the episode."""
    return np.interp(job.camera.captured_s, job.robot.time_s, job.robot.step, left=np.nan, right=np.nan)


def compare_with_camera(job: Job, records: Sequence[Record]) -> tuple[Array, Array, Array]:
    """For each frame that has an estimate: its step of capture, its position less the estimate's, and their angle."""
    (steps, estimates), camera = estimated_poses(records), job.camera
    if not len(steps):
        return np.empty(0), np.empty((0, 3)), np.empty(0)
    captured = capture_steps(job)
    nearest = np.searchsorted((steps[1:] + steps[:-1]) / 2, captured)
    paired = camera.is_seen & (np.abs(captured - steps[nearest]) <= _FARTHEST_STEPS)
    seen, captured = camera.raw_pose[paired], captured[paired]
    positions_m = np.column_stack([np.interp(captured, steps, values) for values in estimates[:, POSITION].T])
    rotations = (rotation_from_xyzw(poses[:, XYZW].T) for poses in (seen, estimates[nearest[paired]]))
    return captured, seen[:, POSITION] - positions_m, angle_between(*rotations)
