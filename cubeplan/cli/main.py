"""The `cubeplan` command. Commands import what they need when they run, so that `--help` stays quick."""

import sys

import typer

from cubeplan.cli import bench, check, learn, logs, portal, simulate, study
from cubeplan.errors import CubeplanError

app = typer.Typer(
    help="Cube manipulation for the TriFinger robot: iCEM on a learned ensemble.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(simulate.simulate)
app.command()(simulate.evaluate)
app.command()(study.study)
app.command()(learn.collect)
app.command()(learn.train)
app.command()(learn.retrain)
app.command()(learn.distill)
app.command()(learn.validate)
app.command()(check.check)
app.command()(bench.bench)
app.add_typer(logs.app, name="logs")
app.add_typer(portal.app, name="portal")


def main() -> None:
    try:
        app()
    except (CubeplanError, OSError) as error:
        sys.exit(f"error: {error}")
