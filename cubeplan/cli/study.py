"""`cubeplan study`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.cli.options import (
    AsJson,
    Assignments,
    Config,
    Episodes,
    Level4Episodes,
    Levels,
    Scheduler,
    Steps,
    TuningSeedOffset,
    UserController,
    WeightsFolder,
    Workers,
    WorldName,
    check_controller,
    choose_levels,
    choose_workers,
    progress_bar,
    settings_from,
    warn_of_failures,
    whole_number,
)

if TYPE_CHECKING:
    from cubeplan.experiments.study.results import Results
    from cubeplan.settings import Settings


def study(
    setting: Annotated[str, typer.Argument(metavar="KEY", help="A setting, `world.KEY` or `controller`.")],
    values: Annotated[list[str], typer.Argument(metavar="VALUE...", help="The others are compared with the first.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder, or one to resume.")],
    episodes: Episodes = 12,
    level_4_episodes: Level4Episodes = None,
    seed: TuningSeedOffset = None,
    steps: Steps = 120_000,
    world: WorldName = "nominal",
    difficulty: Levels = None,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    controller: UserController = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Score each value of a setting on the same seeds. Episodes are kept in DIR, and only missing ones are run."""
    with needing_extra("sim"):
        from cubeplan.experiments.study.folder import was_begun_by_other_code
        from cubeplan.experiments.study.run import EPISODES_FILE, PLOT_FILE, SUMMARY_FILE, Study, UnsavedResultsError
        from cubeplan.experiments.study.stored import stored_sweep
        from cubeplan.experiments.study.sweep import plan_sweep
        from cubeplan.sim.world import load_world

    check_controller(controller, assignments, weights, config)
    pool, levels = choose_workers(workers, scheduler), choose_levels(difficulty)
    if was_begun_by_other_code(output):
        sweep = stored_sweep(output, setting, values, settings_from(config, assignments), load_world(world), controller)
    else:
        sweep = plan_sweep(setting, values, config, assignments or [], weights, load_world(world), controller)
        if sweep.needs_training:
            with needing_extra("train"):
                from cubeplan.learn.train import Training

    def train(settings: "Settings", folder: Path) -> None:
        def report_value(activity: str, done: int, total: int) -> None:
            report(f"{sweep.setting}={folder.name}, {activity}", done, total)

        Training(settings, folder, workers=pool, report=report_value).run()

    try:
        with progress_bar(quiet=as_json) as report:
            results = Study(sweep, output, levels, episodes, seed, steps, level_4_episodes, pool, train, report).run()
    except UnsavedResultsError as error:
        _print_results(error.results, as_json)
        raise
    _print_results(results, as_json)
    if not as_json:
        typer.echo(f"wrote {SUMMARY_FILE}, {EPISODES_FILE} and {PLOT_FILE} in {output}")


def _print_results(results: "Results", as_json: bool) -> None:
    from cubeplan.experiments.estimates import TOTAL
    from cubeplan.experiments.study.sweep import label

    if results.of_other_code:
        typer.echo(
            "warning: nothing was run. These are stored results of another version of cubeplan, with the settings "
            "and weights of that time; choose another output to measure this one",
            err=True,
        )
    for row in results.rows:
        if row.level != TOTAL:
            warn_of_failures(row.failed_plans, row.failed_steps, f"with {label(row.value)} on level {row.level}, ")
    if as_json:
        typer.echo(json.dumps(asdict(results)))
        return
    _print_table(results)
    for group in results.indistinguishable:
        typer.echo(f"no effect: {' and '.join(map(label, group))} gave exactly the same episodes")


def _print_table(results: "Results") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from cubeplan.experiments.estimates import TOTAL
    from cubeplan.experiments.study.sweep import label

    beside = ["true score"] if results.compared == "camera_score" else []
    headers = "level", results.compared_name, "±", "difference", "±", *beside, "success", "plan ms"
    columns = [Column(header.replace(" ", "\n"), justify="right", no_wrap=True) for header in headers]
    table = Table(Column(results.setting, overflow="fold"), *columns, box=None, padding=(0, 0, 0, 1))
    for row in results.rows:
        scores = *results.compared_figures(row), *[row.mean_score] * len(beside)
        cells = row.level, *map(whole_number, scores), f"{row.success_rate:.0%}", f"{row.plan_ms_p50:.1f}"
        table.add_row(Text(label(row.value)), *cells, style="bold" if row.level == TOTAL else None)
    Console().print(table)
