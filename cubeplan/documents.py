"""Typed documents that users write in YAML or JSON, with errors that name the bad key."""

import difflib
import re
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from cubeplan.errors import CubeplanError

MAX_DOCUMENT_BYTES = 1 << 16

_MAX_NODES = MAX_DOCUMENT_BYTES  # More than a document can have without aliases.
_TAG = "tag:yaml.org,2002:"
_THOUSANDS = r"[1-9][0-9]{0,2}\.000$"  # Twelve or twelve thousand? It stays text until its field's type is known.
_NUMBERS = {
    "int": r"[-+]?([0-9][0-9_]*|0x[0-9a-fA-F]+)$",
    "float": rf"(?!{_THOUSANDS})[-+]?(([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|\.inf|\.nan)$",
}
_PLAINER_MESSAGES = {
    "model_type": "expected `key: value` entries below it, indented and with a space after the colon",
    "string_type": "Input should be text; put it in quotes",
    "float_parsing": "Input should be a number, such as 0.5 or 1e-3",
    "int_parsing": "Input should be a whole number, such as 12000",
}


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_doubtful_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        types = (annotation, *get_args(annotation))
        if isinstance(value, bool) and (int in types or float in types):
            raise ValueError("Input should be a number")
        if isinstance(value, str) and int in types and re.match(_THOUSANDS, value):
            raise ValueError(f"write {value.removesuffix('.000')} or {value.replace('.', '')}")
        return value


class _Loader(yaml.SafeLoader):
    """Reads scalars much as YAML 1.2 does. To PyYAML's 1.1, `010` is 8, `1:30` is 90 and `1e3` is text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def peek(self, index: int = 0) -> str:
        """Tabs, and the no-break spaces of web pages, look like spaces and so count as spaces."""
        character = super().peek(index)
        return " " if character in "\t\xa0" else character

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        text = self.construct_scalar(node)
        return int(text, 16 if "x" in text else 10)

    def construct_document(self, node: yaml.Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_yaml_int)
for _name, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(_pattern), list("-+.0123456789"))

D = TypeVar("D", bound=Document)


def read_mapping(path: Path) -> dict[str, Any]:
    """A file's entries. `section.key: value` counts as an entry of that section, as it does after `--set`."""
    if not path.is_file():
        raise CubeplanError(f"{path}: no such file")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise CubeplanError(f"{path}: larger than the limit of {MAX_DOCUMENT_BYTES // 1024} KiB")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict | None):
        raise CubeplanError(f"{path}: expected `key: value` entries, with a space after the colon")
    content = content or {}
    for dotted in [key for key in content if isinstance(key, str) and "." in key]:
        (*names, key), section = dotted.split("."), content
        for name in names:
            inner = {} if section.get(name) is None else section[name]
            if not isinstance(inner, dict) or (name == names[-1] and key in inner):
                raise CubeplanError(f"{path}: {dotted} is given twice, here and under {name}")
            section[name] = dict(inner)  # A copy, since an alias may share it.
            section = section[name]
        section[key] = content.pop(dotted)
    return content


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise CubeplanError(f"{source}: not valid YAML: {_explain_syntax(error)}") from None


def validate(kind: type[D], content: Any, source: str) -> D:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise CubeplanError(f"{source}: {_explain(kind, error.errors()[0])}") from None


def _check_nodes(root: yaml.Node) -> None:
    """PyYAML would silently keep the last of two equal keys, and expand aliases until memory ran out."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            for key, count in Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)).items():
                if count > 1:
                    raise yaml.YAMLError(f"{key} is given twice")
            nodes.extend(part for entry in node.value for part in entry)
        elif isinstance(node, yaml.SequenceNode):
            nodes.extend(node.value)
        if len(nodes) > _MAX_NODES:
            raise yaml.YAMLError(f"its aliases expand to over {_MAX_NODES:,} values")


def _explain_syntax(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return " ".join(str(error).split())
    mark, text = error.problem_mark, error.problem_mark.buffer or ""
    hint = "; the file is indented with both tabs and spaces" if "\n\t" in text and "\n " in text else ""
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return f"line {mark.line + 1}, column {mark.column + 1}: {cause}{hint}"


def _explain(kind: Any, error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"{key} is missing"
    if error["type"] not in ("extra_forbidden", "invalid_key"):
        if error["input"] is None:
            return f"{key} has no value"
        given = "" if isinstance(error["input"], dict | list) else f" is {error['input']!r}"
        message = _PLAINER_MESSAGES.get(error["type"], error["msg"].removeprefix("Value error, "))
        return f"{key}{given}: {message}".removeprefix(": ")
    *sections, name = error["loc"]
    for section in sections:
        kind = kind.model_fields[section].annotation
    known = kind.model_fields
    # A key that has lost its indentation is nearer to its own section than to any name at this level.
    homes = [f"{at}.{name}" for at, field in known.items() if name in getattr(field.annotation, "model_fields", ())]
    close = " or ".join(homes or difflib.get_close_matches(str(name), known, n=1))
    return f"unknown key {key}; " + (f"did you mean {close}?" if close else f"known keys: {', '.join(known)}")
