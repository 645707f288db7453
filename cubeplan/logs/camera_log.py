"""`camera_data.dat`, version 1: three images and the tracked cube, ten times a second. It is always streamed."""

import gzip
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.logs.files import GZIP_SIZE_MODULUS, HEADER, open_log, read_count, read_exactly, unpacked_size
from cubeplan.spatial import Array

MAX_FRAMES = 6_000  # The logger keeps at most 4,500 of the longest episode.
MAX_IMAGE_SIDE = 720  # Real images have 270 or 540.
PLACEHOLDER_SIDE = 2
POSITION, XYZW, CONFIDENCE = slice(0, 3), slice(3, 7), 7  # The columns of a pose.

_VERSION = 1
_FRAME_START = struct.Struct("<diii")  # The publication time, then the first image's rows, columns and OpenCV type.
_NO_POSE = np.full(8, np.nan)
_FARTHEST = 1e3  # A greater coordinate is as useless as NaN, and could overflow.


@dataclass(frozen=True)
class CameraLog:
    """One row a frame. A pose is x, y, z (m), qx, qy, qz, qw and confidence; all NaN in a job without tracking."""

    published_s: Array  # [n], Unix time at which the controller could first see the frame
    captured_s: Array  # [n], Unix time at which the first camera took its image
    raw_pose: Array  # [n, 8]
    filtered_pose: Array  # [n, 8], the last pose that the tracker trusted
    image_shape: tuple[int, int] = (PLACEHOLDER_SIDE, PLACEHOLDER_SIDE)

    @classmethod
    def empty(cls) -> "CameraLog":
        return cls(np.empty(0), np.empty(0), np.empty((0, 8)), np.empty((0, 8)))

    def __len__(self) -> int:
        return len(self.published_s)

    @property
    def is_seen(self) -> Array:
        """[n], the frames in which the tracker found the object. In the others it repeats a pose, or has none."""
        return has_pose(self.raw_pose) & (self.raw_pose[:, CONFIDENCE] > 0)

    @property
    def has_images(self) -> bool:
        return min(self.image_shape) > PLACEHOLDER_SIDE

    def frame_at(self, time_s: Array) -> Array:
        """The newest frame published by each time, or -1 before the first."""
        # In milliseconds, as stored: rounding then cannot move a frame that is published exactly at a step.
        return np.searchsorted(np.maximum.accumulate(self.published_s) * 1000, time_s * 1000, side="right") - 1


@dataclass(frozen=True)
class Frame:
    published_s: float
    captured_s: Array  # [3], cameras 60, 180 and 300
    images: Array  # [3, rows, columns], Bayer mosaics
    poses: Array  # [2, 8], raw and filtered


def has_position(poses: Array) -> Array:
    """Which of these poses `[..., 8]` have a position that can be used."""
    return np.abs(poses[..., POSITION]).max(axis=-1) < _FARTHEST


def has_pose(poses: Array) -> Array:
    """Which of them have a rotation too. Until its first detection, the tracker publishes NaN for it."""
    largest = np.abs(poses[..., XYZW]).max(axis=-1)
    return has_position(poses) & (largest > 0) & (largest < _FARTHEST)


def read_camera_log(path: AnyPath) -> CameraLog:
    rows, image_shape = [], None
    for frame in read_frames(path):
        rows.append([frame.published_s, frame.captured_s[0], *frame.poses.flat])
        image_shape = frame.images.shape[1:]
    if image_shape is None:
        return CameraLog.empty()
    table = np.array(rows)
    return CameraLog(table[:, 0], table[:, 1], table[:, 2:10], table[:, 10:], image_shape)


def read_frames(path: AnyPath) -> Iterator[Frame]:
    path = Path(path)
    with open_log(path) as stream:
        count = read_count(stream, "camera", _VERSION, MAX_FRAMES)
        if count:
            layout = _detect_layout(read_exactly(stream, _FRAME_START.size), count, unpacked_size(path))
            stream.seek(HEADER.size)
            for index in range(count):
                yield _frame(np.frombuffer(read_exactly(stream, layout.itemsize), layout)[0], index)
        if stream.read(1):  # Reaching the end also checks gzip's checksum.
            raise CubeplanError(f"it goes on after the {count:,} frames in its header: a false count")


def write_camera_log(path: AnyPath, log: CameraLog) -> None:
    """Write the poses with black placeholder images."""
    entries = np.zeros(len(log), _layout(PLACEHOLDER_SIDE, PLACEHOLDER_SIDE, pose_count=2))
    entries["published_ms"] = log.published_s * 1000
    entries["cameras"]["shape"], entries["cameras"]["continuous"] = PLACEHOLDER_SIDE, True
    entries["cameras"]["captured_s"] = log.captured_s[:, None]
    entries["poses"] = np.stack([log.raw_pose, log.filtered_pose], axis=1)
    Path(path).write_bytes(gzip.compress(HEADER.pack(_VERSION, len(log)) + entries.tobytes()))


def _layout(rows: int, columns: int, pose_count: int) -> np.dtype[np.void]:
    image = [("shape", "<i4", 2), ("type", "<i4"), ("continuous", "u1"), ("pixels", "u1", (rows, columns))]
    camera = [*image, ("captured_s", "<f8")]
    return np.dtype([("published_ms", "<f8"), ("cameras", camera, 3), ("poses", "<f8", (pose_count, 8))])


def _detect_layout(frame_start: bytes, count: int, size: int) -> np.dtype[np.void]:
    """Only the size tells whether frames have poses. Checking it also refuses a bad gigabyte without unpacking it."""
    _, rows, columns, opencv_type = _FRAME_START.unpack(frame_start)
    if not (0 <= rows <= MAX_IMAGE_SIDE and 0 <= columns <= MAX_IMAGE_SIDE):
        raise CubeplanError(f"images of {columns}x{rows} pixels; the limit is {MAX_IMAGE_SIDE} a side")
    if opencv_type != 0:
        raise CubeplanError(f"images of OpenCV type {opencv_type}, not the cameras' type 0 (8-bit Bayer)")
    for pose_count in (2, 0):
        layout = _layout(rows, columns, pose_count)
        if (HEADER.size + count * layout.itemsize) % GZIP_SIZE_MODULUS == size:
            return layout
    raise CubeplanError(f"its size does not fit the {count:,} frames in its header: truncated, or a false count")


def _frame(entry: np.void, index: int) -> Frame:
    cameras, published_s = entry["cameras"], float(entry["published_ms"]) / 1000
    if (cameras["shape"] != cameras["pixels"].shape[1:]).any():
        raise CubeplanError(f"frame {index} is corrupt: its images differ in size from the first")
    if not np.isfinite([published_s, *cameras["captured_s"]]).all():
        raise CubeplanError(f"frame {index} has no valid timestamp")
    poses = entry["poses"] if len(entry["poses"]) else np.stack([_NO_POSE, _NO_POSE])
    return Frame(published_s, cameras["captured_s"], cameras["pixels"], poses)
