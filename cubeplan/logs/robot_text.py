"""The robot log as text: a header of column names, then a line a step."""

import csv
import re
from array import array
from io import BufferedIOBase, TextIOWrapper
from itertools import chain
from operator import attrgetter
from typing import BinaryIO, TextIO, cast

import numpy as np

from cubeplan.errors import CubeplanError
from cubeplan.logs.robot_log import MAX_STEPS, Actions, RobotLog
from cubeplan.spatial import Array

FIRST_COLUMN = "time_index"
MAX_LINE_CHARACTERS = 10_000  # The logger's longest lines have under 4,000.

_MAX_LINES = MAX_STEPS + 100
_ACTION_FIELDS = {"torque": "torque", "position": "position", "position_kp": "kp", "position_kd": "kd"}
# The logger's name for each field of `RobotLog`, and its number of columns.
_FIELDS = {
    FIRST_COLUMN: ("step", 1),
    "timestamp": ("time_s", 1),
    "status_action_repetitions": ("repetitions", 1),
    "status_error_status": ("error", 1),
    "observation_position": ("position", 9),
    "observation_velocity": ("velocity", 9),
    "observation_torque": ("torque", 9),
    "observation_tip_force": ("tip_force", 3),
    **{
        f"{kind}_action_{name}": (f"{kind}.{field}", 9)
        for kind in ("applied", "desired")
        for name, field in _ACTION_FIELDS.items()
    },
}


def column_names(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [f"{name}_{index}" for index in range(width)]


def named_fields(log: RobotLog) -> dict[str, Array]:
    """The log's arrays under the logger's names, in its order."""
    return {name: attrgetter(field)(log) for name, (field, _) in _FIELDS.items()}


def read_robot_text(stream: BufferedIOBase) -> RobotLog:
    """Columns are found by name, and may be separated by spaces, tabs, commas or semicolons."""
    with TextIOWrapper(cast(BinaryIO, stream), encoding="utf-8-sig") as text:
        _check_text(text)
        text.seek(0)
        table = _read_table(text)
    fields, start = {}, 0
    for name, (field, width) in _FIELDS.items():
        values = table[:, start : start + width] if width > 1 else table[:, start]
        fields[field] = _whole_numbers(values, name) if field in ("step", "repetitions", "error") else values
        start += width
    if len(table) > 1 and np.median(np.diff(fields["time_s"])) == 0:
        raise CubeplanError("the timestamps were rounded, as spreadsheets do; use the original file")
    desired, applied = (
        Actions(**{field: fields.pop(f"{kind}.{field}") for field in _ACTION_FIELDS.values()})
        for kind in ("desired", "applied")
    )
    return RobotLog(**fields, desired=desired, applied=applied, error_messages={})


def _check_text(text: TextIO) -> None:
    """A quick pass that spares an unreadable or oversized file the slow one."""
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if number > _MAX_LINES:
                raise CubeplanError(f"over the limit of {MAX_STEPS:,} steps")
            if len(line) == MAX_LINE_CHARACTERS:
                raise CubeplanError(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            if "\0" in line:
                raise CubeplanError(f"line {number} has NUL bytes: an unfinished download, or not UTF-8 text")
    except UnicodeDecodeError:
        raise CubeplanError("not UTF-8 text; save it as UTF-8") from None


def _read_table(text: TextIO) -> Array:
    """A row a step, with the columns in the order of `_FIELDS`."""
    lines = ((number, line.strip(" \n")) for number, line in enumerate(text, start=1) if line.strip(" \t,;\n"))
    header = next((line.lower() for _, line in lines if FIRST_COLUMN in line.lower()), None)
    if header is None:
        raise CubeplanError(f"not a robot log: no line names the column {FIRST_COLUMN}")
    delimiter = max(",;\t", key=header.count) if re.search("[,;\t]", header) else " "
    names = [name.strip() for name in _cells(header.lstrip("# "), delimiter)]
    indices = _column_indices([name.lstrip("#") for name in names])
    values = array("d")
    for number, line in lines:
        cells = _cells(line, delimiter)
        if len(cells) != len(names):
            raise CubeplanError(f"line {number} has {len(cells)} values for {len(names)} columns: truncated, or edited")
        try:
            values.extend([float(cells[index] or "nan") for index in indices])  # pandas writes NaN as nothing.
        except ValueError as error:
            raise CubeplanError(f"line {number}: {error}; numbers are written like -1234.5") from None
    return np.frombuffer(values).reshape(-1, len(indices))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _column_indices(names: list[str]) -> list[int]:
    wanted = list(chain.from_iterable(column_names(name, width) for name, (_, width) in _FIELDS.items()))
    for name in wanted:
        if names.count(name) != 1:
            raise CubeplanError(f"the header must name the column {name} once, not {names.count(name)} times")
    return [names.index(name) for name in wanted]


def _whole_numbers(values: Array, name: str) -> Array:
    if len(wrong := values[~(np.abs(values) < 2**53) | (values != values.round())]):
        raise CubeplanError(f"{name} must be a whole number, not {wrong[0]}")
    return values.astype(np.int64)
