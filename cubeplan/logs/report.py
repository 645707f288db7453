"""A job as one HTML page that needs no other file and no network."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cubeplan.control.runtime.records import Record
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath, new_file
from cubeplan.logs.charts.canvas import LEFT_EDGE, RIGHT_EDGE, STYLE, Chart, TimeAxis
from cubeplan.logs.charts.causes import causes_chart
from cubeplan.logs.charts.job import JobCharts
from cubeplan.logs.job import Job
from cubeplan.logs.summary import Summary, summarise
from cubeplan.logs.why.calibration import figures_of
from cubeplan.robot.limits import STEP_S


def write_report(folder: AnyPath, job: Job, records: Sequence[Record], path: AnyPath, overwrite: bool = False) -> None:
    summary, axis = summarise(folder, job, records), TimeAxis(int(job.robot.step[0]), int(job.robot.step[-1]) + 1)
    write_page(
        "report.html",
        path,
        overwrite,
        axis,
        chain(causes_chart("Where the points went", job, summary, axis), JobCharts(job, records, axis)),
        name=Path(folder).resolve().name,
        summary=summary,
        headlines=list(headlines(summary)),
        figures=list(figures_of(summary.calibration, job.box)),
        details=list(_details(job, summary, records)),
        has_records=bool(records),
    )


def write_page(
    template: str, path: AnyPath, overwrite: bool, axis: TimeAxis, charts: Iterable[Chart], **content: Any
) -> None:
    """`charts` should be lazy: they are drawn here, in the report's style, once `path` is known to be free."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise CubeplanError(f"{path}: a report's name must end in .html")
    environment = Environment(
        loader=PackageLoader("cubeplan.logs", "pages"), autoescape=True, undefined=StrictUndefined
    )
    cursor = {
        "left": LEFT_EDGE,
        "right": RIGHT_EDGE,
        "first": axis.first_step,
        "steps": axis.end_step - axis.first_step,
    }
    with new_file(path, overwrite) as draft, matplotlib.rc_context(STYLE):
        page = environment.get_template(template).render(charts=list(charts), axis=cursor, **content)
        draft.write_text(page, encoding="utf-8", errors="replace")


def headlines(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Score", "none" if summary.score is None else f"{summary.score:,.1f}"
    yield "Success", summary.verdict
    yield "Difficulty", str(summary.difficulty or "no goal")
    yield "Steps", f"{summary.steps:,}"
    if summary.final_distance_m is not None:
        yield "Final distance", f"{summary.final_distance_m * 1000:.1f} mm"
    if summary.final_angle_rad is not None:
        yield "Final angle", f"{np.degrees(summary.final_angle_rad):.1f}°"
    yield "Exit status", summary.exit_status


def _details(job: Job, summary: Summary, records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    yield "Object", str(job.box)
    if job.goal and len(job.goal.positions_m) > 1:
        yield "Goal", f"{len(job.goal.positions_m)} positions in turn"
    elif job.goal:
        yield "Goal position", ", ".join(f"{value * 1000:.1f}" for value in job.goal.positions_m[0]) + " mm"
        if job.goal.orientation_counts:
            yield "Goal orientation (xyzw)", ", ".join(f"{value:.3f}" for value in job.goal.xyzw)
    yield "Duration by the clock", f"{summary.duration_s:,.2f} s"
    yield "Repeated steps", f"{summary.repeated_steps:,}, at most {summary.longest_repeat:,} in a row"
    yield "Camera frames", f"{summary.camera_frames:,}, of which {summary.zero_confidence_frames:,} at confidence 0"
    if summary.camera_delay_s is not None:
        yield "Camera delay", f"median {summary.camera_delay_s * 1000:.0f} ms"
    if records:
        yield "Control steps", f"{len(records):,}, {len(records) / (summary.steps * STEP_S):.1f} a second"
    if plan_ms := [record.plan_ms for record in records if record.plan]:
        yield "Planning time", f"median {np.median(plan_ms):.1f} ms, longest {max(plan_ms):.1f} ms"
    if summary.robot_name:
        yield "Robot", summary.robot_name
    if summary.git_revision:
        yield "Revision", summary.git_revision
