"""Options and output that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

if TYPE_CHECKING:
    from cubeplan.task.goal import Difficulty

Config = Annotated[str | None, typer.Option(metavar="FILE", help="A YAML file, or the preset `paper` or `prior`.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
WeightsFolder = Annotated[Path | None, typer.Option("--weights", metavar="DIR", help="Also set by CUBEPLAN_WEIGHTS.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Fixes everything that is random.")]
Steps = Annotated[int, typer.Option(min=100, max=300_000, help="An episode's length, in steps of 1 ms.")]
WorldName = Annotated[str, typer.Option("--world", metavar="nominal|rough|FILE", help="Physics and camera.")]
Workers = Annotated[int | None, typer.Option(min=1, max=1024, help="Processes to use.", show_default="all cores")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


class Level(str, Enum):
    ONE = "1"
    TWO = "2"
    THREE = "3"
    FOUR = "4"
    TRAJECTORY = "trajectory"

    @property
    def difficulty(self) -> "Difficulty":
        return cast("Difficulty", int(self.value) if self.value.isdigit() else self.value)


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
