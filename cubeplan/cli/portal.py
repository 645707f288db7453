"""`cubeplan portal submit` and `cubeplan portal download`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cubeplan.errors import CubeplanError

if TYPE_CHECKING:
    from cubeplan.portal.web import OutputServer

PASSWORD_VARIABLE = "CUBEPLAN_PORTAL_PASSWORD"

app = typer.Typer(
    help=f"Submit jobs and download their logs. The password is asked for, or read from {PASSWORD_VARIABLE}.",
    no_args_is_help=True,
)

Host = Annotated[str, typer.Option(envvar="CUBEPLAN_PORTAL_HOST", help="The portal's host name.")]
User = Annotated[str, typer.Option(envvar="CUBEPLAN_PORTAL_USER", help="Your account on the portal.")]
HttpsPort = Annotated[int, typer.Option(envvar="CUBEPLAN_PORTAL_HTTPS_PORT", min=1, max=65535, help="Its web port.")]
Output = Annotated[Path, typer.Option(file_okay=False, help="Each job becomes a folder in here, named by its id.")]
Exploring = Annotated[bool, typer.Option("--exploring", help="The job is meant to explore, and to ignore its goal.")]


@app.command()
def submit(
    host: Host,
    user: User,
    https_port: HttpsPort = 443,
    output: Output = Path("jobs"),
    count: Annotated[int, typer.Option(min=1, help="Jobs to run, one after another. A failed job ends them.")] = 1,
    wait: Annotated[bool, typer.Option(help="Wait for each job to end, and download it.")] = True,
    exploring: Exploring = False,
) -> None:
    """Run what your roboch.json on the portal names, and download the logs."""
    from cubeplan.portal.account import Account
    from cubeplan.portal.submit import refuse_waste, wait_and_submit
    from cubeplan.portal.web import connect

    account = Account(host, user, https_port)
    loads_policy = refuse_waste(Path(), exploring)
    if not wait:
        if count > 1:
            raise CubeplanError("--count runs each job after the last has ended, so it cannot go with --no-wait")
        typer.echo(f"job {wait_and_submit(account, _say)}: submitted")
        return
    with connect(account, _password()) as server:
        for _ in range(count):
            job_id = wait_and_submit(account, _say)
            typer.echo(f"job {job_id}: submitted")
            if not _download(server, job_id, output, wait=True, loads_policy=loads_policy):
                raise typer.Exit(1)


@app.command()
def download(
    job_ids: Annotated[list[int], typer.Argument(min=0, metavar="JOB_ID...")],
    host: Host,
    user: User,
    https_port: HttpsPort = 443,
    output: Output = Path("jobs"),
    wait: Annotated[bool, typer.Option(help="Wait for jobs that have not ended.")] = False,
) -> None:
    """Download jobs' logs. A download that broke off carries on where it stopped."""
    from cubeplan.portal.account import Account
    from cubeplan.portal.job_files import CONFIG_FILE, read_job_config
    from cubeplan.portal.web import connect

    try:
        loads_policy = read_job_config(Path(CONFIG_FILE)).loads_policy
    except CubeplanError:  # It only tells which logs to expect.
        loads_policy = False
    with connect(Account(host, user, https_port), _password()) as server:
        for job_id in job_ids:
            _download(server, job_id, output, wait, loads_policy)


def _download(server: "OutputServer", job_id: int, output: Path, wait: bool, loads_policy: bool) -> bool:
    """Download a job, print how it went, and return whether it went well."""
    from rich.console import Console

    from cubeplan.portal.download import download_job, job_failure

    with Console(stderr=True).status(f"job {job_id}") as status:
        folder = download_job(server, job_id, output, wait, status.update)
    typer.echo(f"job {job_id}: downloaded to {folder}")
    if failure := job_failure(folder, loads_policy):
        _say(f"job {job_id} failed: {failure}")
    return not failure


def _password() -> str:
    if password := os.environ.get(PASSWORD_VARIABLE):
        return password
    if not sys.stdin.isatty():
        raise CubeplanError(f"there is no terminal to ask for the portal's password; set {PASSWORD_VARIABLE}")
    return typer.prompt("Password for the portal's downloads", hide_input=True, err=True)


def _say(text: str) -> None:
    typer.echo(text, err=True)
