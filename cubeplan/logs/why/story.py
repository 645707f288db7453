"""A few plain sentences: how the job went, what cost the most, and what probably lies behind it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cubeplan.logs.job import Job
from cubeplan.logs.robot_log import RobotLog
from cubeplan.logs.scoring import Scoring, judge_success
from cubeplan.logs.why.calibration import Figure
from cubeplan.logs.why.causes import Cause
from cubeplan.logs.why.events import Event, is_saturated, rows_of
from cubeplan.logs.why.grip import friction_in_use
from cubeplan.logs.why.spans import covering
from cubeplan.robot.limits import STEP_S

NAMES = {
    "approach": "moving to the goal",
    "holding": "holding at the goal",
    "exploration": "exploration",
    "drop": "drops",
    "slip": "slips",
    "stall": "stalls",
    "saturation": "saturated motors",
    "late_plan": "late plans",
    "camera_gap": "camera gaps",
}

_MOST_CAUSES, _LEAST_SHARE = 3, 0.1
_OFTEN_SATURATED, _OFTEN = 0.35, 0.15  # Shares of the time.
_SEVERAL, _MANY_SLIPS = 2, 10
_LOW_FRICTION = 0.4
_SILENT_STEPS = 1000


def tell_story(
    job: Job, scoring: Scoring, events: Sequence[Event], causes: Sequence[Cause], figures: Sequence[Figure]
) -> list[str]:
    if causes[0].kind == "exploration":
        return ["Exploration was on, so the controller followed goals of its own. To score, set exploration.mode=none."]
    suspects = *_suspects(job, scoring, events, figures), *_delays(job.robot, events)
    return [_outcome(job, scoring), *_costs(scoring, causes), *suspects]


def pooled_sentence(causes_of_jobs: Sequence[Sequence[Cause]]) -> str:
    """What cost the most over several jobs. Empty if nothing did."""
    points = Counter[str]()
    for causes in causes_of_jobs:
        points.update({cause.kind: round(cause.points) for cause in causes})
    if not (total := points.total()):
        return ""
    parts = [f"{NAMES[kind]} {part:,} ({part / total:.0%})" for kind, part in (+points).most_common(_MOST_CAUSES)]
    scored = sum(map(bool, causes_of_jobs))
    return f"Over {scored} scored job{'s' * (scored != 1)}, the most points went on: {', '.join(parts)}."


def _outcome(job: Job, scoring: Scoring) -> str:
    at_goal, ending = scoring.is_at_goal, _ending(job, scoring)
    if not at_goal.any():
        return f"The object never reached its goal.{ending}"
    first = int(at_goal.argmax())
    return (
        f"The object reached its goal after {first * STEP_S:.1f} s, "
        f"and was there for {at_goal[first:].mean():.0%} of the time that was left.{ending}"
    )


def _ending(job: Job, scoring: Scoring) -> str:
    """It follows the verdict on success, which the last pose alone may contradict."""
    if (success := judge_success(job, scoring)) is None:
        return " The camera did not see where it ended."
    if success:
        return ""
    if scoring.is_at_goal[-1]:
        return " Its last pose is at the goal, but most of those just before it are not."
    return f" It ended {_error(scoring, slice(-1, None))} away."


def _error(scoring: Scoring, rows: slice | np.ndarray) -> str:
    angle = "" if scoring.angle_rad is None else f" and {np.degrees(scoring.angle_rad[rows].mean()):.0f}°"
    return f"{scoring.distance_m[rows].mean() * 1000:.0f} mm{angle}"


def _costs(scoring: Scoring, causes: Sequence[Cause]) -> Iterator[str]:
    total = -scoring.score
    for cause in causes[:_MOST_CAUSES]:
        if total > 0 and cause.points >= _LEAST_SHARE * total:
            name, tail = NAMES[cause.kind].capitalize(), f"over {cause.duration_s:.1f} s"
            if cause.kind in ("drop", "stall"):
                name = f"{cause.events} {cause.kind}{'s' * (cause.events != 1)}"
                tail = f"in the {cause.duration_s:.1f} s that passed without new progress"
            elif cause.kind == "holding":
                tail = f"on average {_error(scoring, scoring.is_at_goal)} off by the camera"
            yield f"{name} cost {cause.points:,.0f} points ({cause.points / total:.0%}), {tail}."


def _suspects(job: Job, scoring: Scoring, events: Sequence[Event], figures: Sequence[Figure]) -> Iterator[str]:
    robot, counts, away = job.robot, Counter(event.kind for event in events), ~scoring.is_at_goal
    struggled = counts["drop"] + counts["stall"] >= _SEVERAL
    friction = friction_in_use(job) if counts["drop"] >= _SEVERAL or counts["slip"] >= _MANY_SLIPS else None
    if is_slippery := friction is not None and friction < _LOW_FRICTION:
        yield (
            "Probably the fingertips have too little friction: they lost their hold at a sideways force of about "
            f"{friction:.2f} times their pressing force, where the simulator's fingertips bear 0.5."
        )
    faults = [figure for figure in figures if figure.fault and not (is_slippery and figure.needs_grip)]
    for figure in faults:
        yield f"Probably {figure.fault}: the measured {figure.name} is {figure.measured}, and {figure.usual} is usual."
    if struggled and away.any() and not is_slippery:
        if (saturated := is_saturated(robot)[away].mean()) > _OFTEN_SATURATED:
            motors = "" if figures else "weak motors, "  # The figures would have shown those.
            guess = "" if faults else f" Suspect {motors}a heavy or slippery object, or a goal that is hard to reach."
            yield f"A motor was at its torque limit for {saturated:.0%} of the time away from the goal.{guess}"
        elif counts["drop"] >= _SEVERAL and not faults:
            yield "The motors mostly had torque to spare, so suspect too little friction or too light a grip."


def _delays(robot: RobotLog, events: Sequence[Event]) -> Iterator[str]:
    in_gap, is_late = (covering(rows_of(events, kind, robot), len(robot)) for kind in ("camera_gap", "late_plan"))
    if (gaps := in_gap.mean()) > _OFTEN:
        yield f"The camera stalls or loses the object: a new pose was overdue for {gaps:.0%} of the time."
    if (silent_steps := int(robot.repetitions[-1])) > _SILENT_STEPS:  # It has ended or hangs, and is not slow.
        is_late[-silent_steps:] = False
        yield f"The controller sent no action in the last {silent_steps * STEP_S:.1f} s, so the robot repeated one."
    if (late := is_late.mean()) > _OFTEN:
        yield f"The controller is too slow for its computer: plans or actions were late for {late:.0%} of the time."
