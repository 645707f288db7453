"""Recorded transitions, and their file format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from cubeplan.control.signals import State
from cubeplan.errors import CubeplanError
from cubeplan.logs.files import new_file
from cubeplan.spatial import Array, rotvec_between

FORMAT_VERSION = 1
SUFFIX = ".safetensors"

_BLOCKS = ("angles_rad", "velocities_rad_s", "loads_rad", "rotation", "offsets_rad")


@dataclass(frozen=True)
class Dataset:
    """Control steps along the last axis. Step `i` and its action led to step `i + 1` where `continues[i]` is true."""

    step_ms: int
    states: State
    offsets_rad: Array
    continues: Array

    @classmethod
    def of_episode(cls, step_ms: int, states: Sequence[State], offsets_rad: Sequence[Array]) -> "Dataset":
        stacked = State(*(np.stack(parts, -1, dtype=np.float32) for parts in zip(*states, strict=True)))
        return cls(
            step_ms, stacked, np.stack(offsets_rad, -1, dtype=np.float32), np.arange(len(states)) < len(states) - 1
        )

    @classmethod
    def join(cls, parts: Sequence["Dataset"]) -> "Dataset":
        if len(step_times := {part.step_ms for part in parts}) != 1:
            raise CubeplanError(f"datasets with different step times cannot be mixed: {sorted(step_times)} ms")
        states = State(*(np.concatenate(fields, -1) for fields in zip(*(part.states for part in parts), strict=True)))
        offsets_rad = np.concatenate([part.offsets_rad for part in parts], -1)
        return cls(parts[0].step_ms, states, offsets_rad, np.concatenate([part.continues for part in parts]))

    def __len__(self) -> int:
        """The number of transitions."""
        return int(self.continues.sum())

    def starts(self, length: int = 1) -> Array:
        """The steps that are followed by `length` unbroken transitions."""
        breaks = np.concatenate([[0], np.cumsum(~self.continues)])
        return np.flatnonzero(breaks[length:] == breaks[:-length])

    def state(self, steps: Array) -> State:
        return State(*(part.take(steps, axis=-1) for part in self.states))

    def change(self, steps: Array) -> Array:
        """`[CHANGE_SIZE, n]`: what the model has to predict."""
        before, after = self.state(steps), self.state(steps + 1)
        joints = np.concatenate([after.angles_rad - before.angles_rad, after.velocities_rad_s]).reshape(18, -1)
        return np.concatenate(
            [joints, after.position_m - before.position_m, rotvec_between(before.rotation, after.rotation)]
        )


def dataset_bytes(dataset: Dataset) -> bytes:
    arrays = {**dataset.states._asdict(), "offsets_rad": dataset.offsets_rad, "continues": dataset.continues}
    arrays |= {"format_version": np.array([FORMAT_VERSION]), "step_ms": np.array([dataset.step_ms])}
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def save_dataset(dataset: Dataset, path: Path) -> None:
    with new_file(path) as draft:
        draft.write_bytes(dataset_bytes(dataset))


def load_dataset(path: Path) -> Dataset:
    try:
        arrays = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise CubeplanError(f"{path}: not a dataset ({error})") from None
    if arrays.get("format_version", np.empty(0)).tolist() != [FORMAT_VERSION]:
        raise CubeplanError(f"{path}: not a dataset of format version {FORMAT_VERSION}")
    count = arrays.get("continues", np.empty(0)).size
    shapes = dict.fromkeys(_BLOCKS, (3, 3, count)) | {"position_m": (3, count), "continues": (count,), "step_ms": (1,)}
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise CubeplanError(f"{path}: {name} must be finite numbers of shape {shape}")
    continues = arrays["continues"].astype(bool) & (np.arange(count) < count - 1)
    return Dataset(int(arrays["step_ms"][0]), State(*map(arrays.get, State._fields)), arrays["offsets_rad"], continues)
