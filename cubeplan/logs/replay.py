"""A job as a video: the cameras' images, if it has any, above drawings of the scene and the cost."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cubeplan.control.runtime.records import Record
from cubeplan.files import AnyPath
from cubeplan.logs.camera_log import CONFIDENCE, POSITION, XYZW, has_pose
from cubeplan.logs.job import Job, read_images
from cubeplan.logs.scene import BACKGROUND, FAINT, FROM_ABOVE, FROM_THE_SIDE, INK, Scene, draw_scene
from cubeplan.logs.scoring import score_job
from cubeplan.logs.video import video_writer
from cubeplan.robot.limits import STEP_S
from cubeplan.spatial import Array
from cubeplan.task.pose import Pose

FRAMES_PER_S = 10
PANEL_PX = 320

_FRESH_S = 0.15  # An older frame means that the camera has fallen silent.
_COST_BOX_PX = np.array([20, 215, 300, 300])  # Left, top, right, bottom.
_COST_COLOUR = "#0072b2"


def write_replay(
    folder: AnyPath, job: Job, records: Sequence[Record], path: AnyPath, speed: int = 1, overwrite: bool = False
) -> None:
    """Show every hundredth step, or fewer at a higher `speed`."""
    rows, frames = _moments(job, round(speed / FRAMES_PER_S / STEP_S))
    images = _camera_panels(folder, frames) if job.camera.has_images else repeat([])
    status = _StatusPanel(job, records)
    with video_writer(path, FRAMES_PER_S, overwrite) as append:
        for row, frame, camera_panels in zip(rows, frames, images, strict=False):
            scene = _scene(job, row, frame)
            drawings = [draw_scene(scene, view, PANEL_PX) for view in (FROM_THE_SIDE, FROM_ABOVE)]
            strips = [camera_panels, [*drawings, status.draw(row, frame)]]
            append(np.vstack([np.hstack([np.asarray(panel) for panel in strip]) for strip in strips if strip]))


def demosaic(mosaic: Array) -> Image.Image:
    """The colour image in a mosaic of the cameras' pattern, which OpenCV calls BG and FFmpeg RGGB."""
    rows, columns = (side - side % 2 for side in mosaic.shape)
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(mosaic[:rows, :columns]), format="bayer_rggb8").to_image()


def _moments(job: Job, stride: int) -> tuple[Array, Array]:
    """The robot's row and the camera's frame (-1 for none) to show together, matched by capture time."""
    time_s, captured_s = job.robot.time_s, np.maximum.accumulate(job.camera.captured_s)
    rows = np.arange(0, len(time_s), stride)
    frames = np.searchsorted(captured_s, time_s[rows], side="right") - 1
    shown_s = np.append(captured_s, -np.inf)[frames]
    capture_rows = np.searchsorted(time_s, shown_s).clip(max=len(time_s) - 1)
    return np.where(time_s[rows] - shown_s < _FRESH_S, capture_rows, rows), np.maximum.accumulate(frames)


def _camera_panels(folder: AnyPath, wanted_frames: Array) -> Iterator[list[Image.Image]]:
    """The three images of each wanted frame, in one pass through the file."""
    yield from repeat([Image.new("RGB", (PANEL_PX, PANEL_PX))] * 3, int((wanted_frames < 0).sum()))
    for count, images in zip(np.bincount(wanted_frames[wanted_frames >= 0]), read_images(folder), strict=False):
        if count:
            yield from repeat([demosaic(image).resize((PANEL_PX, PANEL_PX)) for image in images], count)


def _scene(job: Job, row: int, frame: int) -> Scene:
    cube = None
    if frame >= 0 and has_pose(pose := job.scored_pose[frame]):
        cube = Pose.from_xyzw(pose[POSITION], pose[XYZW])
    angles_rad, goal = job.robot.position[row], job.goal
    if goal is None:
        return Scene(angles_rad, cube, goal=None, orientation_counts=False, box=job.box)
    return Scene(angles_rad, cube, goal.pose_at(job.robot.step[row]), goal.orientation_counts, job.box)


class _StatusPanel:
    """The numbers of the moment, above the whole job's cost with a cursor."""

    def __init__(self, job: Job, records: Sequence[Record]) -> None:
        self._job, self._scoring, self._records = job, score_job(job), records
        self._record_steps = np.array([record.step for record in records])
        self._font = ImageFont.load_default(16)
        self._backdrop = Image.new("RGB", (PANEL_PX, PANEL_PX), BACKGROUND)
        if self._scoring:
            self._scores = -self._scoring.cost.cumsum()
            self._draw_costs(self._scoring.cost)

    def draw(self, row: int, frame: int) -> Image.Image:
        image = self._backdrop.copy()
        draw, (left, top, right, bottom) = ImageDraw.Draw(image), _COST_BOX_PX.tolist()
        for line, (name, value) in enumerate(self._facts(row, frame)):
            draw.text((left, 20 + 26 * line), name, INK, self._font)
            draw.text((right, 20 + 26 * line), value, INK, self._font, anchor="ra")
        if self._scoring:
            x = left + (right - left) * row / len(self._job.robot)
            draw.line([x, top, x, bottom], INK)
        return image

    def _facts(self, row: int, frame: int) -> Iterator[tuple[str, str]]:
        job, step = self._job, self._job.robot.step[row]
        yield f"Step {step:,}", f"{step * STEP_S:.1f} s"
        if started := np.searchsorted(self._record_steps, step, side="right"):
            yield "Stage", " ".join(self._records[started - 1].stage.split())[:20]
        confidence = job.camera.raw_pose[frame, CONFIDENCE] if frame >= 0 else np.nan
        yield "Camera confidence", f"{confidence:.2f}" if np.isfinite(confidence) else "no pose"
        if self._scoring:
            yield "Distance to goal", f"{self._scoring.distance_m[row] * 1000:.1f} mm"
            if self._scoring.angle_rad is not None:
                yield "Angle to goal", f"{np.degrees(self._scoring.angle_rad[row]):.1f}°"
            yield "Score so far", f"{self._scores[row]:,.0f}"

    def _draw_costs(self, costs: Array) -> None:
        draw, (left, top, right, bottom) = ImageDraw.Draw(self._backdrop), _COST_BOX_PX.tolist()
        highest = max(costs.max(), 1e-3)
        sampled = costs[np.linspace(0, len(costs) - 1, right - left).astype(int)]
        draw.rectangle([left, top, right, bottom], outline=FAINT)
        draw.line(list(enumerate((bottom - (bottom - top) * sampled / highest).tolist(), left)), _COST_COLOUR, 2)
        draw.text((left, top - 20), f"Cost of a step, 0 to {highest:.3f}", _COST_COLOUR, ImageFont.load_default(13))
