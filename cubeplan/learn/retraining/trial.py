"""Whether new weights control the twin better than the old ones do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import wilcoxon

from cubeplan.experiments.estimates import Estimate, estimate_mean
from cubeplan.experiments.seeds import TRAINING_CHECK_OFFSET, episode_seeds
from cubeplan.learn.progress import Report, counter
from cubeplan.settings import Settings
from cubeplan.sim.episode import Episode, play
from cubeplan.sim.outcome import Outcome
from cubeplan.sim.workers import Workers, parallel_map
from cubeplan.sim.world import World
from cubeplan.task.goal import Difficulty

_LEVELS: tuple[Difficulty, ...] = (4, 3, 4, 2, 4, 3, 4, 1, 3, 2)  # Each as often as it counts in the total.
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Trial:
    """Both weights on the same seeds. Excesses are the mean of an episode, so a tenth of the weighted total."""

    episodes: int
    excess_before: Estimate
    excess_after: Estimate
    excess_saved: Estimate
    p_value: float  # The chance of camera scores that much better, were the weights equally good.

    @property
    def won(self) -> bool:
        return self.p_value < _SIGNIFICANCE and (self.excess_saved.mean or 0) > 0

    @classmethod
    def of(cls, before: Sequence[Outcome], after: Sequence[Outcome]) -> "Trial":
        """A few failed episodes make most of the excess, so its mean is too noisy to decide alone. Ranks are not."""
        old, new = (np.array([[o.camera_score or 0, o.excess or 0] for o in outcomes]) for outcomes in (before, after))
        gains, saved = new[:, 0] - old[:, 0], old[:, 1] - new[:, 1]
        p_value = float(wilcoxon(gains, alternative="greater").pvalue) if gains.any() else 1.0
        old_excess, new_excess, saved_excess = (estimate_mean(part.tolist()) for part in (old[:, 1], new[:, 1], saved))
        return cls(len(gains), old_excess, new_excess, saved_excess, float(f"{p_value:.2g}"))


def trial_episodes(settings: Settings, twin: World, weights: Path) -> list[Episode]:
    plan, exploration = settings.retraining, settings.exploration.model_copy(update={"mode": "none"})
    settings, levels = settings.model_copy(update={"exploration": exploration}), np.resize(_LEVELS, plan.trial_episodes)
    return [
        Episode(settings, weights, twin, level, seed, plan.trial_steps)
        for level in dict.fromkeys(_LEVELS)
        for seed in episode_seeds(level, int(np.sum(levels == level)), TRAINING_CHECK_OFFSET)
    ]


def run_trial(old: list[Episode], played: Mapping[int, Outcome], new: Path, workers: Workers, report: Report) -> Trial:
    """`played` has, by index, the outcomes that are already known of the old weights' episodes."""
    episodes, outcomes = [*old, *(replace(episode, weights=new) for episode in old)], dict(played)
    missing = [index for index in range(len(episodes)) if index not in outcomes]
    on_episode = counter(report, "trial episodes in the twin", len(episodes), len(outcomes))
    for index, outcome in zip(missing, parallel_map(play, [episodes[i] for i in missing], workers), strict=True):
        outcomes[index] = outcome
        on_episode()
    in_order = [outcomes[index] for index in range(len(episodes))]
    return Trial.of(in_order[: len(old)], in_order[len(old) :])
