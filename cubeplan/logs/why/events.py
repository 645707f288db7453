"""What went wrong in a job, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cubeplan.control.runtime.records import Record
from cubeplan.logs.camera_log import has_position
from cubeplan.logs.job import Job
from cubeplan.logs.robot_log import RobotLog
from cubeplan.logs.scoring import Scoring
from cubeplan.logs.why.handling import infer_drops_and_slips, infer_stalls
from cubeplan.logs.why.spans import Span, covering, spans_of
from cubeplan.robot.limits import MAX_TORQUE_NM, STEP_S
from cubeplan.spatial import Array

Kind = Literal["drop", "slip", "stall", "saturation", "late_plan", "camera_gap"]
Source = Literal["records", "logs"]

_SATURATED_SHARE = 0.98
_JOIN_STEPS, _LEAST_SATURATED_STEPS = 100, 250  # Any quick move saturates a motor for a moment.
_FRAME_PERIOD_S, _CAMERA_GAP_S = 0.1, 0.35  # Two lost frames in a row are ordinary.
_SPARE_STEPS = 20


@dataclass(frozen=True)
class Event:
    kind: Kind
    start_step: int
    end_step: int  # The first step after it.
    source: Source  # Whether the controller recorded it, or it is inferred from the platform's logs.


def find_events(job: Job, scoring: Scoring | None, records: Sequence[Record]) -> list[Event]:
    """In order of time. `records` must be of a version that has events; without any, all are inferred."""
    robot = job.robot
    saturated = spans_of(is_saturated(robot), _JOIN_STEPS, _LEAST_SATURATED_STEPS)
    inferred: dict[Kind, list[Span]] = {"saturation": saturated, "camera_gap": _camera_gaps(job)}
    recorded = dict(_recorded(robot, records)) if records else {}
    # A late control loop leaves no record of its own, so this is inferred in any case.
    overdue = _is_overdue(robot) & ~covering(recorded.get("late_plan", []), len(robot))
    inferred["late_plan"] = spans_of(overdue, _JOIN_STEPS)
    if not records:
        inferred["drop"], inferred["slip"] = infer_drops_and_slips(job)
    # The controller may also be content with a poor pose, and so record nothing.
    noticed = covering([*recorded.get("drop", []), *recorded.get("stall", [])], len(robot))
    inferred["stall"] = [span for span in infer_stalls(scoring) if not noticed[slice(*span)].any()] if scoring else []
    first = int(robot.step[0])
    sources: dict[Source, dict[Kind, list[Span]]] = {"records": recorded, "logs": inferred}
    events = [
        Event(kind, first + start, first + end, source)
        for source, found in sources.items()
        for kind, spans in found.items()
        for start, end in spans
    ]
    return sorted(events, key=lambda event: event.start_step)


def rows_of(events: Sequence[Event], kind: Kind, robot: RobotLog) -> list[Span]:
    first = int(robot.step[0])
    return [(event.start_step - first, event.end_step - first) for event in events if event.kind == kind]


def is_saturated(robot: RobotLog) -> Array:
    """The steps at which any motor gives all that the driver allows."""
    return np.fmax.reduce(np.abs(robot.applied.torque), axis=1) >= _SATURATED_SHARE * MAX_TORQUE_NM


def _recorded(robot: RobotLog, records: Sequence[Record]) -> Iterator[tuple[Kind, list[Span]]]:
    """What a record says holds until the next."""
    newest = np.searchsorted([record.step for record in records], robot.step, side="right")
    flags: dict[Kind, list[bool]] = {
        "drop": ["drop" in record.events for record in records],
        "stall": ["stall" in record.events for record in records],
        "late_plan": ["late_plan" in record.events for record in records],
        "slip": [record.slipping and record.stage != "reach" for record in records],
    }
    for kind, is_so in flags.items():
        yield kind, spans_of(np.append(False, is_so)[newest], _JOIN_STEPS)


def _is_overdue(robot: RobotLog) -> Array:
    """The steps that repeat an action for much longer than this controller usually does."""
    last_uses = robot.repetitions[np.append(robot.repetitions[1:] == 0, True)]
    return robot.repetitions > 2 * np.median(last_uses) + _SPARE_STEPS


def _camera_gaps(job: Job) -> list[Span]:
    """From when a pose was due until the next that the tracker really saw."""
    camera, time_s = job.camera, job.robot.time_s
    if not has_position(camera.raw_pose).any():
        return []  # The job ran no tracker.
    seen_s = np.sort(np.append(camera.published_s[camera.is_seen], time_s[0]))
    age_s = time_s - seen_s[(np.searchsorted(seen_s, time_s, side="right") - 1).clip(min=0)]
    return spans_of(age_s > _FRAME_PERIOD_S, least=round((_CAMERA_GAP_S - _FRAME_PERIOD_S) / STEP_S))
