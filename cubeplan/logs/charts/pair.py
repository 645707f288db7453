"""Two jobs on one set of axes."""

from collections.abc import Iterator, Sequence

import numpy as np

from cubeplan.logs.charts.canvas import BLUE, ORANGE, Chart, TimeAxis, finish, peaks, start_at_zero
from cubeplan.logs.job import Job
from cubeplan.logs.scoring import score_job
from cubeplan.robot.limits import STEP_S
from cubeplan.spatial import Array


def pair_charts(names: Sequence[str], jobs: Sequence[Job], axis: TimeAxis) -> Iterator[Chart]:
    for title, caption, curves in (
        ("Distance from the goal", "Where the top curves part, one job lost more.", list(map(_errors, jobs))),
        ("Effort", "The greatest of the nine joints.", list(map(_effort, jobs))),
    ):
        if labels := list(curves[0] | curves[1]):
            rows = axis.rows(len(labels), height_in=1.3)
            for axes, label in zip(rows, labels, strict=True):
                for name, job, values, colour in zip(names, jobs, curves, (BLUE, ORANGE), strict=True):
                    if label in values:
                        legend = "job " + "".join(filter(str.isprintable, name))[-40:]
                        axes.plot(*peaks(job.robot.step * STEP_S, values[label]), color=colour, label=legend)
                start_at_zero(axes, label)
            yield finish(title, caption, rows)


def _errors(job: Job) -> dict[str, Array]:
    if (scoring := score_job(job)) is None:
        return {}
    angle = {} if scoring.angle_rad is None else {"angle (°)": np.degrees(scoring.angle_rad)}
    return {"points lost": scoring.cost.cumsum(), "distance (mm)": scoring.distance_m * 1000, **angle}


def _effort(job: Job) -> dict[str, Array]:
    torques_nm, speeds_rad_s = (np.abs(values).max(axis=1) for values in (job.robot.applied.torque, job.robot.velocity))
    return {"torque (Nm)": torques_nm, "speed (rad/s)": speeds_rad_s}
