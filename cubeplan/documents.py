"""Typed documents that users write in YAML or JSON, with errors that name the bad key."""

import difflib
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from cubeplan.errors import CubeplanError

MAX_DOCUMENT_BYTES = 1 << 16


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (int, float):
            raise ValueError("Input should be a number")
        return value


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would silently keep the last of two equal keys."""
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"{key} is given twice")
        return super().construct_mapping(node, deep)


D = TypeVar("D", bound=Document)


def read_mapping(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CubeplanError(f"{path}: no such file")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise CubeplanError(f"{path}: larger than the limit of {MAX_DOCUMENT_BYTES // 1024} KiB")
    text = path.read_bytes()
    # JSON is YAML but for tabs, which it allows only as white space.
    content = parse_yaml(text.replace(b"\t", b" ") if path.suffix == ".json" else text, str(path))
    if not isinstance(content, dict | None):
        raise CubeplanError(f"{path}: expected `key: value` entries")
    return content or {}


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise CubeplanError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


def validate(kind: type[D], content: Any, source: str) -> D:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise CubeplanError(f"{source}: {_explain(kind, error.errors()[0])}") from None


def _explain(kind: Any, error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"{key} is missing"
    if error["type"] != "extra_forbidden":
        given = "" if isinstance(error["input"], dict | list) else f" is {error['input']!r}"
        return f"{key}{given}: {error['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    for name in error["loc"][:-1]:
        kind = kind.model_fields[name].annotation
    known = list(kind.model_fields)
    close = difflib.get_close_matches(str(error["loc"][-1]), known, n=1)
    return f"unknown key {key}; " + (f"did you mean {close[0]}?" if close else f"known keys: {', '.join(known)}")
