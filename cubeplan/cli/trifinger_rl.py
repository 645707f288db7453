"""`cubeplan evaluate-rl`."""

import json
from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cubeplan.cli.extras import needing_extra, require_module
from cubeplan.cli.options import AsJson, Assignments, WeightsFolder, Workers, progress_bar, warn_of_failures
from cubeplan.experiments.seeds import BENCHMARK_OFFSET, episode_seeds

if TYPE_CHECKING:
    from cubeplan.experiments.trifinger_rl import TaskResult

_SEED_HELP = "Added to each seed: 1000 + episode for push, 2000 + episode for lift."


class Task(str, Enum):
    PUSH = "push"
    LIFT = "lift"


def evaluate_rl(
    task: Annotated[list[Task] | None, typer.Option(help="Repeat for both.", show_default="both")] = None,
    episodes: Annotated[int, typer.Option(min=1, max=1000, help="Episodes of each task.")] = 32,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help=_SEED_HELP)] = BENCHMARK_OFFSET,
    steps: Annotated[
        int | None, typer.Option(min=1, max=15_000, help="Of 20 ms.", show_default="750 for push, 1500 for lift")
    ] = None,
    paced: Annotated[bool, typer.Option("--paced", help="Call the policy every 20 ms, to time it.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each episode.")] = None,
    as_json: AsJson = False,
    workers: Workers = None,
    weights: WeightsFolder = None,
    assignments: Assignments = None,
) -> None:
    """Score the benchmark cluster's policies in its own simulator, trifinger_rl_datasets."""
    with needing_extra("rl"):
        require_module("trifinger_rl_datasets")  # Or the simulator, which is imported first, would name its own extra.
        from cubeplan.control.weights import find_weights
        from cubeplan.experiments.csv_rows import try_csv, write_csv
        from cubeplan.experiments.trifinger_rl import PolicyEpisode, TaskResult, evaluate_policies
        from cubeplan.settings import load_settings
        from cubeplan.trifinger_rl.experiment import TASKS

    planned, chosen = list[PolicyEpisode](), [name for name in TASKS if name in (task or TASKS)]
    for name in chosen:
        settings, seeds = load_settings(name, assignments or []), episode_seeds(1 + TASKS.index(name), episodes, seed)
        folder = find_weights(settings, weights)
        planned += [PolicyEpisode(name, number, settings, folder, paced, steps) for number in seeds]
    if csv:
        try_csv(csv)
    with progress_bar(quiet=as_json) as report:
        outcomes = evaluate_policies(planned, workers, lambda done: report("episodes", done, len(planned)))
    rows = list(map(asdict, outcomes))
    results = {name: TaskResult.of([outcome for outcome in outcomes if outcome.task == name]) for name in chosen}
    try:
        if csv:
            write_csv(csv, rows)
    finally:  # A full disk must not cost the results, nor a closed pipe the file.
        warn_of_failures(sum(row["failed_plans"] for row in rows), sum(row["failed_steps"] for row in rows))
        if as_json:
            typer.echo(json.dumps({"tasks": {name: asdict(results[name]) for name in chosen}, "episodes": rows}))
        else:
            typer.echo("\n".join(_describe(name, results[name], paced) for name in chosen))


def _describe(task: str, result: "TaskResult", paced: bool) -> str:
    mean, error = result.episode_return.mean, result.episode_return.standard_error
    spread = "" if error is None else f" ± {error:.1f} (standard error), median {result.median_return:,.1f}"
    timing = f"; {result.call_ms_p99:.2f} ms a call at p99" if paced else ""
    return f"{task}: return {mean:,.1f}{spread}; {result.successes} of {result.episodes} succeeded{timing}"
