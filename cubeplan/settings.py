"""Typed settings. `presets/default.yaml` holds every value and says what it means."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from cubeplan.documents import Document, parse_yaml, read_mapping, validate
from cubeplan.errors import CubeplanError

PRESETS = Path(__file__).parent / "presets"

_LOOK_AHEAD_S, _SHORTEST_HORIZON = 0.155, 3

Fraction = Annotated[float, Field(ge=0, le=1)]
Horizon = Annotated[int, Field(ge=1, le=200)]
Device = Literal["cpu", "cuda"]
Precision = Literal["float32", "int8"]


class _Sampling(Document):
    samples: int = Field(128, ge=1, le=65_536)
    iterations: int = Field(3, ge=1, le=100)
    elites: int = Field(10, ge=1, le=4096)
    kept_fraction: Fraction = 0.3
    sample_decay: float = Field(1.25, ge=1)
    noise_exponent: float = Field(2.0, ge=0, le=10)
    momentum: Fraction = 0.1
    initial_std: PositiveFloat = 0.25  # As a fraction of the action range.
    execute: Literal["best", "mean"] = "best"


class SearchSettings(_Sampling):
    """iCEM's parameters, with its authors' defaults."""

    horizon: Horizon = 15


class PlannerSettings(_Sampling):
    horizon: Horizon | None
    enabled: bool
    dynamics: Literal["learned", "simulator"]
    device: Device
    precision: Precision
    terminal_weight: NonNegativeFloat
    calm_distance_m: NonNegativeFloat
    calmest: Fraction

    def search(self, period_s: float) -> SearchSettings:
        horizon = self.horizon or max(_SHORTEST_HORIZON, math.ceil(_LOOK_AHEAD_S / period_s))
        return SearchSettings(horizon=horizon, **self.model_dump(include=set(_Sampling.model_fields)))


class PriorSettings(Document):
    reach_gain: NonNegativeFloat
    reach_step_m: NonNegativeFloat
    move_gain: NonNegativeFloat
    move_step_m: NonNegativeFloat
    turn_gain: NonNegativeFloat
    turn_step_rad: NonNegativeFloat
    damping_s: NonNegativeFloat
    joint_residual_rad: NonNegativeFloat
    move_residual_m: NonNegativeFloat
    turn_residual_rad: NonNegativeFloat
    squeeze_residual_n: NonNegativeFloat
    policy_gain: NonNegativeFloat


class CostSettings(Document):
    alpha: NonNegativeFloat
    height_weight: NonNegativeFloat
    turn_m_per_rad: NonNegativeFloat
    anchor_weight: NonNegativeFloat
    slip_m_per_n: NonNegativeFloat
    effort_m: NonNegativeFloat


class StageSettings(Document):
    squeeze_n: PositiveFloat
    third_finger_share: float = Field(gt=0, lt=1)
    grip_distance_m: PositiveFloat
    release_angle_rad: PositiveFloat
    trim_rate: Fraction


class ExplorationSettings(Document):
    mode: Literal["none", "guided", "random"]
    noise: Fraction
    goal_seconds: PositiveFloat


class ModelSettings(Document):
    kind: str = Field("mlp", pattern=r"^\w+$")  # Weights of format version 1 name none.
    design: Literal["guided", "paper"]
    step_ms: int = Field(ge=10, le=500)
    members: int = Field(ge=1, le=64)
    layers: int | None = Field(ge=1, le=16)
    width: int | None = Field(ge=1, le=4096)


class TrainingSettings(Document):
    random_episodes: int = Field(ge=0)
    guided_episodes: int = Field(ge=0)
    rounds: int = Field(ge=0)
    round_episodes: int = Field(ge=1)
    episode_steps: int = Field(ge=1000, le=300_000)
    first_updates: int = Field(ge=1)
    round_updates: int = Field(ge=1)
    rollout_updates: int = Field(ge=0)
    rollout_steps: int = Field(ge=2, le=50)
    batch_size: int = Field(ge=1, le=65_536)
    learning_rate: PositiveFloat
    counterfactual_fraction: Fraction
    device: Device


class RetrainingSettings(Document):
    updates: int = Field(ge=1)
    learning_rate: PositiveFloat
    rehearsal_episodes: int = Field(ge=1)
    rehearsal_fraction: float = Field(ge=0.01, le=0.99)


class PolicySettings(Document):
    layers: int = Field(ge=1, le=16)
    width: int = Field(ge=1, le=4096)


class DistillationSettings(Document):
    method: Literal["cloning", "dagger", "cql"]
    rounds: int = Field(ge=1)
    round_episodes: int = Field(ge=1)
    updates: int = Field(ge=1)
    learning_rate: PositiveFloat
    discount: float = Field(ge=0, lt=1)
    conservatism: NonNegativeFloat
    policy: PolicySettings


class Settings(Document):
    weights: str
    adaptation_rate: Fraction
    planner: PlannerSettings
    prior: PriorSettings
    cost: CostSettings
    stages: StageSettings
    exploration: ExplorationSettings
    model: ModelSettings
    training: TrainingSettings
    retraining: RetrainingSettings
    distillation: DistillationSettings


def per_step(rate: float, step_s: float) -> float:
    """Rates are given per 50 ms, so that they mean the same at any control period."""
    return 1 - (1 - rate) ** (step_s / 0.05)


def load_settings(config: str | Path | None = None, assignments: Sequence[str] = (), base: Path = Path()) -> Settings:
    """The defaults, overlaid with a preset or a YAML file, then with `section.key=value` assignments."""
    content = read_mapping(PRESETS / "default.yaml")
    if config is not None:
        presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
        path = presets.get(str(config), base / config)
        if not path.is_file():
            raise CubeplanError(f"{path}: neither a settings file nor a preset ({', '.join(sorted(presets))})")
        content = _overlay(content, read_mapping(path))
        validate(Settings, content, str(config))
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise CubeplanError(f"expected key=value, such as planner.samples=96, not {assignment!r}")
        value = parse_yaml(text, key)
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        content = _overlay(content, value)
    return validate(Settings, content, "settings")


def _overlay(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict):
        return changes
    if changes is None:  # A section whose entries are all commented out.
        return base
    return (
        base | {key: _overlay(base.get(key), changes[key]) for key in changes} if isinstance(changes, dict) else changes
    )
