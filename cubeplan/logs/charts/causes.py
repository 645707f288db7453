"""The cost of each step in the colour of its cause, above the events."""

from collections.abc import Iterator

import numpy as np

from cubeplan.logs.charts.canvas import BLUE, GREEN, GREY, INK, ORANGE, Chart, TimeAxis, finish, start_at_zero
from cubeplan.logs.job import Job
from cubeplan.logs.scoring import score_job
from cubeplan.logs.summary import Summary
from cubeplan.logs.why.causes import CAUSES, blame_steps
from cubeplan.logs.why.story import NAMES
from cubeplan.robot.limits import STEP_S

_COLOURS = {
    **{"approach": GREY, "exploration": GREY, "holding": GREEN, "drop": ORANGE, "slip": "#e69f00", "stall": "#cc79a7"},
    **{"saturation": BLUE, "late_plan": INK, "camera_gap": "#56b4e9"},
}
_LEAST_WIDTH = 0.003  # Of the axis, so that a brief event shows.
_FEWEST_ROWS = 3  # A lone kind of event would fill the chart.
_MOST_LABELS = 5  # They fill a line. The rows of events name the other colours.


def causes_chart(title: str, job: Job, summary: Summary, axis: TimeAxis) -> Iterator[Chart]:
    """Nothing for a job without a score."""
    if (scoring := score_job(job)) is None:
        return
    kinds = [kind for kind in NAMES if any(event.kind == kind for event in summary.events)]
    costs, *below = rows = axis.rows(1 + bool(kinds), height_in=1.5)
    blame = blame_steps(job, scoring, summary.events, bool(summary.ignored_goal))
    starts = np.flatnonzero(np.append(True, (np.diff(scoring.cost) != 0) | (np.diff(blame) != 0)))
    edges_s = np.append(job.robot.step[starts], job.robot.step[-1] + 1) * STEP_S
    named = sorted(summary.causes, key=lambda cause: cause.kind in kinds)[:_MOST_LABELS]
    for cause in summary.causes:
        values = scoring.cost[starts] * (blame[starts] == CAUSES.index(cause.kind))
        label = f"{NAMES[cause.kind]}: {cause.points:,.0f}" if cause in named else None
        costs.stairs(values, edges_s, fill=True, color=_COLOURS[cause.kind], linewidth=0, label=label)
    start_at_zero(costs, "cost a step")
    least_steps = _LEAST_WIDTH * (axis.end_step - axis.first_step)
    for axes in below:
        for row, kind in enumerate(kinds):
            spans = [
                (e.start_step, max(e.end_step - e.start_step, least_steps)) for e in summary.events if e.kind == kind
            ]
            bars = [(start * STEP_S, width * STEP_S) for start, width in spans]
            axes.broken_barh(bars, (row - 0.3, 0.6), color=_COLOURS[kind], linewidth=0)
        axes.set_yticks(range(len(kinds)), [kind.replace("_", " ") for kind in kinds])
        axes.set_ylim(max(len(kinds), _FEWEST_ROWS) - 0.5, -0.5)
    caption = "The area is the score. Each step is charged to one cause: a drop or stall, until progress resumes."
    yield finish(title, caption + " Below are the events." * bool(kinds), rows)
