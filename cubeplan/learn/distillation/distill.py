"""Collects demonstrations from the planner and fits a policy to them, in rounds."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath, new_folder
from cubeplan.learn.collect import plan_episodes
from cubeplan.learn.dataset import concatenate
from cubeplan.learn.distillation.demonstrations import Demonstrations, demonstrate_all
from cubeplan.learn.distillation.objectives import ConservativeQ, Imitation
from cubeplan.learn.distillation.replay import ReplayBuffer
from cubeplan.learn.optimise import Descent, threads_for
from cubeplan.learn.progress import Report, counter, no_report
from cubeplan.model.policy import Policy
from cubeplan.model.pytorch import as_tensors, from_torch, require_device, to_torch
from cubeplan.model.store import load_model, read_manifest, save_model
from cubeplan.settings import DistillationSettings, Settings
from cubeplan.sim.workers import Workers


@dataclass(frozen=True)
class Distilled:
    labels: int
    explained: float  # The part of the labels' mean square that the policy predicts, on those that it learned from.


def distill(
    settings: Settings,
    base: AnyPath,
    output: AnyPath,
    *,
    seed: int = 0,
    workers: Workers = None,
    report: Report = no_report,
) -> Distilled:
    """Write the weights in `base` to `output` with a new policy, in place of any that they had."""
    require_device(settings.training.device)
    plan, manifest, model = settings.distillation, read_manifest(base), load_model(base)
    if manifest.model.design != "guided":
        raise CubeplanError(f"{base}: a policy adds to the prior, which the {manifest.model.design} design lacks")
    parts, seeds = list[Demonstrations](), np.random.SeedSequence([seed, *b"distill"])
    model.policy = Policy(plan.policy)  # Untrained, it adds nothing.

    with new_folder(output) as draft, tempfile.TemporaryDirectory() as scratch:
        for number, round_seed in enumerate(seeds.generate_state(plan.rounds).tolist()):
            expert_drives = plan.method != "dagger" or number == 0
            if not expert_drives:
                model.policy = fit_policy(_replay_buffer(parts, plan), settings, seed, report)
            weights = Path(scratch, str(number))
            save_model(model, weights, {}, manifest.feed_forward)
            episodes = plan_episodes(settings, weights, "planner", plan.round_episodes, round_seed)
            on_episode = counter(report, f"round {number}: episodes", len(episodes))
            parts += demonstrate_all(episodes, workers, on_episode, expert_drives=expert_drives)

        buffer = _replay_buffer(parts, plan)
        model.policy = fit_policy(buffer, settings, seed, report)
        missed = float(np.mean((model.policy(buffer.features)[0] - buffer.labels) ** 2) / np.mean(buffer.labels**2))
        result = Distilled(sum(len(part.costs) for part in parts), round(1 - missed, 3))
        recipe = {"seed": seed, "settings": plan.model_dump(), "expert": settings.planner.model_dump()}
        save_model(model, draft, manifest.provenance | {"distillation": recipe | asdict(result)}, manifest.feed_forward)
    return result


def fit_policy(
    buffer: ReplayBuffer, settings: Settings, seed: int, report: Report = no_report, policy: Policy | None = None
) -> Policy:
    """A new policy, or a copy of `policy` that has learned on."""
    plan, device, rng = settings.distillation, settings.training.device, np.random.default_rng(seed)
    if policy is None:
        policy = Policy(plan.policy)
        policy.randomise(rng)
        policy.inputs.fit(buffer.features)
        policy.values.fit(buffer.values[:, None])
    with threads_for(policy):
        policy, buffer = to_torch(policy, device), as_tensors(buffer, device)
        generator = torch.Generator(device).manual_seed(seed)
        objective = ConservativeQ(policy, plan, rng, generator) if plan.method == "cql" else Imitation(policy)
        descent, count = Descent(objective.trained, plan.learning_rate, plan.updates), len(buffer.costs)
        for update in range(plan.updates):
            rows = torch.randint(count, (settings.training.batch_size,), generator=generator, device=device)
            descent.step(objective(ReplayBuffer(*(part.index_select(0, rows) for part in buffer))))
            report(f"updates on {count // 3:,} labels", update + 1, plan.updates)
    return from_torch(policy)


def _replay_buffer(parts: list[Demonstrations], plan: DistillationSettings) -> ReplayBuffer:
    if not parts:
        raise CubeplanError("the planner made no plan in any episode, so there is nothing to learn from")
    return ReplayBuffer.of(concatenate(parts), plan.discount, plan.policy.features)
