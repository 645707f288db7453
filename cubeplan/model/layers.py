"""What networks are built from. Every layer holds all members, and its arrays may be NumPy's or PyTorch's."""

import copy
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import numpy as np

from cubeplan.compiler.program import Learned
from cubeplan.compiler.tracing import Traced
from cubeplan.spatial import Array, Tensor, namespace

M = TypeVar("M", bound="Module")


def learned(values: Array) -> Tensor:
    return np.asarray(values, np.float32).view(Learned)


class Module:
    """Holds the arrays that `ARRAYS` names, and other modules, singly or in lists."""

    ARRAYS: ClassVar[tuple[str, ...]] = ()
    TRAINED: ClassVar[bool] = True  # By gradient descent.

    def arrays(self, trained_only: bool = False) -> dict[str, Tensor]:
        """All of them, under their stored names."""
        return {
            prefix + name: getattr(module, name)
            for prefix, module in self._modules()
            for name in module.ARRAYS
            if module.TRAINED or not trained_only
        }

    def with_arrays(self: M, arrays: Mapping[str, Tensor]) -> M:
        """A copy that holds these instead."""
        return copy.deepcopy(self, {id(old): arrays[name] for name, old in self.arrays().items()})

    def randomise(self, rng: np.random.Generator) -> None:
        """Draw the values that training starts from."""
        for _, child in self._children():
            child.randomise(rng)

    def _children(self) -> Iterator[tuple[str, "Module"]]:
        for name, value in vars(self).items():
            named = (
                {f"{name}.{at}": item for at, item in enumerate(value)} if isinstance(value, list) else {name: value}
            )
            yield from ((path, item) for path, item in named.items() if isinstance(item, Module))

    def _modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        yield prefix, self
        for name, child in self._children():
            yield from child._modules(f"{prefix}{name}.")


class Linear(Module):
    ARRAYS = "weight", "bias"

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        self.weight = learned(np.zeros((members, inputs, outputs), np.float32))
        self.bias = learned(np.zeros((members, 1, outputs)))

    def randomise(self, rng: np.random.Generator) -> None:
        self.weight = learned(rng.standard_normal(self.weight.shape) / self.weight.shape[1] ** 0.5)

    def __call__(self, inputs: Tensor, rectify: bool) -> Tensor:
        if namespace(inputs) is np:
            return (inputs @ self.weight + self.bias).clip(min=0 if rectify else -np.inf)
        outputs = self.bias.baddbmm(inputs.expand(len(self.weight), -1, -1), self.weight)
        return outputs.relu_() if rectify else outputs


class Perceptron(Module):
    """An MLP for each member. Compiled, these are most of a plan's arithmetic, and run in reduced precision."""

    def __init__(self, members: int, *sizes: int) -> None:
        self.layers = [Linear(members, *pair) for pair in pairwise(sizes)]

    def __call__(self, inputs: Tensor) -> Tensor:
        """From `[members or 1, ..., inputs]` to `[members, ..., outputs]`."""
        rows: Any = inputs.reshape(len(inputs), -1, inputs.shape[-1])
        if isinstance(rows, Traced):
            members = range(len(self.layers[0].weight))
            chains = [[(layer.weight[member], layer.bias[member, 0]) for layer in self.layers] for member in members]
            rows = namespace(rows).stack([rows[member % len(rows)].through(chains[member]) for member in members])
        else:
            for layer in self.layers:
                rows = layer(rows, rectify=layer is not self.layers[-1])
        return rows.reshape(len(rows), *inputs.shape[1:-1], rows.shape[-1])

    def _children(self) -> Iterator[tuple[str, Module]]:
        return ((str(index), layer) for index, layer in enumerate(self.layers))


class Standardiser(Module):
    ARRAYS, TRAINED = ("centre", "scale"), False

    def __init__(self, size: int) -> None:
        self.centre, self.scale = learned(np.zeros(size)), learned(np.ones(size))

    def fit(self, values: Array) -> None:
        values = values.reshape(-1, values.shape[-1])
        std = values.std(0, dtype=float)
        # A constant column must not be divided by its noise.
        self.centre, self.scale = learned(values.mean(0, dtype=float)), learned(np.where(std > 1e-6, std, 1.0))

    def __call__(self, values: Tensor) -> Tensor:
        return (values - self.centre) * (1 / self.scale)

    def undo(self, values: Tensor) -> Tensor:
        return values * self.scale + self.centre
