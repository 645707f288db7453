"""What a study's episodes must have in common to be compared: the content of `study.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from cubeplan.documents import Document, validate
from cubeplan.errors import CubeplanError
from cubeplan.experiments.study.sweep import CONTROLLER, Sweep
from cubeplan.settings import load_settings
from cubeplan.sim.checksums import code_checksum
from cubeplan.task.box import CUBE
from cubeplan.task.portal_json import parse_json

FORMAT_VERSION = 2  # Version 1 has no checksums of code, and its episodes have no camera score.


class Recipe(Document):
    format_version: int
    conditions: dict[str, Any]  # By dotted names.
    code_checksum: str | None = None
    weights_checksums: dict[str, str] = Field(default_factory=dict)  # By a value's name, or `all` if they are shared.
    user_code_checksums: dict[str, str] = Field(default_factory=dict)  # By a file's path.

    @property
    def is_of_other_code(self) -> bool:
        return self.code_checksum != code_checksum()

    def difference_from(self, begun: "Recipe") -> str | None:
        """The first condition that stands in the way of using the episodes of `begun`."""
        names, conditions = list(self.conditions | begun.conditions), dict(self.conditions)
        if begun.format_version == 1 and conditions.get("world.cube_mass", 0) is None:  # It always held the true mass.
            conditions["world.cube_mass"] = CUBE.mass_kg * conditions.get("world.mass_scale", 1)
        if begun.is_of_other_code:
            # Keys and defaults change with the code, so only what the user asked for can contradict that study.
            defaults = _flatten(load_settings().model_dump(mode="json"))
            asked = [name for name, value in self.conditions.items() if (name, value) not in defaults.items()]
            names = [name for name in asked if name in begun.conditions or name == CONTROLLER]
        for name in names:
            before, now = begun.conditions.get(name), conditions.get(name)
            if before != now:
                return f"{name} {json.dumps(before)}, not {json.dumps(now)}"
        return None


def new_recipe(sweep: Sweep, steps: int) -> Recipe:
    first = sweep.variants[0]
    general = {"the setting": sweep.setting, "steps": steps, CONTROLLER: first.controller}
    conditions = _flatten(
        general | {"world": first.world.model_dump(mode="json")} | first.settings.model_dump(mode="json")
    )
    for name in sweep.setting, "weights":  # Weights count by their checksum, wherever they lie.
        conditions.pop(name, None)
    return Recipe(format_version=FORMAT_VERSION, conditions=conditions, code_checksum=code_checksum())


def read_recipe(path: Path) -> Recipe:
    content = parse_json(path.read_bytes(), str(path))
    found = content.get("format_version") if isinstance(content, dict) else None
    if found not in range(1, FORMAT_VERSION + 1):
        raise CubeplanError(f"{path}: format version {found}, but this cubeplan reads 1 to {FORMAT_VERSION}")
    return validate(Recipe, content, str(path))


def _flatten(content: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in content.items():
        flat |= _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
