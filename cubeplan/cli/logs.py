"""`cubeplan logs`: what happened in a job."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.cli.options import JobObject, box_from
from cubeplan.errors import CubeplanError

if TYPE_CHECKING:
    from cubeplan.control.runtime.records import Record
    from cubeplan.logs.job import Job
    from cubeplan.logs.summary import Summary

app = typer.Typer(help="Summarise, export, replay, report and view job logs.", no_args_is_help=True)

JobPath = Annotated[Path, typer.Argument(metavar="JOB", help="A job folder, a robot log, or a public job.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


@app.command()
def summary(
    jobs: Annotated[list[Path], typer.Argument(metavar="JOB...", help="Jobs, folders of jobs, or public datasets.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object a job.")] = False,
    job_object: JobObject = None,
) -> None:
    """Print what cost the most, and each job's score and health. A bad job is reported, and the exit status is 1."""
    from cubeplan.logs.job import read_jobs
    from cubeplan.logs.summary import summarise

    errors: list[CubeplanError] = []
    # Holds no job while the next is read.
    summaries = list(starmap(summarise, read_jobs(jobs, errors.append, box_from(job_object))))
    if as_json:
        typer.echo(json.dumps([asdict(summary) for summary in summaries], indent=2))
    elif summaries:
        _print_table(summaries)
    for error in errors:
        typer.echo(f"error: {error}", err=True)
    raise typer.Exit(1 if errors else 0)


@app.command()
def export(
    job: JobPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .npz file.")],
    overwrite: Overwrite = False,
    job_object: JobObject = None,
) -> None:
    """Write a job's steps and camera frames as CSV or NPZ."""
    from cubeplan.logs.export import export_job
    from cubeplan.logs.job import read_job

    for path in export_job(read_job(job, box_from(job_object)), output, overwrite):
        typer.echo(f"Wrote {path}")


@app.command()
def replay(
    job: JobPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .mp4 or .gif file.")] = Path("replay.mp4"),
    speed: Annotated[int, typer.Option(min=1, max=100, help="Play this many times faster.")] = 1,
    overwrite: Overwrite = False,
    job_object: JobObject = None,
) -> None:
    """Write a video of the cameras' images, the fingers, the cube and its goal."""
    with needing_extra("show"):
        from cubeplan.logs.replay import write_replay

    write_replay(job, *_read(job, job_object), output, speed, overwrite)
    typer.echo(f"Wrote {output}")


@app.command()
def report(
    job: JobPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .html file.")] = Path("report.html"),
    against: Annotated[Path | None, typer.Option(metavar="JOB", help="Compare it with this job.")] = None,
    overwrite: Overwrite = False,
    job_object: JobObject = None,
) -> None:
    """Write one self-contained HTML page: what cost the most, and charts."""
    with needing_extra("show"):
        from cubeplan.logs.comparison import write_comparison
        from cubeplan.logs.report import write_report

    if against:
        write_comparison(job, against, output, overwrite, box_from(job_object))
    else:
        write_report(job, *_read(job, job_object), output, overwrite)
    typer.echo(f"Wrote {output}")


@app.command()
def view(
    job: JobPath,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write this .rrd file instead.")] = None,
    overwrite: Overwrite = False,
    job_object: JobObject = None,
) -> None:
    """Open a job in Rerun: the robot, the object, its goal, plans, images and curves on one timeline."""
    with needing_extra("view"):
        from cubeplan.logs.view.recording import write_recording
        from cubeplan.logs.view.viewer import show_job

    if output:
        write_recording(job, *_read(job, job_object), output, overwrite)
        typer.echo(f"Wrote {output}")
    else:
        show_job(job, *_read(job, job_object))


def _read(path: Path, job_object: JobObject) -> "tuple[Job, list[Record]]":
    """Damaged records must not cost the rest of a job."""
    from cubeplan.logs.job import read_job
    from cubeplan.logs.records import read_records

    job = read_job(path, box_from(job_object))
    try:
        return job, read_records(path)
    except CubeplanError as error:
        typer.echo(f"warning: {error}; going on without the controller's records", err=True)
        return job, []


def _print_table(summaries: Sequence["Summary"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from cubeplan.logs.why.story import pooled_sentence

    numbers = ("Level", "Steps", "Frames", "Score", "Final\nmm", "Final\ndeg")
    table = Table(
        Column("Job", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        Column("Success", no_wrap=True),
        Column("Exit\nstatus", no_wrap=True),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for summary in summaries:
        table.add_row(
            summary.job,
            str(summary.difficulty or "-"),
            f"{summary.steps:,}",
            f"{summary.camera_frames:,}",
            _number(summary.score),
            _number(summary.final_distance_m, scale=1000),
            _number(summary.final_angle_rad, scale=math.degrees(1)),
            summary.verdict,
            summary.exit_status,
        )
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # A pipe gets a line a job.
    alone = len(summaries) == 1
    if opening := "\n".join(summaries[0].explanation) if alone else pooled_sentence([s.causes for s in summaries]):
        console.print(f"{opening}\n")
    console.print(table)
    for summary in summaries:
        failed = not (alone or summary.success or summary.ignored_goal)
        for note in ([" ".join(summary.explanation)] if failed and summary.explanation else []) + summary.notes:
            console.print(f"{summary.job}: {note}", soft_wrap=True)


def _number(value: float | None, scale: float = 1.0) -> str:
    return "-" if value is None else f"{value * scale:,.1f}"
