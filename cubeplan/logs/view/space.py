"""The 3D view: the robot's own meshes, the object, its goal and the planned paths."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np
import rerun as rr
from PIL.ImageColor import getrgb
from rerun.urdf import UrdfTree

from cubeplan.control.runtime.records import Record
from cubeplan.logs.camera_log import POSITION, XYZW, has_pose, has_position
from cubeplan.logs.job import Job
from cubeplan.logs.robot_log import RobotLog
from cubeplan.logs.scene import FACE_COLOURS, UNIT_FACES, scored_faces
from cubeplan.logs.tracking import capture_steps, estimated_poses
from cubeplan.logs.view.timeline import STRIDE_STEPS, send
from cubeplan.spatial import Array
from cubeplan.task.box import Box
from cubeplan.task.goal import Goal

_DESCRIPTION = Path(str(files("robot_properties_fingers")))
_STL_HEADER_BYTES = 80
_JOINTS = [
    f"finger_{joint}_joint_{finger}"
    for finger in (0, 120, 240)
    for joint in ("base_to_upper", "upper_to_middle", "middle_to_lower")
]
_ARENA = {"trifinger_table_without_border": (225, 228, 232, 255), "high_table_boundary": (200, 205, 212, 40)}
_COLOURS = np.array(list(map(getrgb, FACE_COLOURS)), np.uint8)
_GLASS = (255, 255, 255, 170)  # The planned path begins inside the object.
_GOAL, _CAMERA, _PATH = (0, 158, 115), (120, 130, 140), (213, 94, 0)


def log_space(recording: rr.RecordingStream, job: Job, records: Sequence[Record]) -> None:
    recording.log("/", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
    for name, rgba in _ARENA.items():
        mesh = rr.Asset3D(path=_DESCRIPTION / "meshes" / f"{name}.stl", albedo_factor=rgba)
        recording.log(f"world/arena/{name}", mesh, static=True)
    _log_robot(recording, job.robot)
    _log_object(recording, job, records)
    if job.goal:
        _log_goal(recording, job.goal)
    paths = [_usable_points_m(record.path_m) for record in records]
    if any(map(len, paths)):
        recording.log("world/plan", rr.LineStrips3D.from_fields(colors=_PATH, radii=0.0015), static=True)
        send(recording, "world/plan", [record.step for record in records], rr.LineStrips3D.columns(strips=paths))


def _usable_points_m(path_m: list[list[float]]) -> Array:
    points_m = np.array([point for point in path_m if len(point) == 3]).reshape(-1, 3)
    return points_m[has_position(points_m)].astype(np.float32)


def _log_robot(recording: rr.RecordingStream, robot: RobotLog) -> None:
    urdf = ElementTree.parse(_DESCRIPTION / "urdf/pro/trifingerpro.urdf")
    for link in urdf.iter("link"):
        link[:] = link.findall("visual")
    with TemporaryDirectory() as folder:
        for mesh in urdf.iter("mesh"):
            source = _DESCRIPTION / mesh.attrib["filename"].removeprefix("package://robot_properties_fingers/")
            # Rerun takes a binary STL whose free header begins with "solid" for text, and fails.
            Path(folder, source.name).write_bytes(bytes(_STL_HEADER_BYTES) + source.read_bytes()[_STL_HEADER_BYTES:])
            mesh.set("filename", str(Path(folder, source.name)))
        urdf.write(path := Path(folder, "robot.urdf"))
        tree = UrdfTree.from_file_path(path, "world", static_transform_entity_path="world/fixed_joints")
        tree.log_to_recording(recording)
    recording.log(
        "world/mount", rr.Transform3D(parent_frame="tf#/world", child_frame=tree.root_link().name), static=True
    )
    rows = np.flatnonzero(np.isfinite(robot.position).all(axis=1))[::STRIDE_STEPS]
    joints = {joint.name: joint for joint in tree.joints()}
    for name, angles_rad in zip(_JOINTS, robot.position[rows].T, strict=True):
        columns = joints[name].compute_transform_columns(angles_rad, clamp=False)
        send(recording, f"world/joints/{name}", robot.step[rows], columns)


def _log_object(recording: rr.RecordingStream, job: Job, records: Sequence[Record]) -> None:
    """Solid as the controller estimated it, inside an outline of the camera's pose. Without records, that is solid."""
    captured = capture_steps(job)
    is_shown = has_pose(job.camera.raw_pose) & np.isfinite(captured)
    seen, estimated = (captured[is_shown], job.camera.raw_pose[is_shown]), estimated_poses(records)
    if len(seen[0]):
        recording.log("world/camera_pose", _outline(job.box, _CAMERA), static=True)
        _send_poses(recording, "world/camera_pose", *seen)
    if len((solid := estimated if len(estimated[0]) else seen)[0]):
        corners_m = (UNIT_FACES * job.box.half_size_m)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        mesh = rr.Mesh3D(vertex_positions=corners_m, vertex_colors=_COLOURS.repeat(6, axis=0), albedo_factor=_GLASS)
        recording.log("world/object", mesh, static=True)
        _send_poses(recording, "world/object", *solid)


def _log_goal(recording: rr.RecordingStream, goal: Goal) -> None:
    """An outline with a dot of each scored face's colour, or only a mark if any orientation will do."""
    if goal.orientation_counts:
        faces = scored_faces(goal.box)
        dots = rr.Points3D(UNIT_FACES[faces].mean(axis=1) * goal.box.half_size_m, colors=_COLOURS[faces], radii=0.005)
        recording.log("world/goal", _outline(goal.box, _GOAL), static=True)
        recording.log("world/goal/faces", dots, static=True)
    else:
        recording.log("world/goal", rr.Points3D([[0, 0, 0]], colors=_GOAL, radii=0.006), static=True)
    poses = np.hstack([goal.positions_m, np.tile(goal.xyzw, (len(goal.positions_m), 1))])
    _send_poses(recording, "world/goal", goal.start_steps, poses)


def _outline(box: Box, rgb: tuple[int, int, int]) -> rr.Boxes3D:
    return rr.Boxes3D(half_sizes=[box.half_size_m], colors=rgb, radii=0.0007)


def _send_poses(recording: rr.RecordingStream, entity: str, steps: Array, poses: Array) -> None:
    xyzw = poses[:, XYZW] / np.linalg.norm(poses[:, XYZW], axis=1, keepdims=True)
    send(recording, entity, steps, rr.Transform3D.columns(translation=poses[:, POSITION], quaternion=xyzw))
