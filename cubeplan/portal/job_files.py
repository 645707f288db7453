"""The two files that describe a job, `roboch.json` and `goal.json`, held to the portal's own rules."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from cubeplan.documents import Document, validate
from cubeplan.errors import CubeplanError
from cubeplan.task.arena import ARENA_RADIUS_M, MAX_GOAL_HEIGHT_M
from cubeplan.task.box import CUBE, Box
from cubeplan.task.goal import EPISODE_STEPS, MAX_EPISODE_STEPS, Goal, goal_from_portal
from cubeplan.task.portal_json import is_comment, parse_json

CONFIG_FILE = "roboch.json"

_CORNER_TOLERANCE_M = 1e-10


class JobConfig(Document):
    """`roboch.json`. The portal ignores a misspelt key and silently shortens a long episode; this refuses both."""

    repository: str = Field(min_length=1)
    email: str = Field(pattern=r"^\S+@\S+$")
    singularity_image: str | None = Field(None, min_length=1)
    branch: str = Field("master", min_length=1)
    git_deploy_key: str = ""
    episode_length: int = Field(EPISODE_STEPS, ge=1, le=MAX_EPISODE_STEPS)
    submission_runner: Literal["", "rl_cube"] = ""

    @property
    def loads_policy(self) -> bool:
        """Whether the job installs the repository and loads a class. Otherwise it starts `run`."""
        return self.submission_runner == "rl_cube"


class _GoalConfig(Document):
    difficulty: int | None = Field(None, ge=1, le=4)
    goal: dict[str, Any] | list[Any] = Field(default_factory=dict)


def read_job_config(path: Path) -> JobConfig:
    config = validate(JobConfig, _read_json(path), path.name)
    if not (config.singularity_image or config.loads_policy):
        raise CubeplanError(f"{path.name}: singularity_image is missing, and the portal's own cannot start `run`")
    if config.loads_policy and "episode_length" in config.model_fields_set:
        raise CubeplanError(f"{path.name}: remove episode_length, since with rl_cube the task sets it")
    return config


def describe_goal(path: Path, box: Box = CUBE) -> str:
    """What the portal will make of this `goal.json`, if it accepts it."""
    if not path.exists():
        return "none, so the portal will sample a goal of level 4"
    content = _read_json(path)
    config = validate(_GoalConfig, {key: content[key] for key in content if not is_comment(key)}, path.name)
    if config.difficulty is None and not isinstance(config.goal, list):
        raise CubeplanError(f"{path.name}: difficulty is missing; only a trajectory does without")
    if "goal" not in content:
        return f"level {config.difficulty}, sampled by the portal"
    is_trajectory = isinstance(config.goal, list)
    if not is_trajectory and "orientation" not in config.goal:
        raise CubeplanError(f"{path.name}: the portal needs an orientation at every level, such as [0, 0, 0, 1]")
    goal = (
        goal_from_portal(config.goal) if is_trajectory else goal_from_portal(config.model_dump(), box=box.task_object)
    )
    assert goal is not None
    _require_exact_bounds(goal)
    return "a trajectory" if is_trajectory else f"level {goal.difficulty} at {goal.positions_m[0].tolist()} m"


def _read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CubeplanError(f"{path}: no such file; docs/submitting.md has an example")
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise CubeplanError(f"{path.name}: the portal reads only UTF-8; save it as that") from None
    if text.startswith("\ufeff"):
        raise CubeplanError(f"{path.name}: the portal cannot read a byte order mark; save it as UTF-8 without BOM")
    if not isinstance(content := parse_json(text, path.name), dict):
        raise CubeplanError(f"{path.name}: expected a JSON object")
    return content


def _require_exact_bounds(goal: Goal) -> None:
    """`run` forgives rounding at the edge of the goal space, and a tilt that does not count. The portal does not."""
    box, (x_m, y_m, z_m) = goal.box, goal.positions_m.T
    lowest_m = max(box.lowest_height_m, box.resting_height_m(goal.pose_at(0).rotation) - _CORNER_TOLERANCE_M)
    farthest_m = ARENA_RADIUS_M - box.corner_radius_m
    if np.any((np.hypot(x_m, y_m) > farthest_m) | (z_m < lowest_m) | (z_m > MAX_GOAL_HEIGHT_M)):
        raise CubeplanError(
            f"goal: the portal takes heights from {lowest_m:.6g} m (at this orientation) to {MAX_GOAL_HEIGHT_M} m, "
            f"within {farthest_m:.6g} m of the centre"
        )
