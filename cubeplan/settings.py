"""Typed settings. `presets/default.yaml` holds every value and says what it means."""

import logging
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr, StrictFloat, model_validator

from cubeplan.documents import Document, parse_yaml, read_mapping, validate
from cubeplan.errors import CubeplanError
from cubeplan.files import AnyPath
from cubeplan.spatial import Array, Tensor
from cubeplan.task.box import CUBE, Box
from cubeplan.task.box_range import TRAINED_MASSES_KG, TRAINED_SIDES_M, is_in_training_range, why_ungraspable

PRESETS = Path(__file__).parent / "presets"

_LOOK_AHEAD_S, _SHORTEST_HORIZON = 0.155, 3
_MOST_PLANNED_STEPS = 1 << 22  # Several seconds a plan.
_MOST_PARAMETERS = 1 << 26

Fraction = Annotated[float, Field(ge=0, le=1)]
Horizon = Annotated[int, Field(ge=1, le=200)]
Episodes = Annotated[int, Field(le=100_000)]
Updates = Annotated[int, Field(le=10_000_000)]
FeatureVersion = Literal[1, 2]  # Stored weights that name none have the first.
Device = Literal["cpu", "cuda"]
Precision = Literal["float32", "int16", "int8"]


N = TypeVar("N", bound="Numbers")


class Numbers(Document):
    """Settings that compiled code reads."""

    def vector(self) -> Array:
        return np.array([value for value in vars(self).values() if isinstance(value, float)])

    @classmethod
    def of(cls: type[N], vector: Tensor) -> N:
        return cast(N, cls.model_construct(**dict(zip(cls.model_fields, vector, strict=True))))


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

    @model_validator(mode="after")
    def _limit_size(self) -> "PlannerSettings":
        steps = max(self.samples, 2 * self.elites) * self.iterations * (self.horizon or 8)
        if steps > _MOST_PLANNED_STEPS:
            raise ValueError(f"samples x iterations x horizon is {steps:,}, over the limit of {_MOST_PLANNED_STEPS:,}")
        return self

    def search(self, period_s: float) -> SearchSettings:
        horizon = self.horizon or max(_SHORTEST_HORIZON, math.ceil(_LOOK_AHEAD_S / period_s))
        return SearchSettings(horizon=horizon, **self.model_dump(include=set(_Sampling.model_fields)))


class PriorSettings(Numbers):
    reach_gain: NonNegativeFloat
    reach_step_m: NonNegativeFloat
    move_gain: NonNegativeFloat
    move_step_m: NonNegativeFloat
    turn_gain: NonNegativeFloat
    turn_step_rad: NonNegativeFloat
    damping_s: NonNegativeFloat
    response_s: PositiveFloat
    overdraw_nm: PositiveFloat
    friction_gain: NonNegativeFloat
    joint_residual_rad: NonNegativeFloat
    move_residual_m: NonNegativeFloat
    turn_residual_rad: NonNegativeFloat
    squeeze_residual_n: NonNegativeFloat
    policy_gain: NonNegativeFloat


class CostWeights(Numbers):
    alpha: NonNegativeFloat
    height_weight: NonNegativeFloat
    turn_m_per_rad: NonNegativeFloat
    anchor_weight: NonNegativeFloat
    slip_m_per_n: NonNegativeFloat
    effort_m: NonNegativeFloat


class CostSettings(CostWeights):
    terms: tuple[str, ...]


class SafetySettings(Numbers):
    torque_nm: PositiveFloat
    speed_rad_s: PositiveFloat
    clearance_m: float = Field(ge=0, le=0.02)


class ObjectSettings(Document):
    size_m: Annotated[tuple[StrictFloat, ...], Field(min_length=3, max_length=3)] = CUBE.size_m
    mass_kg: PositiveFloat = CUBE.mass_kg

    @model_validator(mode="after")
    def _require_graspable(self) -> "ObjectSettings":
        if reason := why_ungraspable(self.box()):
            raise ValueError(reason)
        return self

    @classmethod
    def of(cls, box: Box) -> "ObjectSettings":
        return validate(cls, {"size_m": box.size_m, "mass_kg": box.mass_kg}, "object")

    def box(self) -> Box:
        x, y, z = self.size_m
        return Box((x, y, z), self.mass_kg)


class RobotSettings(Document):
    joint_offset_rad: float = Field(ge=0, le=0.2)
    camera_bias_m: float = Field(ge=0, le=0.05)
    camera_bias_rad: float = Field(ge=0, le=0.5)


class StageSettings(Document):
    squeeze_n: PositiveFloat
    firm_pinch_n: NonNegativeFloat
    third_finger_share: float = Field(gt=0, lt=1)
    grip_distance_m: PositiveFloat
    release_angle_rad: PositiveFloat
    release_distance_m: PositiveFloat
    hold_weight: PositiveFloat
    hold_tolerance_m: PositiveFloat
    hold_patience_s: PositiveFloat
    trim_rate: Fraction


class ExplorationSettings(Document):
    mode: Literal["none", "guided", "random"]
    noise: Fraction
    goal_seconds: PositiveFloat


class ModelSettings(Document):
    kind: str = Field("mlp", pattern=r"^\w+$")  # Weights of format version 1 name none.
    design: Literal["guided", "paper"]
    step_ms: int = Field(ge=10, le=500)
    actuator: Literal["position", "torque"] = "position"  # These two defaults are of weights that name neither.
    latency_ms: int = Field(3, ge=0)
    features: FeatureVersion = 1
    members: int = Field(ge=1, le=64)
    layers: int | None = Field(ge=1, le=16)
    width: int | None = Field(ge=1, le=4096)

    @model_validator(mode="after")
    def _limit_size(self) -> "ModelSettings":
        _limit_parameters(self.members * (self.layers or 3) * (self.width or 256) ** 2)
        return self

    @model_validator(mode="after")
    def _limit_latency(self) -> "ModelSettings":
        if self.latency_ms + 1 >= self.step_ms:
            raise ValueError(
                f"latency_ms is {self.latency_ms}, so an action would not act within its {self.step_ms} ms"
            )
        return self


class TrainingSettings(Document):
    random_episodes: Episodes = Field(ge=0)
    guided_episodes: Episodes = Field(ge=0)
    rounds: int = Field(ge=0, le=1000)
    round_episodes: Episodes = Field(ge=1)
    box_share: Fraction
    episode_steps: int = Field(ge=1000, le=300_000)
    first_updates: Updates = Field(ge=1)
    round_updates: Updates = Field(ge=1)
    rollout_updates: Updates = Field(ge=0)
    rollout_steps: int = Field(ge=2, le=50)
    batch_size: int = Field(ge=1, le=65_536)
    learning_rate: PositiveFloat
    counterfactual_fraction: Fraction
    device: Device


class RetrainingSettings(Document):
    updates: Updates = Field(ge=1)
    learning_rate: PositiveFloat
    rehearsal_episodes: int = Field(ge=1, le=10_000)
    rehearsal_fraction: float = Field(ge=0.01, le=0.99)
    policy_episodes: int = Field(ge=0, le=10_000)
    trial_episodes: int = Field(ge=2, le=1000)
    trial_steps: int = Field(ge=1000, le=120_000)


class PolicySettings(Document):
    features: FeatureVersion = 1
    layers: int = Field(ge=1, le=16)
    width: int = Field(ge=1, le=4096)

    @model_validator(mode="after")
    def _limit_size(self) -> "PolicySettings":
        _limit_parameters(self.layers * self.width**2)
        return self


class DistillationSettings(Document):
    method: Literal["cloning", "dagger", "cql"]
    rounds: int = Field(ge=1, le=1000)
    round_episodes: Episodes = Field(ge=1)
    updates: Updates = Field(ge=1)
    learning_rate: PositiveFloat
    discount: float = Field(ge=0, lt=1)
    conservatism: NonNegativeFloat
    policy: PolicySettings


class Settings(Document):
    weights: str
    adaptation_rate: Fraction
    object: ObjectSettings
    robot: RobotSettings
    safety: SafetySettings
    planner: PlannerSettings
    prior: PriorSettings
    cost: CostSettings
    stages: StageSettings
    exploration: ExplorationSettings
    model: ModelSettings
    training: TrainingSettings
    retraining: RetrainingSettings
    distillation: DistillationSettings
    _given_model_keys: frozenset[str] = PrivateAttr(frozenset())

    def with_object(self, box: Box) -> "Settings":
        return self.model_copy(update={"object": ObjectSettings.of(box)})

    def given_model_settings(self) -> dict[str, Any]:
        """Those that a file or an assignment named, even at their defaults. Weights must agree with them."""
        return {key: value for key, value in self.model if key in self._given_model_keys and value is not None}


def _limit_parameters(count: int) -> None:
    if count > _MOST_PARAMETERS:
        raise ValueError(f"these sizes make about {count:,} parameters, over the limit of {_MOST_PARAMETERS:,}")


def per_step(rate: float, step_s: float) -> float:
    """Rates are given per 50 ms, so that they mean the same at any control period."""
    return 1 - (1 - rate) ** (step_s / 0.05)


def load_settings(config: AnyPath | None = None, assignments: Sequence[str] = (), base: AnyPath = "") -> Settings:
    """The defaults, overlaid with a preset or a YAML file, then with `section.key=value` assignments."""
    content, changes = _defaults(), list[Any]()
    if config is not None:
        presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
        path = presets.get(str(config), Path(base, config))
        if not path.is_file():
            raise CubeplanError(f"{path}: neither a settings file nor a preset ({', '.join(sorted(presets))})")
        changes.append(read_mapping(path))
        content = _overlay(content, changes[-1])
        validate(Settings, content, str(config))
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise CubeplanError(f"expected key=value, such as planner.samples=96, not {assignment!r}")
        value = parse_yaml(text, key)
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        changes.append(value)
        content = _overlay(content, value)
    settings = validate(Settings, content, "settings")
    settings._given_model_keys = frozenset(key for change in changes for key in change.get("model") or ())
    _warn_once_if_untrained(settings.object.box())
    return settings


@cache
def _warn_once_if_untrained(box: Box) -> None:
    if not is_in_training_range(box):
        logging.getLogger(__name__).warning(
            "the object (%s) is outside the shipped weights' training range: sides of %g to %g mm, and %g to %g g",
            box,
            *(1000 * limit for limit in (*TRAINED_SIDES_M, *TRAINED_MASSES_KG)),
        )


@cache
def _defaults() -> dict[str, Any]:
    return read_mapping(PRESETS / "default.yaml")


def _overlay(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict):
        return changes
    if changes is None:  # A section whose entries are all commented out.
        return base
    return (
        base | {key: _overlay(base.get(key), changes[key]) for key in changes} if isinstance(changes, dict) else changes
    )
