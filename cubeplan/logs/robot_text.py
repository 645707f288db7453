"""The robot log as text: a header of column names, then a line a step."""

import csv
import re
from array import array
from collections.abc import Iterator
from io import BufferedIOBase, TextIOWrapper
from itertools import chain
from operator import attrgetter, itemgetter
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
        table = _read_table(_filled_lines(text))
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


def _filled_lines(text: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that hold more than separators, with their numbers."""
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if number > _MAX_LINES:
                raise CubeplanError(f"over the limit of {MAX_STEPS:,} steps")
            if len(line) == MAX_LINE_CHARACTERS:
                raise CubeplanError(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            if "\0" in line:
                raise CubeplanError(f"line {number} has NUL bytes: an unfinished download, or not UTF-8 text")
            if line.strip(" \t,;\n"):
                yield number, line.strip(" \n")
    except UnicodeDecodeError:
        raise CubeplanError("not UTF-8 text; save it as UTF-8") from None


def _read_table(lines: Iterator[tuple[int, str]]) -> Array:
    """A row a step, with the columns in the order of `_FIELDS`."""
    header = next((line.lower() for _, line in lines if FIRST_COLUMN in line.lower()), None)
    if header is None:
        raise CubeplanError(f"not a robot log: no line names the column {FIRST_COLUMN}")
    delimiter = max(",;\t", key=header.count) if re.search("[,;\t]", header) else " "
    names = [name.strip().lstrip("#") for name in _cells(header.lstrip("# "), delimiter)]
    indices = _column_indices(names)
    values, pick = array("d"), itemgetter(*indices)
    for number, line in lines:
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        cells = _cells(line.replace(",", ".") if delimiter == ";" else line, delimiter)
        if len(cells) != len(names):
            raise CubeplanError(f"line {number} has {len(cells)} values for {len(names)} columns: truncated, or edited")
        try:
            values.fromlist([float(cell or "nan") for cell in pick(cells)])  # pandas writes NaN as nothing.
        except ValueError:
            index = next(index for index in indices if not _is_number(cells[index]))
            cell = _cells(line, delimiter)[index]
            raise CubeplanError(
                f"line {number}: {names[index]} is {cell!r}; numbers are written like -1234.5"
            ) from None
    return np.frombuffer(values).reshape(-1, len(indices))


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line and (delimiter == " " or " " not in line):  # The same cells, in far less time than csv takes.
        return line.split(None if delimiter == " " else delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _is_number(cell: str) -> bool:
    try:
        float(cell or "nan")
    except ValueError:
        return False
    return True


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
