"""Options and output that several commands share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.errors import CubeplanError
from cubeplan.experiments.seeds import TUNING_OFFSET
from cubeplan.user_code import split_reference

if TYPE_CHECKING:
    from cubeplan.settings import Settings
    from cubeplan.sim.workers import RemoteWorkers
    from cubeplan.task.box import Box
    from cubeplan.task.goal import Difficulty

Config = Annotated[str | None, typer.Option(metavar="FILE", help="A YAML file, or a preset such as `paper`.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
WeightsFolder = Annotated[Path | None, typer.Option("--weights", metavar="DIR", help="Also set by CUBEPLAN_WEIGHTS.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Fixes everything that is random.")]
_SEED_OFFSET_HELP = "Added to each seed, 1000 * level + episode."
SeedOffset = Annotated[int, typer.Option(min=0, max=2**31, help=_SEED_OFFSET_HELP)]
TuningSeedOffset = Annotated[
    int | None, typer.Option(min=0, max=2**31, help=_SEED_OFFSET_HELP, show_default=str(TUNING_OFFSET))
]
Episodes = Annotated[int, typer.Option(min=1, max=1000, help="Episodes on each level.")]
Level4Episodes = Annotated[
    int | None, typer.Option(min=1, max=1000, help="Episodes on level 4.", show_default="--episodes")
]
Steps = Annotated[int, typer.Option(min=100, max=300_000, help="An episode's length, in steps of 1 ms.")]
WORLD_NAMES = "nominal, rough, hardware, worn"  # A test keeps this true, as importing the worlds would slow `--help`.
WORLD_HELP = f"Physics and camera: {WORLD_NAMES}."
WorldName = Annotated[str, typer.Option("--world", metavar="NAME|FILE", help=WORLD_HELP)]
Workers = Annotated[int | None, typer.Option(min=1, max=1024, help="Processes to use.", show_default="all cores")]
Scheduler = Annotated[str | None, typer.Option(metavar="tcp://HOST:PORT", help="Run episodes on this Dask cluster.")]
UserController = Annotated[str | None, typer.Option(metavar="FILE.py:NAME", help="Score your own controller.")]
JobObject = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(
        "--object",
        metavar="X Y Z KG",
        help="Sides in metres and mass, for jobs that do not name their object.",
        show_default="the cube",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


class Device(str, Enum):
    CPU = "cpu"
    CUDA = "cuda"


PlanningDevice = Annotated[Device | None, typer.Option(help="Sets planner.device.", show_default="cpu")]
TrainingDevice = Annotated[Device | None, typer.Option(help="Sets training.device.", show_default="cpu")]


def settings_from(config: str | None, assignments: list[str] | None, **devices: Device | None) -> "Settings":
    """Each of `devices` is named after its section of the settings."""
    from cubeplan.settings import load_settings

    chosen = [f"{section}.device={device.value}" for section, device in devices.items() if device]
    return load_settings(config, [*(assignments or []), *chosen])


def box_from(option: tuple[float, float, float, float] | None) -> "Box":
    from cubeplan.task.box import CUBE
    from cubeplan.task.box_range import parse_box

    return parse_box(option[:3], option[3]) if option else CUBE


def check_controller(controller: str | None, assignments: list[str] | None, *settings_options: object) -> None:
    """Of the settings, only the object means something to a user's controller."""
    if controller is None:
        return
    split_reference(controller)
    if any(settings_options) or not all(text.strip().startswith("object.") for text in assignments or ()):
        raise CubeplanError("--controller replaces cubeplan's, so it cannot go with options that change cubeplan's")


class Level(str, Enum):
    ONE = "1"
    TWO = "2"
    THREE = "3"
    FOUR = "4"
    TRAJECTORY = "trajectory"

    @property
    def difficulty(self) -> "Difficulty":
        return cast("Difficulty", int(self.value) if self.value.isdigit() else self.value)


Levels = Annotated[list[Level] | None, typer.Option(help="Repeat for several.", show_default="1 to 4")]


def choose_levels(given: list[Level] | None) -> "Sequence[Difficulty]":
    from cubeplan.task.goal import LEVELS

    return [level.difficulty for level in given] if given else LEVELS


def choose_workers(workers: int | None, scheduler: str | None) -> "int | RemoteWorkers | None":
    if scheduler is None:
        return workers
    if workers is not None:
        raise CubeplanError("--workers counts local processes, so it cannot go with --scheduler")
    with needing_extra("cluster"):
        from cubeplan.sim.cluster import Cluster

    return Cluster(scheduler, advise=cache(lambda advice: typer.echo(f"note: {advice}", err=True)))  # Each only once.


def whole_number(value: float | None) -> str:
    return "" if value is None else f"{round(value):,}"


def warn_of_failures(failed_plans: int | None, failed_steps: int | None, where: str = "") -> None:
    if failed_plans:
        typer.echo(f"warning: {where}{failed_plans:,} plans failed, and the controller went on without them", err=True)
    if failed_steps:
        typer.echo(f"warning: {where}{failed_steps:,} control steps failed, and the fingers held still", err=True)


@contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """A function that takes what is being done, how much is done and how much there is. It draws on stderr."""
    from rich.console import Console
    from rich.progress import Progress

    console, announced = Console(stderr=True, quiet=quiet), set()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=None)

        def report(activity: str, done: int, total: int) -> None:
            progress.update(task, description=activity, completed=done, total=total)
            milestone = activity, 4 * done // total
            if not console.is_terminal and milestone not in announced:  # A log file gets a few plain lines.
                announced.add(milestone)
                console.print(f"{activity}: {done:,} of {total:,}", highlight=False)

        yield report
