"""A job as a Rerun recording, with a layout for it."""

import io
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import rerun as rr
import rerun.blueprint as layout

from cubeplan.control.runtime.records import Record
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath, new_file
from cubeplan.logs.camera_log import CONFIDENCE
from cubeplan.logs.job import Job, read_images
from cubeplan.logs.replay import demosaic
from cubeplan.logs.scoring import score_job
from cubeplan.logs.summary import summarise
from cubeplan.logs.tracking import capture_steps
from cubeplan.logs.view.space import log_space
from cubeplan.logs.view.timeline import STRIDE_STEPS, TIMELINE, episode_time, send
from cubeplan.robot.limits import STEP_S
from cubeplan.spatial import Array

_CAMERAS = ("camera60", "camera180", "camera300")
_FINGERS = [f"finger {yaw}" for yaw in (0, 120, 240)]
_JOINTS = [f"{finger} {joint}" for finger in _FINGERS for joint in ("upper", "middle", "lower")]

Curve = tuple[str, Array, Array, list[str]]  # Its title, steps, values `[n, k]` and k names.


def write_recording(
    folder: AnyPath, job: Job, records: Sequence[Record], path: AnyPath, overwrite: bool = False
) -> None:
    if Path(path).suffix.lower() != ".rrd":
        raise CubeplanError(f"{path}: a recording's name must end in .rrd")
    curves, has_images = list(_curves(job, records)), job.camera.has_images
    with new_file(path, overwrite) as draft, rr.RecordingStream("cubeplan") as recording:
        recording.save(draft, default_blueprint=_layout([title for title, *_ in curves], has_images))
        recording.set_log_time_enabled(False)
        recording.send_recording_name(_printable(Path(folder).resolve().name))
        log_space(recording, job, records)
        _log_words(recording, folder, job, records)
        for title, steps, values, names in curves:
            recording.log(_curve_entity(title), rr.SeriesLines(names=names), static=True)
            send(recording, _curve_entity(title), steps, rr.Scalars.columns(scalars=values))
        if has_images:
            _log_images(recording, folder, job)
        recording.flush()  # Leaving the block would hide a full disk.


def _curves(job: Job, records: Sequence[Record]) -> Iterator[Curve]:
    robot, shown = job.robot, slice(None, None, STRIDE_STEPS)
    steps = robot.step[shown]
    if scoring := score_job(job):
        errors = {"distance (mm)": scoring.distance_m * 1000}
        errors |= {} if scoring.angle_rad is None else {"angle (°)": np.degrees(scoring.angle_rad)}
        yield "Error", steps, np.column_stack(list(errors.values()))[shown], list(errors)
        yield "Cost", steps, scoring.cost[shown, None], ["cost a step"]
    yield "Torque (Nm)", steps, robot.applied.torque[shown], _JOINTS
    yield "Speed (rad/s)", steps, robot.velocity[shown], _JOINTS
    yield "Tip force", steps, robot.tip_force[shown], _FINGERS
    if (inside := np.isfinite(captured := capture_steps(job))).any():
        yield "Confidence", captured[inside], job.camera.raw_pose[inside, CONFIDENCE, None], ["camera"]
    if records:
        plan_ms = np.array([[record.plan_ms] for record in records])
        yield "Planning (ms)", np.array([record.step for record in records]), plan_ms, ["planning"]


def _curve_entity(title: str) -> str:
    return "curves/" + title.partition(" (")[0].lower().replace(" ", "_")


def _log_words(recording: rr.RecordingStream, folder: AnyPath, job: Job, records: Sequence[Record]) -> None:
    summary = summarise(folder, job, records)
    story = _printable("\n".join(summary.explanation + summary.notes))
    recording.log("why", rr.TextDocument(story, media_type=rr.MediaType.TEXT), static=True)
    texts = [f"{e.kind.replace('_', ' ')}, {(e.end_step - e.start_step) * STEP_S:.2f} s" for e in summary.events]
    events = rr.TextLog.columns(text=texts, level=[rr.TextLogLevel.WARN] * len(texts))
    send(recording, "log/events", [event.start_step for event in summary.events], events)
    firsts = [next(run) for _, run in groupby(records, lambda record: record.stage)]
    stages = rr.TextLog.columns(text=[_printable(record.stage) for record in firsts])
    send(recording, "log/stages", [record.step for record in firsts], stages)


def _log_images(recording: rr.RecordingStream, folder: AnyPath, job: Job) -> None:
    for step, mosaics in zip(capture_steps(job), read_images(folder), strict=False):
        if np.isfinite(step):
            recording.set_time(TIMELINE, duration=episode_time(step))
            for camera, mosaic in zip(_CAMERAS, mosaics, strict=True):
                demosaic(mosaic).save(jpeg := io.BytesIO(), "JPEG", quality=80)
                recording.log(f"images/{camera}", rr.EncodedImage(contents=jpeg.getvalue(), media_type="image/jpeg"))


def _printable(text: str) -> str:
    """A file's name or a record may hold what UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _layout(titles: list[str], has_images: bool) -> layout.Blueprint:
    eye = layout.EyeControls3D(position=(0.12, -0.42, 0.25), look_target=(0, 0, 0.08), eye_up=(0, 0, 1))
    space = layout.Spatial3DView(
        origin="world", name="Scene", eye_controls=eye, line_grid=False, background=(245, 247, 250)
    )
    images = [layout.Spatial2DView(origin=f"images/{camera}", name=camera) for camera in _CAMERAS]
    left = layout.Vertical(space, layout.Horizontal(*images), row_shares=[3, 1]) if has_images else space
    plots = [layout.TimeSeriesView(origin=_curve_entity(title), name=title) for title in titles]
    words = layout.Tabs(
        layout.TextDocumentView(origin="why", name="Why"), layout.TextLogView(origin="log", name="Events")
    )
    right = layout.Vertical(words, plots[0], layout.Tabs(*plots[1:]))
    return layout.Blueprint(
        layout.Horizontal(left, right), layout.TimePanel(timeline=TIMELINE, state="collapsed"), collapse_panels=True
    )
