"""How the fingertips met the object, at each moment that the camera saw it."""

from typing import NamedTuple

import numpy as np

from cubeplan.logs.camera_log import POSITION, XYZW
from cubeplan.logs.job import Job
from cubeplan.robot.contact import Contacts, find_contacts
from cubeplan.robot.kinematics import Fingers, by_joint
from cubeplan.spatial import Array, dot, norm, rotation_from_xyzw

TOUCHING_M = 0.006  # Beyond what is known of the real camera's errors.

_AROUND_STEPS = np.arange(-10, 10)
_PRESSING_N, _SLOW_RAD_S, _FEWEST_CONTACTS = 1.0, 1.0, 30


class Sightings(NamedTuple):
    """Each ends in an axis of frames."""

    rows: Array  # Of the robot's log, at the capture.
    position_m: Array
    rotation: Array
    fingers: Fingers
    contacts: Contacts


def find_sightings(job: Job) -> Sightings:
    camera, time_s = job.camera, job.robot.time_s
    is_seen = camera.is_seen & (camera.captured_s >= time_s[0]) & (camera.captured_s <= time_s[-1])
    poses, seen_s = camera.raw_pose[is_seen], np.maximum.accumulate(camera.captured_s[is_seen])
    rows = np.searchsorted(time_s, seen_s).clip(max=len(time_s) - 1)
    position_m, rotation = poses[:, POSITION].T, rotation_from_xyzw(poses[:, XYZW].T)
    with np.errstate(all="ignore"):  # Angles may be NaN, and noise may put a tip inside the object.
        fingers = Fingers(by_joint(job.robot.position[rows].T))
        contacts = find_contacts(fingers.tips_m, position_m, rotation, job.box.half_size_m[:, None])
    return Sightings(rows, position_m, rotation, fingers, contacts)


def friction_in_use(job: Job) -> float | None:
    """The upper quartile of sideways force over normal force, at tips that press. None if too few did.

    It cannot exceed the friction coefficient, and nears it in a grip that slips. Joint friction makes it read high.
    """
    robot, (rows, _, _, fingers, contacts) = job.robot, find_sightings(job)
    with np.errstate(all="ignore"):
        torques_nm = robot.applied.torque[(rows[:, None] + _AROUND_STEPS).clip(0, len(robot) - 1)].mean(axis=1)
        forces_n = fingers.tip_forces_n(by_joint(torques_nm.T) - fingers.gravity_torques_nm())
        normal_n = -dot(forces_n, contacts.normals)
        ratios = norm(forces_n + contacts.normals * normal_n) / normal_n
    is_slow = np.abs(by_joint(robot.velocity[rows].T)).max(axis=0) < _SLOW_RAD_S
    ratios = ratios[(contacts.gaps_m < TOUCHING_M) & (normal_n > _PRESSING_N) & is_slow & np.isfinite(ratios)]
    return float(np.percentile(ratios, 75)) if len(ratios) >= _FEWEST_CONTACTS else None
