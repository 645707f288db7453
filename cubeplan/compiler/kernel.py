"""Compiled functions, and how to call them with NumPy arrays."""

import ctypes
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from cubeplan.compiler.layout import Layout, leaves, map_leaves
from cubeplan.compiler.packing import pack_perceptron
from cubeplan.compiler.program import Program
from cubeplan.compiler.store import library_for
from cubeplan.compiler.targets import AVX2, AVX512, LANES, Target, host_target
from cubeplan.compiler.tracing import Traced
from cubeplan.spatial import Array

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_NO_BYTES = ctypes.c_char * 0


class Kernel:
    """`function(shared, state, given) -> (next state, results)`, for many samples and steps in one call.

    Each is an array or nested tuples of arrays, and the constructor takes examples of their shapes.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], shared: Any, state: Any, given: Any, lanes: int = LANES
    ):
        self._name, self._lanes, self._program = name, lanes, Program()
        self.shared, self.state, self.given = Layout(shared), Layout(state), Layout(given)
        self._first_result = self.state.size + self.given.size
        common, frame = self._read("shared", self.shared.size), self._read("frame", self._first_result)
        next_state, results = function(
            self.shared.unpack(common), self.state.unpack(frame), self.given.unpack(frame[self.state.size :])
        )
        self.results = Layout(results)
        self._rows = self._first_result + self.results.size
        written = [frame.numbers_of(leaf).ravel() for leaf in leaves((results, next_state))]
        if sum(map(len, written)) != self.results.size + self.state.size:
            raise ValueError(f"the state that {name} gives is not the size of the one that it takes")
        self._program.add("write", (0,), [np.concatenate(written)], self._first_result)  # On into the next frame.
        self._learned = np.concatenate([np.zeros(0, np.float32), *self._program.learned])

    def library(self, target: Target) -> Path:
        """Only an MLP gains enough from AVX-512 to be worth a file of its own."""
        target = AVX2 if target == AVX512 and not self._program.perceptrons else target
        return library_for(self._name, self._program, target, self._lanes, self._rows)

    def load(self, precision: str = "float32") -> "Loaded":
        target = host_target()
        words = [pack_perceptron(layers, precision, target) for layers in self._program.perceptrons]
        return Loaded(self, self.library(target), self._lanes, self._rows, self._learned, words)

    def _read(self, source: str, rows: int) -> Traced:
        return Traced(self._program, self._program.add(source, (rows,)))


class Loaded:
    """A kernel in memory. Any number of threads may call it."""

    def __init__(self, kernel: Kernel, library: Path, lanes: int, rows: int, learned: Array, words: list[Array]):
        self.kernel, self._lanes, self._rows = kernel, lanes, rows
        signature: Any = None, ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 4
        symbol = "kernel", ctypes.CDLL(str(library))
        # A batch lets other threads run meanwhile. One sample is too quick to be worth waiting for them afterwards.
        self._long_call, self._short_call = ctypes.CFUNCTYPE(*signature)(symbol), ctypes.PYFUNCTYPE(*signature)(symbol)
        self._arrays = learned, np.array([part.ctypes.data for part in words], np.uint64), words
        self._tables = learned.ctypes.data, self._arrays[1].ctypes.data

    def one(self, shared: Array, state: Any = (), given: Any = ()) -> tuple[Any, Any]:
        """One step of one sample. `shared` is already packed, since it often serves many calls."""
        kernel, frames = self.kernel, np.empty((2 * self._rows, self._lanes), np.float32)
        first_result = self._rows - kernel.results.size
        if first_result:
            frames[:first_result] = np.concatenate(leaves((state, given)), axis=None)[:, None]
        self._short_call(1, 1, _address(frames), _address(shared), *self._tables)
        written = frames[first_result : self._rows + kernel.state.size, 0].astype(float)
        return kernel.state.unpack(written[kernel.results.size :]), kernel.results.unpack(written)

    def many(
        self, shared: Array, start: Any, given: Array, pick: Callable[[Any, Any], Any] = lambda *both: both
    ) -> Any:
        """From one state and `[samples, steps, rows]` to the states after each step, and the steps' results.

        Their arrays end in `[steps, samples]`. Only those that `pick(states, results)` gives are copied out.
        """
        kernel, lanes, (samples, steps, _) = self.kernel, self._lanes, given.shape
        if not (samples and steps and given.shape[2] == kernel.given.size):  # The machine code checks nothing.
            raise ValueError(f"expected some samples and steps of {kernel.given.size} rows, not {given.shape}")
        blocks, state_rows = -(-samples // lanes), kernel.state.size
        first_result = self._rows - kernel.results.size
        whole = np.zeros((blocks * lanes, steps, kernel.given.size), np.float32)
        whole[:samples] = given
        frames = _aligned_floats(blocks, steps + 1, self._rows, lanes)
        frames[:, 0, :state_rows] = kernel.state.pack(start)[:, None]
        frames[:, :-1, state_rows:first_result] = whole.reshape(blocks, lanes, *whole.shape[1:]).transpose(0, 2, 3, 1)
        self._long_call(blocks, steps, _address(frames), _address(shared), *self._tables)
        rows = frames.view(f"V{4 * lanes}")[..., 0].T  # Whole lanes are copied far more quickly than their numbers.
        picked = pick(kernel.state.unpack(rows[:, 1:]), kernel.results.unpack(rows[first_result:, :-1]))
        return map_leaves(lambda part: part.copy().view(np.float32)[..., :samples], picked)


def _address(array: Array) -> int:
    """Several times as quick as `array.ctypes.data`."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array.data))


def _aligned_floats(*shape: int) -> Array:
    """No row of samples then straddles two cache lines."""
    spacious = np.empty(math.prod(shape) + LANES, np.float32)
    return spacious[-spacious.ctypes.data // 4 % LANES :][: math.prod(shape)].reshape(shape)


class Compiled(Generic[Arguments, Result]):
    """A function that runs as machine code, in float32. `plain` is the same in NumPy, and for use in other kernels."""

    def __init__(self, plain: Callable[Arguments, Result], examples: tuple[Any, ...], batch: Any) -> None:
        self.plain, self._examples, self._batch = plain, examples, batch

    @cached_property
    def loaded(self) -> Loaded:
        function: Callable[..., Any] = self.plain
        batched = self._batch is not None

        def step(shared: Any, _: Any, given: Any) -> Any:
            return (), function(*shared, *given)

        name, given = function.__name__.strip("_"), (self._batch,) if batched else ()
        return Kernel(name, step, self._examples, (), given, LANES if batched else 1).load()

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        loaded = self.loaded
        if self._batch is None:
            return loaded.one(loaded.kernel.shared.pack(arguments))[1]
        *shared, batch = arguments
        rows = np.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves(batch)])
        results = loaded.many(loaded.kernel.shared.pack(tuple(shared)), (), rows.T[:, None])[1]
        return map_leaves(lambda part: part[..., 0, :], results)


COMPILED_FUNCTIONS: list[Compiled[..., Any]] = []


def compiled(*examples: Any, batch: Any = None) -> Callable[[Callable[Arguments, Result]], Compiled[Arguments, Result]]:
    """Compile a function of arguments shaped like these examples.

    With `batch` it takes one more, whose arrays have samples along an extra last axis, and so do those that it gives.
    """

    def register(function: Callable[Arguments, Result]) -> Compiled[Arguments, Result]:
        COMPILED_FUNCTIONS.append(result := Compiled(function, examples, batch))
        return result

    return register
