"""A job of the Real Robot Challenge 2020 dataset: a zipped Zarr group, read in place."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.logs.assumed_object import doubt_about
from cubeplan.logs.camera_log import MAX_FRAMES, MAX_IMAGE_SIDE, CameraLog
from cubeplan.logs.public.publication import publication_times_s
from cubeplan.logs.public.stores import plain_shape, reading_store
from cubeplan.logs.robot_log import MAX_STEPS, Actions, RobotLog
from cubeplan.spatial import Array
from cubeplan.task.box import Box
from cubeplan.task.goal import Goal, goal_from_portal

_POSE_WIDTHS = {"position": 3, "orientation": 4, "confidence": 1}
_LATEST_S = 1e11  # A greater Unix time is in milliseconds. The platform uses both units.


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def read_archive(path: Path, box: Box) -> tuple[RobotLog, CameraLog, Goal | None, str | None]:
    """The logs, the goal and the robot's name. No image is unpacked."""
    with _open(path) as group:
        robot = _robot_log(group)
        camera = _camera_log(group, robot.time_s)
        if doubt := doubt_about(box, camera):
            raise CubeplanError(f"its {doubt}")
        goal, name = group.attrs.get("goal"), group.attrs.get("robot_name")
        has_level = isinstance(goal, dict) and "difficulty" in goal
        return robot, camera, goal_from_portal(goal, box=box) if has_level else None, name and str(name)


def read_images(path: Path) -> Iterator[Array]:
    with _open(path) as group:
        _image_shape(group)
        images = group["images"]
        for start in range(0, len(images), images.chunks[0]):
            yield from images[start : start + images.chunks[0]].astype(np.uint8, copy=False)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with reading_store(path):
        import zarr

        with zarr.ZipStore(str(path), mode="r") as store:
            if ".zgroup" not in store:
                raise CubeplanError("not a job of the 2020 dataset, which is a Zarr group; unpack any other archive")
            yield zarr.Group(store, read_only=True)


def _table(group: Any, name: str, rows: int, *widths: int) -> Array:
    """An array as `[rows, width]`, where it has one of these widths."""
    shape = plain_shape(group.store, name)
    if shape[0] != rows or math.prod(shape[1:]) not in widths:
        raise CubeplanError(f"{name} has the shape {shape}, not ({rows}, {widths[0]})")
    array = group[name]
    if array.nchunks_initialized < array.nchunks:  # Zarr would fill the holes in silently.
        raise CubeplanError(f"parts of {name} are missing; download it again")
    return array[:].astype(float, copy=False).reshape(rows, math.prod(shape[1:]))


def _count(group: Any, name: str, limit: int) -> int:
    count = plain_shape(group.store, name)[0]
    if count > limit:
        raise CubeplanError(f"{name} has {count:,} entries, over the limit of {limit:,}")
    return count


def _seconds(times: Array) -> Array:
    return np.where(times > _LATEST_S, times / 1000, times)


def _robot_log(group: Any) -> RobotLog:
    steps = _count(group, "time_index", MAX_STEPS)

    def optional(name: str, width: int = 9) -> Array:
        is_there = f"{name}/.zarray" in group.store
        return _table(group, name, steps, width) if is_there else np.full((steps, width), np.nan)

    def actions(name: str) -> Actions:
        targets = (optional(f"{name}/{part}") for part in ("position", "position_kp", "position_kd"))
        return Actions(_table(group, f"{name}/torque", steps, 9), *targets)

    return RobotLog(
        step=_table(group, "time_index", steps, 1)[:, 0].astype(int),
        time_s=_seconds(_table(group, "timestamp", steps, 1)[:, 0]),
        repetitions=np.zeros(steps, int),
        error=np.zeros(steps, int),
        position=_table(group, "observation/position", steps, 9),
        velocity=_table(group, "observation/velocity", steps, 9),
        torque=_table(group, "observation/torque", steps, 9),
        tip_force=optional("observation/tip_force", 3),
        desired=actions("desired_action"),
        applied=actions("applied_action"),
    )


def _camera_log(group: Any, time_s: Array) -> CameraLog:
    frames = _count(group, "image_timestamps", MAX_FRAMES)
    captured_s = _seconds(_table(group, "image_timestamps", frames, 3, 1)[:, 0])
    newest_frames = _table(group, "map_robot_to_camera_index", len(time_s), 1)[:, 0]
    if not np.isfinite(captured_s).all():
        raise CubeplanError("a frame has no valid timestamp")
    if not ((np.diff(newest_frames) >= 0).all() and newest_frames[-1] < frames):
        raise CubeplanError(f"map_robot_to_camera_index must rise, and stay under its {frames:,} frames")
    raw, filtered = (
        np.hstack([_table(group, f"{pose}/{part}", frames, width) for part, width in _POSE_WIDTHS.items()])
        for pose in ("object_pose", "filtered_object_pose")
    )
    published_s = publication_times_s(time_s, newest_frames, captured_s)
    return CameraLog(published_s, captured_s, raw, filtered, _image_shape(group))


def _image_shape(group: Any) -> tuple[int, int]:
    shape = plain_shape(group.store, "images")
    if len(shape) != 4 or shape[1] != 3 or max(shape[2:]) > MAX_IMAGE_SIDE:
        raise CubeplanError(f"images has the shape {shape}, not three mosaics a frame of up to {MAX_IMAGE_SIDE} a side")
    return shape[2], shape[3]
