"""The commands that gather data, learn from them and test what was learned."""

import json
from dataclasses import asdict
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.cli.identify import Jobs, RobotName
from cubeplan.cli.options import (
    WORLD_HELP,
    AsJson,
    Assignments,
    Config,
    Scheduler,
    Seed,
    TrainingDevice,
    WeightsFolder,
    Workers,
    choose_workers,
    progress_bar,
    settings_from,
    whole_number,
)
from cubeplan.errors import CubeplanError

if TYPE_CHECKING:
    from cubeplan.learn import collect as collection
    from cubeplan.learn.retrain import Retrained

OutputWeights = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the weights.")]


class Behaviour(str, Enum):
    RANDOM = "random"
    PRIOR = "guided"
    PLANNER = "on-policy"

    @property
    def chooser(self) -> "collection.Behaviour":
        return cast("collection.Behaviour", self.name.lower())


class Method(str, Enum):
    CLONING = "cloning"
    DAGGER = "dagger"
    CQL = "cql"


def collect(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new .safetensors file.")],
    policy: Annotated[
        Behaviour, typer.Option(help="Random actions, the prior with noise, or the planner.")
    ] = Behaviour.PLANNER,
    episodes: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    seed: Seed = 0,
    world: Annotated[str | None, typer.Option(metavar="NAME|FILE", help=WORLD_HELP, show_default="random ones")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Gather simulated transitions, for `train --data` and `validate`."""
    with needing_extra("sim"):
        from cubeplan.control.weights import find_weights
        from cubeplan.files import new_file
        from cubeplan.learn import collect as collection
        from cubeplan.learn.dataset import dataset_bytes
        from cubeplan.learn.progress import counter
        from cubeplan.sim.world import load_world

    settings, fixed_world = settings_from(config, assignments), load_world(world) if world else None
    planned = collection.plan_episodes(
        settings, find_weights(settings, weights), policy.chooser, episodes, seed, fixed_world
    )
    with new_file(output) as draft, progress_bar() as report:
        dataset = collection.collect(planned, choose_workers(workers, scheduler), counter(report, "episodes", episodes))
        if not len(dataset):
            raise CubeplanError("the controller never acted, as the camera never saw the cube; nothing was collected")
        draft.write_bytes(dataset_bytes(dataset))
    typer.echo(f"wrote {len(dataset):,} transitions to {output}")


def train(
    output: OutputWeights,
    seed: Seed = 0,
    data: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Also learn from this dataset.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Carry on from these weights, as for another actuator.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: TrainingDevice = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Build weights from nothing. Progress is kept in DIR.work, and the same command resumes from there."""
    with needing_extra("train"):
        from cubeplan.learn.train import Training

    settings, pool = settings_from(config, assignments, training=device), choose_workers(workers, scheduler)
    with progress_bar() as report:
        provenance = Training(settings, output, seed, data or [], pool, report, start).run()
    typer.echo(f"wrote {output}, from {provenance['transitions']:,} transitions")
    typer.echo(f"five-step cube error on new episodes: {provenance['five_step_error']['cube_mm']:.2f} mm")


def retrain(
    jobs: Jobs,
    output: OutputWeights,
    robot: RobotName = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    workers: Workers = None,
    device: TrainingDevice = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Adapt the weights that jobs ran to their robot, and keep the result if it controls that robot's twin better."""
    with needing_extra("train"):
        from cubeplan.learn import retrain as retraining

    settings, notify = settings_from(config, assignments, training=device), partial(typer.echo, err=True)
    with progress_bar(quiet=as_json) as report:
        result = retraining.retrain(
            settings, weights, jobs, output, robot=robot, seed=seed, workers=workers, notify=notify, report=report
        )
    if as_json:
        typer.echo(json.dumps(asdict(result)))
        return
    _print_retrained(result, output)


def _print_retrained(result: "Retrained", output: Path) -> None:
    typer.echo(f"learned from {result.transitions:,} transitions; held out {', '.join(result.held_out)}")
    typer.echo(f"{'five-step error':16}{'before':>9}{'after':>9}")
    for name, before in asdict(result.before).items():
        typer.echo(f"{name:16}{before:9.2f}{getattr(result.after, name):9.2f}")
    if trial := result.trial:
        means = "".join(f"{whole_number(excess.mean):>9}" for excess in (trial.excess_before, trial.excess_after))
        typer.echo(f"{'excess in twin':16}{means}  (mean of {trial.episodes} episodes; p = {trial.p_value:g})")
    if not result.improved:
        cause = "did not control the twin better beyond noise" if trial else "predicted the held-out jobs worse"
        typer.echo(f"{output} holds the starting weights, since the retrained ones {cause}")
        return
    gain = f"motor gain {result.motor_gain:.2f}" if result.motor_gain else "motor gain as it was"
    mass = f"object {result.cube_mass_kg * 1000:.0f} g" if result.cube_mass_kg else "object's mass as it was"
    typer.echo(f"feed-forward: {gain}, {mass}")
    typer.echo(f"{output} holds the retrained weights; `cubeplan install {output}` makes `run` use them")


def distill(
    output: OutputWeights,
    method: Annotated[Method | None, typer.Option(help="Sets distillation.method.", show_default="dagger")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: TrainingDevice = None,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Learn a policy from the planner, and write the weights again with it."""
    with needing_extra("train"):
        from cubeplan.control.weights import find_weights
        from cubeplan.learn.distillation import distill as distillation

    chosen = [f"distillation.method={method.value}"] if method else []
    settings = settings_from(config, [*(assignments or []), *chosen], training=device)
    base, pool = find_weights(settings, weights), choose_workers(workers, scheduler)
    with progress_bar() as report:
        result = distillation.distill(settings, base, output, seed=seed, workers=pool, report=report)
    typer.echo(f"wrote {output}, from {result.labels:,} plans")
    typer.echo(f"the policy predicts {result.explained:.0%} of what they added to the prior")


def validate(
    data: Annotated[Path, typer.Argument(metavar="FILE", help="A dataset from `collect`.")],
    horizon: Annotated[int, typer.Option(min=1, max=200, help="Control steps to predict.")] = 5,
    as_json: AsJson = False,
    weights: WeightsFolder = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Measure the model's error on recorded actions, and how well its uncertainty foretells that."""
    with needing_extra("sim"):
        from cubeplan.control.weights import find_weights
        from cubeplan.learn.dataset import load_dataset
        from cubeplan.learn.validate import prediction_error
        from cubeplan.model.store import load_model

    model = load_model(find_weights(settings_from(config, assignments), weights))
    error = asdict(prediction_error(model.ensemble, load_dataset(data), horizon))
    typer.echo(json.dumps(error) if as_json else "\n".join(f"{name:16}{value:9.2f}" for name, value in error.items()))
