"""Adapts weights to the robot in some jobs, and keeps the result only if it controls that robot's twin better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cubeplan.control.rollouts import Rollouts
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath, new_folder
from cubeplan.learn.dataset import Dataset
from cubeplan.learn.identification.twin import Twin, identify
from cubeplan.learn.job_transitions import job_transitions
from cubeplan.learn.optimise import useful_threads
from cubeplan.learn.progress import Report, no_report
from cubeplan.learn.retraining.rehearsal import Rehearsal
from cubeplan.learn.retraining.trial import Trial, run_trial, trial_episodes
from cubeplan.learn.starting_weights import recorded_run, starting_weights
from cubeplan.learn.validate import PredictionError, prediction_error
from cubeplan.logs.job import read_jobs
from cubeplan.model.pytorch import require_device
from cubeplan.model.rollout import Model
from cubeplan.model.store import load_model, read_manifest, save_model
from cubeplan.robot.actuator import POSITION_ACTUATOR, Actuator
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import Settings
from cubeplan.sim.episode import play
from cubeplan.sim.workers import local_processes, meanwhile
from cubeplan.task.box import Box

ERROR_STEPS = 5

_HELD_OUT_FRACTION = 0.2
_ERROR_SLACK = 0.02  # A smaller change is noise.
_ESSENTIAL = ("motor_gain", "joint_friction_nm", "cube_mass", "camera_delay_ms")


@dataclass(frozen=True)
class Retrained:
    jobs: list[str]
    held_out: list[str]
    transitions: int
    before: PredictionError
    after: PredictionError
    trial: Trial | None  # None if the new model predicted the jobs worse, and so got none.
    improved: bool  # If not, the output holds the starting weights.
    motor_gain: float | None  # With the mass, as measured. None where the starting weights' feed-forward stays.
    cube_mass_kg: float | None
    world: dict[str, Any]  # The twin.
    started_from: str


def retrain(
    settings: Settings,
    base: AnyPath | None,
    job_paths: Sequence[AnyPath],
    output: AnyPath,
    *,
    robot: str | None = None,
    repository: AnyPath = "",
    seed: int = 0,
    workers: int | None = None,
    notify: Callable[[str], None] = lambda note: None,
    report: Report = no_report,
) -> Retrained:
    """Without a `base`, it starts from the weights that the jobs ran. `notify` hears that, and of skipped jobs."""

    def skip(error: CubeplanError) -> None:
        notify(f"skipped {error}")

    require_device(settings.training.device)
    with new_folder(output) as draft, TemporaryDirectory() as scratch:
        twin, runs = _find_twin(job_paths, robot, settings.object.box(), notify), {}
        for path in map(Path, twin.jobs):
            try:
                runs[path] = recorded_run(path)
            except CubeplanError as error:
                skip(error)
        start = starting_weights(settings, base, list(filter(None, runs.values())), repository)
        notify(f"starting from the weights in {start.folder}: {start.reason}")
        manifest, old = read_manifest(start.folder), load_model(start.folder)
        if Actuator.of(manifest.model) != POSITION_ACTUATOR:
            raise CubeplanError(f"{start.folder}: retraining needs the default model.actuator and model.latency_ms")
        settings = settings.with_object(twin.box)
        jobs = _read_transitions(list(runs), settings, Rollouts(old), skip)
        training, held_out, held_out_names = _split(jobs, np.random.default_rng(seed))

        measured = _measured_feed_forward(twin)
        feed_forward = FeedForward(**manifest.feed_forward.for_object(twin.box).model_dump() | measured)

        def saved(name: str, model: Model) -> Path:
            save_model(model, Path(scratch, name), {}, feed_forward)
            return Path(scratch, name)

        rehearsal, trial = Rehearsal(settings, twin.world, seed, workers, report), None
        simulated = rehearsal.transitions(saved("old", old))
        old_episodes = trial_episodes(settings, twin.world, start.folder)
        # The cores that the fit cannot use begin the old weights' half of the trial.
        with meanwhile(play, old_episodes, local_processes(workers) - useful_threads(old.ensemble)) as played:
            new = Model(rehearsal.tuned_ensemble(old.ensemble, training, simulated), old.policy)
        before, after = (prediction_error(model.ensemble, held_out, ERROR_STEPS) for model in (old, new))
        if not math.isfinite(after.cube_mm + after.tips_mm):
            raise CubeplanError("the fit diverged, and its predictions are not finite; lower retraining.learning_rate")
        if max(after.cube_mm / before.cube_mm, after.tips_mm / before.tips_mm) < 1 + _ERROR_SLACK:
            new.policy = rehearsal.tuned_policy(saved("teacher", new))
            trial = run_trial(old_episodes, played, saved("new", new), workers, report)
        improved = trial is not None and trial.won

        result = Retrained(
            jobs=[path.name for path, _ in jobs],
            held_out=held_out_names,
            transitions=len(training),
            before=before,
            after=after,
            trial=trial,
            improved=improved,
            motor_gain=measured.get("motor_gain") if improved else None,
            cube_mass_kg=measured.get("cube_mass_kg") if improved else None,
            world=twin.to_json()["world"],
            started_from=str(start.folder),
        )
        # A manifest has to stay small, and names no path of the machine that made it.
        provenance = asdict(result) | {"jobs": len(jobs), "held_out": len(held_out_names)}
        provenance |= {"base_sha256": manifest.sha256, "seed": seed, "settings": settings.retraining.model_dump()}
        del provenance["started_from"]
        save_model(new if improved else old, draft, provenance, feed_forward if improved else manifest.feed_forward)
    return result


def _find_twin(job_paths: Sequence[AnyPath], robot: str | None, box: Box, notify: Callable[[str], None]) -> Twin:
    twin = identify(job_paths, robot=robot, box=box, notify=notify)
    if guessed := [key for key in _ESSENTIAL if not twin.findings[key].determined]:
        notify(
            f"the jobs do not determine {', '.join(guessed)}, so the twin is partly a guess; see `cubeplan identify`"
        )
    return twin


def _measured_feed_forward(twin: Twin) -> dict[str, float]:
    findings = {"motor_gain": twin.findings["motor_gain"], "cube_mass_kg": twin.findings["cube_mass"]}
    return {name: finding.value for name, finding in findings.items() if finding.determined}


def _read_transitions(
    paths: Sequence[Path], settings: Settings, rollouts: Rollouts, on_bad_job: Callable[[CubeplanError], None]
) -> list[tuple[Path, Dataset]]:
    jobs = []
    for path, job in read_jobs(paths, on_bad_job, settings.object.box()):
        try:
            transitions = job_transitions(job, rollouts, settings)
            if not len(transitions.starts(ERROR_STEPS)):
                raise CubeplanError(f"fewer than {ERROR_STEPS} usable control steps in a row")
            jobs.append((path.resolve(), transitions))
        except CubeplanError as error:
            on_bad_job(CubeplanError(f"{path}: {error}"))
    if not jobs:
        raise CubeplanError("no usable job to learn from")
    return jobs


def _split(jobs: list[tuple[Path, Dataset]], rng: np.random.Generator) -> tuple[Dataset, Dataset, list[str]]:
    """Hold out whole jobs, since neighbouring steps are nearly copies; of a single job, its end."""
    if len(jobs) > 1:
        order = [jobs[index] for index in rng.permutation(len(jobs))]
        count = max(1, round(_HELD_OUT_FRACTION * len(jobs)))
        training, held_out = (Dataset.join([data for _, data in part]) for part in (order[count:], order[:count]))
        return training, held_out, sorted(path.name for path, _ in order[:count])
    path, data = jobs[0]
    starts = data.starts(ERROR_STEPS)
    early = np.arange(len(data.continues)) < starts[int(len(starts) * (1 - _HELD_OUT_FRACTION))]
    training, held_out = (replace(data, continues=data.continues & part) for part in (early, ~early))
    if not len(training):
        raise CubeplanError(f"{path}: too short to both learn from and test on")
    return training, held_out, [f"the end of {path.name}"]
