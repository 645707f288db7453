"""A job in a few numbers, with notes on whatever makes them less than they seem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cubeplan.control.runtime.records import Record, topic_of
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.logs.assumed_object import doubt_about
from cubeplan.logs.camera_log import CONFIDENCE, has_pose
from cubeplan.logs.job import Job
from cubeplan.logs.public.rrc2020 import is_archive
from cubeplan.logs.records_header import read_records_header, was_exploring
from cubeplan.logs.scoring import STALE_POSE_S, Scoring, judge_success, score_job
from cubeplan.logs.why.calibration import Calibration, figures_of, last_calibration
from cubeplan.logs.why.causes import Cause, blame_steps, count_points
from cubeplan.logs.why.events import Event, find_events
from cubeplan.logs.why.story import tell_story
from cubeplan.task.box import Box
from cubeplan.task.goal import Difficulty

_FIRST_VERSION_WITH_EVENTS = 2
_MAX_WARNINGS = 10


@dataclass(frozen=True)
class Summary:
    """The fields of `cubeplan logs summary --json`. None stands for what the job's files do not tell."""

    job: str
    steps: int
    duration_s: float
    camera_frames: int
    difficulty: Difficulty | None
    object: Box
    score: float | None
    scored_pose: str
    final_distance_m: float | None
    final_angle_rad: float | None
    success: bool | None
    ignored_goal: bool | None
    backend_error: bool | None
    user_returncode: int | None
    repeated_steps: int
    longest_repeat: int
    error_steps: int
    steps_without_pose: int | None
    zero_confidence_frames: int
    frames_without_pose: int
    camera_delay_s: float | None
    robot_name: str | None
    git_revision: str | None
    notes: list[str]
    explanation: list[str]
    causes: list[Cause]
    events: list[Event]
    calibration: Calibration | None

    @property
    def verdict(self) -> str:
        """Whether the object ended at its goal."""
        return "explored" if self.ignored_goal else {True: "yes", False: "no", None: "unknown"}[self.success]

    @property
    def exit_status(self) -> str:
        """Whether the robot and `run` got to the end, wherever they left the object."""
        # Either can cause the other: since 2021 the back end reports an error when `run` leaves early.
        faults = ["robot error"] if self.backend_error or self.error_steps else []
        faults += [f"exit {self.user_returncode}"] if self.user_returncode else []
        return ", ".join(faults) or ("unknown" if self.backend_error is None else "ok")


def summarise(path: AnyPath, job: Job, records: Sequence[Record] = ()) -> Summary:
    """It reads the job's records, unless it is given them."""
    robot, camera, scoring = job.robot, job.camera, score_job(job)
    header, records, record_notes = _read_records(path, records)
    if explored := was_exploring(header):
        record_notes += [
            "The job ignored its goal, because exploration was on. Its score says nothing of the controller."
        ]
    has_events = header.get("format_version", 0) >= _FIRST_VERSION_WITH_EVENTS
    events = find_events(job, scoring, records if has_events else [])
    calibration, causes, explanation = last_calibration(records), [], []
    if scoring:
        causes = count_points(blame_steps(job, scoring, events, explored), scoring, events)
        explanation = tell_story(job, scoring, events, causes, list(figures_of(calibration, job.box)))
    return Summary(
        job=str(path),
        steps=len(robot),
        duration_s=float(robot.time_s[-1] - robot.time_s[0]),
        camera_frames=len(camera),
        difficulty=job.goal.difficulty if job.goal else None,
        object=job.box,
        score=scoring.score if scoring else None,
        scored_pose="raw" if job.scored_on_raw_pose else "filtered",
        final_distance_m=float(scoring.distance_m[-1]) if scoring else None,
        final_angle_rad=float(scoring.angle_rad[-1]) if scoring and scoring.angle_rad is not None else None,
        success=judge_success(job, scoring) if scoring else None,
        ignored_goal=explored if header else None,
        backend_error=job.backend_error,
        user_returncode=job.user_returncode,
        repeated_steps=int(np.count_nonzero(robot.repetitions)),
        longest_repeat=int(robot.repetitions.max()),
        error_steps=int(np.count_nonzero(robot.error)),
        steps_without_pose=int(scoring.borrowed.sum()) if scoring else None,
        zero_confidence_frames=int((camera.raw_pose[:, CONFIDENCE] == 0).sum()),
        frames_without_pose=int((~has_pose(camera.raw_pose)).sum()),
        camera_delay_s=float(np.median(camera.published_s - camera.captured_s)) if len(camera) else None,
        robot_name=job.robot_name,
        git_revision=job.git_revision,
        notes=[*record_notes, *_robot_notes(job), *_score_notes(Path(path), job, scoring)],
        explanation=explanation,
        causes=causes,
        events=events,
        calibration=calibration,
    )


def _read_records(path: AnyPath, records: Sequence[Record]) -> tuple[dict[str, Any], Sequence[Record], list[str]]:
    """Their header, the records, and notes. Bad records do not spoil the score, which does not need them."""
    header: dict[str, Any] = {}
    try:
        if (header := read_records_header(path)) and not records:
            from cubeplan.logs.records import read_records  # It needs pydantic, which is slow to import.

            records = read_records(path)
    except CubeplanError as error:
        return header, [], [f"The controller's records cannot be read: {error}"]
    return header, records, list(_warning_notes(records))


def _warning_notes(records: Sequence[Record]) -> Iterator[str]:
    topics: dict[str, list[Record]] = {}
    for record in records:
        if record.warning:
            topics.setdefault(topic_of(record.warning), []).append(record)
    for first, *others in list(topics.values())[:_MAX_WARNINGS]:
        again = f" and at {len(others):,} more" if others else ""
        yield f"The controller warned at step {first.step:,}{again}: {first.warning!r:.500}"
    if len(topics) > _MAX_WARNINGS:
        yield f"{len(topics) - _MAX_WARNINGS:,} other warnings are in the job's records."


def _robot_notes(job: Job) -> Iterator[str]:
    robot = job.robot
    if job.measured_every > 1:
        yield f"The robot was observed every {job.measured_every} steps. The steps between are interpolated."
    if robot.step[0]:
        yield f"The log starts at step {robot.step[0]:,}, not 0."
    if len(rows := np.flatnonzero(robot.error)):
        message = robot.error_messages.get(int(rows[0]))
        yield f"The robot reported an error at step {robot.step[rows[0]]:,}" + (f": {message!r}" if message else ".")
    if job.backend_error:
        yield f"The job ended in a back-end error, so the score covers only the {len(robot):,} steps before it."


def _score_notes(path: Path, job: Job, scoring: Scoring | None) -> Iterator[str]:
    if path.is_file() and not is_archive(path):
        yield "No score: this is a robot log on its own. Name a job's folder to add the camera and the goal."
        return
    if job.goal is None:
        yield "No score: goal.json is missing or names no goal."
    if not len(job.camera):
        yield "No score: camera_data.dat is missing or has no frames."
        return
    if job.goal and scoring is None:
        yield "No score: no step has a usable cube pose."
    if scoring and scoring.borrowed.any():
        yield (
            f"{scoring.borrowed.sum():,} steps have no usable cube pose, which the platform's scorer rejects. "
            "Here they take the last usable pose, or else the first."
        )
    if doubt := doubt_about(job.box, job.camera):
        yield f"The {doubt}."
    yield from _silence_notes(job)
    if scoring and (blind := int((scoring.pose[:, CONFIDENCE] == 0).sum())):
        yield f"{blind:,} steps are scored on a pose of confidence 0, as on the platform."


def _silence_notes(job: Job) -> Iterator[str]:
    start_s, end_s = job.robot.time_s[0], job.robot.time_s[-1]
    published_s = np.sort(job.camera.published_s).clip(start_s, end_s)
    gaps_s = np.diff(published_s)
    if len(holes := np.flatnonzero(gaps_s > STALE_POSE_S)):
        longest = gaps_s.argmax()
        others = f", the longest of {len(holes)} holes" if len(holes) > 1 else ""
        yield (
            f"The camera's log has no frame for {gaps_s[longest]:,.1f} s from {published_s[longest] - start_s:,.1f} s "
            f"on{others}; the pose before a hole counts throughout it."
        )
    if (silence_s := end_s - job.camera.published_s.max()) > STALE_POSE_S:
        yield f"The camera's log ends {silence_s:,.1f} s before the robot's; its last pose counts from then on."
