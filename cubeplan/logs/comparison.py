"""Two jobs side by side, as one HTML page."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.logs.charts.canvas import TimeAxis
from cubeplan.logs.charts.causes import causes_chart
from cubeplan.logs.charts.pair import pair_charts
from cubeplan.logs.job import Job, read_job
from cubeplan.logs.records_header import read_records_header
from cubeplan.logs.report import headlines, write_page
from cubeplan.logs.summary import Summary, summarise
from cubeplan.logs.why.calibration import figures_of
from cubeplan.logs.why.story import NAMES
from cubeplan.task.box import CUBE, Box

Row = tuple[str, str, str]  # A label, and each job's value.


def write_comparison(first: AnyPath, second: AnyPath, path: AnyPath, overwrite: bool = False, box: Box = CUBE) -> None:
    folders = [Path(first), Path(second)]
    names = [folder.resolve().name for folder in folders]
    names = list(map(str, folders)) if names[0] == names[1] else names
    jobs = [read_job(folder, box) for folder in folders]
    summaries = [summarise(folder, job) for folder, job in zip(folders, jobs, strict=True)]
    pairs = list(zip(names, jobs, summaries, strict=True))
    axis = TimeAxis(min(int(job.robot.step[0]) for job in jobs), max(int(job.robot.step[-1]) for job in jobs) + 1)
    causes = (causes_chart(f"Where the points went in job {name}", job, summary, axis) for name, job, summary in pairs)
    ran = [dict(_what_ran(folder)) for folder in folders]
    tables = {
        "Result": _rows([dict(headlines(summary)) for summary in summaries]),
        "Points lost": _rows([{NAMES[c.kind]: f"{c.points:,.0f}" for c in summary.causes} for summary in summaries]),
        "Settings that differ": [row for row in _rows(ran) if row[1] != row[2] and all(ran)],
        "The robot, as measured": _rows(
            [{f.name: f.measured for f in figures_of(summary.calibration, job.box)} for _, job, summary in pairs]
        ),
    }
    content = {"names": names, "summaries": summaries, "tables": tables, "verdict": _verdict(names, jobs, summaries)}
    write_page("comparison.html", path, overwrite, axis, chain(pair_charts(names, jobs, axis), *causes), **content)


def _verdict(names: Sequence[str], jobs: Sequence[Job], summaries: Sequence[Summary]) -> Iterator[str]:
    first, second = summaries
    if first.score is None or second.score is None:
        yield "The scores cannot be compared, as a job has none."
        return
    better, worse = (0, 1) if first.score >= second.score else (1, 0)
    if (lead := abs(first.score - second.score)) < 1:
        yield "The scores are within a point of each other."
    else:
        points = [{cause.kind: cause.points for cause in summary.causes} for summary in summaries]
        extra, kind = max((lost - points[better].get(kind, 0.0), kind) for kind, lost in points[worse].items())
        yield f"Job {names[worse]} lost {lead:,.0f} points more than job {names[better]}."
        yield f"The largest difference is in {NAMES[kind]}: {extra:,.0f} points."
    if first.steps != second.steps:
        yield "The jobs differ in length, so their scores are not comparable as they stand."
    goals = [job.goal and job.goal.to_portal() for job in jobs]
    if goals[0] != goals[1]:
        yield "The goals differ, which alone can explain a difference."
    if first.object != second.object:
        yield f"The objects differ: {first.object}, against {second.object}."


def _rows(columns: Sequence[Mapping[str, str]]) -> list[Row]:
    first, second = columns
    return [(label, first.get(label, "-"), second.get(label, "-")) for label in {**first, **second}]


def _what_ran(folder: Path) -> Iterator[tuple[str, str]]:
    """The weights, and each setting by the name that `--set` takes."""
    try:
        header = read_records_header(folder)
    except CubeplanError:  # The job's notes say so.
        return
    if "weights_sha256" in header:
        yield "weights", json.dumps(header["weights_sha256"])
    for section, values in header.get("settings", {}).items():
        for name, value in values.items() if isinstance(values, dict) else [("", values)]:
            yield f"{section}.{name}".rstrip("."), json.dumps(value)
