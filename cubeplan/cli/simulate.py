"""`cubeplan simulate` and `cubeplan evaluate`."""

import json
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.cli.options import (
    AsJson,
    Assignments,
    Config,
    Episodes,
    Level,
    Level4Episodes,
    Levels,
    PlanningDevice,
    Scheduler,
    Seed,
    SeedOffset,
    Steps,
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
from cubeplan.errors import CubeplanError
from cubeplan.experiments.seeds import EVALUATION_OFFSET

if TYPE_CHECKING:
    from cubeplan.experiments.estimates import Estimate
    from cubeplan.experiments.evaluation import Evaluation
    from cubeplan.task.box import Box
    from cubeplan.task.goal import Difficulty, Goal

Boxes = Annotated[int | None, typer.Option(min=1, max=1000, help="Share the episodes among this many random boxes.")]


def simulate(
    difficulty: Annotated[Level | None, typer.Option(help="The task.", show_default="the goal's, or 4")] = None,
    seed: Seed = 0,
    steps: Steps = 120_000,
    world: WorldName = "nominal",
    goal: Annotated[str | None, typer.Option(metavar="JSON", help="A goal as `run` takes it, not the seed's.")] = None,
    gui: Annotated[bool, typer.Option("--gui", help="Watch in a window, in real time.")] = False,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an .mp4 or .gif.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a job folder like the portal's.")] = None,
    as_json: AsJson = False,
    controller: UserController = None,
    device: PlanningDevice = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Run one episode in simulation, under the real driver's rules and delays."""
    with needing_extra("sim"):
        from cubeplan.control.weights import find_weights
        from cubeplan.experiments.evaluation import episode_row
        from cubeplan.sim.dry_run import dry_run
        from cubeplan.sim.episode import Episode
        from cubeplan.sim.world import load_world

    check_controller(controller, assignments, device, weights, config)
    settings, level = settings_from(config, assignments, planner=device), (difficulty or Level.FOUR).difficulty
    own_goal, folder = _parse_goal(goal, difficulty, settings.object.box()), find_weights(settings, weights)
    episode = Episode(settings, folder, load_world(world), level, seed, steps, own_goal, controller)
    with progress_bar(quiet=as_json) as report:
        outcome = dry_run(
            episode, gui=gui, video=video, output=output, on_step=lambda step: report("steps", step, steps)
        )
    warn_of_failures(outcome.failed_plans, outcome.failed_steps)
    if as_json:
        typer.echo(json.dumps(episode_row(outcome)))
        return
    unscored = "" if outcome.difficulty == 4 else " (not scored in this task)"
    paid = "none, as the camera gave no pose" if outcome.camera_score is None else f"{outcome.camera_score:,.1f}"
    typer.echo(f"camera score    {paid} (as the platform scores {steps:,} steps)")
    typer.echo(f"true score      {outcome.score:,.1f}")
    typer.echo(f"position error  {outcome.position_error_mm:.2f} mm")
    typer.echo(f"angle error     {outcome.angle_error_deg:.2f} degrees{unscored}")
    typer.echo(f"planning        {outcome.plan_ms_p50:.1f} ms median, {outcome.plan_ms_p99:.1f} ms p99")


def evaluate(
    episodes: Episodes = 12,
    level_4_episodes: Level4Episodes = None,
    seed: SeedOffset = EVALUATION_OFFSET,
    steps: Steps = 120_000,
    world: WorldName = "nominal",
    difficulty: Levels = None,
    boxes: Boxes = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each episode.")] = None,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    controller: UserController = None,
    device: PlanningDevice = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Score many simulated episodes in parallel."""
    with needing_extra("sim"):
        from cubeplan.control.weights import find_weights
        from cubeplan.experiments.csv_rows import try_csv, write_csv
        from cubeplan.experiments.evaluation import episode_row, evaluation_episodes, run_evaluation
        from cubeplan.experiments.many_boxes import box_columns, success_by_box, with_random_boxes
        from cubeplan.sim.world import load_world

    check_controller(controller, assignments, device, weights, config)
    settings, pool = settings_from(config, assignments, planner=device), choose_workers(workers, scheduler)
    folder, levels = find_weights(settings, weights), choose_levels(difficulty)
    planned = evaluation_episodes(
        settings, folder, load_world(world), levels, episodes, seed, steps, level_4_episodes, controller
    )
    if boxes:
        planned = with_random_boxes(planned, boxes, seed)
    if csv:
        try_csv(csv)
    with progress_bar(quiet=as_json) as report:
        evaluation = run_evaluation(planned, pool, lambda done: report("episodes", done, len(planned)))
    rows = list(map(episode_row, evaluation.episodes))
    if boxes:
        rows = [row | box_columns(episode) for row, episode in zip(rows, planned, strict=True)]
    try:
        if csv:
            write_csv(csv, rows)
    finally:  # A full disk must not cost the results, nor a closed pipe the file.
        warn_of_failures(evaluation.failed_plans, evaluation.failed_steps)
        if as_json:
            typer.echo(json.dumps(asdict(evaluation) | {"episodes": rows}))
        else:
            _print_tables(evaluation, steps)
            if boxes:
                _print_boxes(success_by_box(planned, evaluation.episodes))


def _parse_goal(text: str | None, level: Level | None, box: "Box") -> "Goal | None":
    from cubeplan.task.goal import goal_from_text

    if text is None:
        return None
    goal = goal_from_text(text, 4 if level in (None, Level.TRAJECTORY) else level.difficulty, box)
    if goal and level and goal.difficulty != level.difficulty:
        raise CubeplanError(f"--difficulty is {level.value}, but the goal's is {goal.difficulty}")
    return goal


def _print_tables(evaluation: "Evaluation", steps: int) -> None:
    from cubeplan.task.goal import EPISODE_STEPS

    typer.echo(f"Over {steps:,} steps. The platform pays the camera score; ± is a standard error.")
    _print_table(evaluation, {"camera score": "camera_score", "true score": "score"})
    typer.echo(f"\nExtended to {EPISODE_STEPS:,} steps. The excess is the loss beyond the camera's noise.")
    _print_table(
        evaluation, {"camera score": "extended_camera_score", "true score": "extended_score", "excess": "excess"}
    )


def _print_boxes(rates: "dict[Box, dict[Difficulty, float]]") -> None:
    typer.echo("\nSuccess by box and level.")
    for box, levels in rates.items():
        typer.echo(f"{box!s:32}" + "".join(f"  {level}:{rate:5.0%}" for level, rate in levels.items()))


def _print_table(evaluation: "Evaluation", measures: dict[str, str]) -> None:
    """`measures` are given by their headers."""
    from rich.console import Console
    from rich.table import Column, Table

    def cells(estimates: "dict[str, Estimate]") -> list[str]:
        return [whole_number(number) for name in measures.values() for number in astuple(estimates[name])]

    headers = "level", "episodes", *(text for header in measures for text in (header, "±")), "success"
    table = Table(
        *(Column(header, justify="right", overflow="fold") for header in headers), box=None, padding=(0, 0, 0, 1)
    )
    for level, result in evaluation.levels.items():
        table.add_row(level, str(result.episodes), *cells(result.measures), f"{result.success_rate:.0%}")
    if evaluation.total_measures is not None:
        table.add_row("total", "", *cells(evaluation.total_measures), style="bold")
    Console().print(table)
