"""Learning in worlds around the twin: first the ensemble, then the policy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cubeplan.learn.collect import collect, plan_episodes
from cubeplan.learn.dataset import Dataset, concatenate
from cubeplan.learn.distillation.demonstrations import demonstrate_all
from cubeplan.learn.distillation.distill import fit_policy
from cubeplan.learn.distillation.replay import ReplayBuffer
from cubeplan.learn.examples import Source
from cubeplan.learn.fit import fit
from cubeplan.learn.progress import Report, counter
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.policy import Policy
from cubeplan.model.store import load_model
from cubeplan.settings import Settings
from cubeplan.sim.episode import Episode
from cubeplan.sim.workers import Workers
from cubeplan.sim.world import World

_ROLLOUT_STEPS = 5

# Standard deviations of the logarithm. They are wider than the twin's errors, since a robot warms up and wears.
_SPREADS = {
    "motor_gain": 0.04,
    "joint_friction_nm": 0.15,
    "rotor_inertia": 0.1,
    "cube_mass": 0.06,
    "finger_friction": 0.15,
    "table_friction": 0.25,
    "tip_torsion_m": 0.4,
}
_POSE_ERRORS = ("position_noise_m", "angle_noise_rad", "pose_wander_m", "pose_wander_rad")
_CALIBRATION = ("joint_offsets_rad", "pose_biases_m", "pose_biases_rad")


def world_near(twin: World, rng: np.random.Generator) -> World:
    """The calibration is drawn afresh. The camera may be better, as fine motion shows only where it is."""
    mechanics = {key: getattr(twin, key) * rng.lognormal(0, spread) for key, spread in _SPREADS.items()}
    noisiness = rng.uniform(0, 1.2)
    camera = {key: getattr(twin, key) * noisiness for key in _POSE_ERRORS}
    return twin.model_copy(update=mechanics | camera | dict.fromkeys(_CALIBRATION))


class Rehearsal:
    def __init__(self, settings: Settings, twin: World, seed: int, workers: Workers, report: Report) -> None:
        self._settings, self._twin, self._seed, self._workers, self._report = settings, twin, seed, workers, report
        self._rng = np.random.default_rng(seed)

    def transitions(self, weights: Path) -> Dataset:
        episodes = self._episodes(weights, self._settings.retraining.rehearsal_episodes)
        return collect(episodes, self._workers, counter(self._report, "episodes around the twin", len(episodes)))

    def tuned_ensemble(self, ensemble: Ensemble, jobs: Dataset, simulated: Dataset) -> Ensemble:
        plan, training = self._settings.retraining, self._settings.training
        sources = [Source(jobs, 1 - plan.rehearsal_fraction), Source(simulated, plan.rehearsal_fraction)]
        gentler = {"learning_rate": plan.learning_rate, "batch_size": (training.batch_size + 1) // 2}
        on_update = counter(self._report, "updates", plan.updates)
        return fit(
            ensemble, sources, training.model_copy(update=gentler), plan.updates, self._seed, on_update, _ROLLOUT_STEPS
        )

    def tuned_policy(self, weights: Path) -> Policy | None:
        """The planner drives with the ensemble in `weights`, and their policy learns what it adds."""
        plan, policy = self._settings.retraining, load_model(weights).policy
        episodes = self._episodes(weights, plan.policy_episodes if policy else 0)
        on_episode = counter(self._report, "episodes for the policy", len(episodes))
        parts = demonstrate_all(episodes, self._workers, on_episode, expert_drives=True)
        if policy is None or not parts:
            return policy
        recipe = {"method": "cloning", "updates": plan.updates, "learning_rate": plan.learning_rate}
        distillation = self._settings.distillation.model_copy(update=recipe)
        buffer = ReplayBuffer.of(concatenate(parts), distillation.discount, policy.settings.features)
        settings = self._settings.model_copy(update={"distillation": distillation})
        return fit_policy(buffer, settings, self._seed, self._report, policy)

    def _episodes(self, weights: Path, count: int) -> list[Episode]:
        # With only a part of the policy's advice in what it is taught, the policy would fade with each retraining.
        prior = self._settings.prior.model_copy(update={"policy_gain": 1.0})
        settings = self._settings.model_copy(update={"prior": prior})
        planned = plan_episodes(settings, weights, "planner", count, int(self._rng.integers(2**32)), self._twin)
        return [replace(episode, world=world_near(self._twin, self._rng)) for episode in planned]
