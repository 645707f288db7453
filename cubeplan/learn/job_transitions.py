"""Turns a job, driven by any controller, into transitions."""

import numpy as np

from cubeplan.control.estimation.estimator import Estimator
from cubeplan.control.rollouts import Rollouts
from cubeplan.errors import CubeplanError
from cubeplan.learn.dataset import Dataset, Estimates
from cubeplan.learn.job_actions import control_steps
from cubeplan.learn.job_frames import without_false_stamps
from cubeplan.learn.smoothing import smooth
from cubeplan.logs.camera_log import CONFIDENCE, POSITION, XYZW
from cubeplan.logs.job import Job
from cubeplan.model.signals import stack
from cubeplan.robot.kinematics import by_joint
from cubeplan.robot.protocol import CameraPose, Observation
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import Settings
from cubeplan.task.pose import Pose, displaced

_FARTHEST_FRAME_S = 0.25  # Further from any frame than this, the cube's pose is a guess.


def job_transitions(job: Job, rollouts: Rollouts, settings: Settings) -> Dataset:
    """Replay the job through the estimator, then smooth the result with all that it learned by the end."""
    log, camera, model = job.robot, without_false_stamps(job.camera), rollouts.model.ensemble.settings
    frames = [
        CameraPose(captured_s, pose[POSITION], pose[XYZW], pose[CONFIDENCE])
        for captured_s, pose in zip(camera.captured_s, camera.raw_pose, strict=True)
    ]
    usable = np.flatnonzero([frame.is_usable for frame in frames])
    if not len(usable):
        raise CubeplanError("the camera never saw the cube")
    rows, offsets_rad, regular = control_steps(log, model.step_ms)
    newest = np.searchsorted(np.maximum.accumulate(camera.published_s[usable]), log.time_s[rows], side="right") - 1
    rows, offsets_rad, regular, newest = (part[..., newest >= 0] for part in (rows, offsets_rad, regular, newest))
    if len(rows) < 2:
        raise CubeplanError("too few steps in which the camera saw the cube")

    times_s, settings = log.time_s[rows], settings.model_copy(update={"model": model})
    estimator = Estimator(settings, FeedForward().for_object(job.box), job.box, times_s[0])
    states, felt, noise_m2 = [], [], {}
    for index, (row, frame) in enumerate(zip(rows, usable[newest], strict=True)):
        estimate = estimator.update(
            Observation(row, times_s[index], log.position[row], log.velocity[row], frames[frame])
        )
        assert estimate is not None and estimator.filter is not None
        estimator.expect(estimate[0], rollouts.predict(estimate[0], offsets_rad[..., index]))
        estimator.digest()
        states.append(estimate[0])
        felt.append(estimator.felt)
        noise_m2[frame] = (estimator.noise_m2 + estimator.camera.wander_m2)[::3]
    filtered = Dataset.of_episode(model.step_ms, states, list(np.moveaxis(offsets_rad, -1, 0)))

    assert estimator.filter is not None
    poses, seen_s = camera.raw_pose[list(noise_m2)], camera.captured_s[list(noise_m2)] + estimator.clock.offset_s
    bias_m = estimator.filter.camera_error_m(np.inf)
    seen = displaced(Pose.from_xyzw(poses[:, POSITION].T, poses[:, XYZW].T), -bias_m[:, None])
    path, noise_m = (filtered.states.position_m, filtered.states.rotation), np.sqrt(list(noise_m2.values())).T
    position_m, rotation = smooth(times_s, path, stack(felt[1:]), seen_s, seen, noise_m)
    if not np.isfinite(position_m).all():  # It would spoil what is learned from every other job.
        raise CubeplanError("the object's path could not be estimated from its frames and their timestamps")
    angles_rad = by_joint(log.position[rows].T) + estimator.filter.joint_offsets_rad[..., None]
    better = {"angles_rad": angles_rad, "position_m": position_m, "rotation": rotation}
    smoothed = filtered.states._replace(**{name: part.astype(np.float32) for name, part in better.items()})
    watched = times_s - seen_s[(np.searchsorted(seen_s, times_s, side="right") - 1).clip(min=0)] < _FARTHEST_FRAME_S
    continues = filtered.continues & regular & watched & np.roll(watched, -1)
    return Dataset(model.step_ms, smoothed, filtered.offsets_rad, continues, Estimates.of(states))
