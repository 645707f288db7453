"""An ensemble of MLPs, computed as stacked matrix products."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Gaussian(NamedTuple):
    """The members' mean and per-dimension variance."""

    mean: Tensor
    variance: Tensor

    @classmethod
    def of_members(cls, predictions: Tensor) -> "Gaussian":
        mean = predictions.mean(0)
        deviations = predictions - mean
        return cls(mean, (deviations * deviations).mean(0))


class StackedLinear(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Standardiser(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        std = values.std(0, correction=0)
        self.centre.copy_(values.mean(0))
        self.scale.copy_(torch.where(std > 1e-6, std, 1.0))  # A constant column must not be divided by its noise.

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.scale

    def undo(self, values: Tensor) -> Tensor:
        return values * self.scale + self.centre


class Ensemble(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, members: int, layers: int, width: int) -> None:
        super().__init__()
        self.members = members
        self.inputs, self.outputs = Standardiser(inputs), Standardiser(outputs)
        sizes = [inputs, *[width] * layers, outputs]
        self.layers = nn.ModuleList(StackedLinear(members, *pair) for pair in pairwise(sizes))

    def standard_predictions(self, standard_inputs: Tensor) -> Tensor:
        """From `[members, batch, inputs]` to `[members, batch, outputs]`, both standardised."""
        *hidden_layers, last_layer = self.layers
        activations = standard_inputs
        for layer in hidden_layers:
            activations = layer(activations).relu_()
        return last_layer(activations)

    def forward(self, inputs: Tensor) -> Gaussian:
        """From `[batch, inputs]` to a diagonal Gaussian over `[batch, outputs]`."""
        standard = Gaussian.of_members(self.standard_predictions(self.inputs(inputs).expand(self.members, -1, -1)))
        return Gaussian(self.outputs.undo(standard.mean), standard.variance * self.outputs.scale**2)
