"""What ensembles are built from. Every layer holds all members, and computes them as one stacked product."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class StackedLinear(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs.expand(len(self.weight), -1, -1), self.weight)


class Perceptron(nn.ModuleList):
    """An MLP for each member. The export finds these, and gives them its fast kernels."""

    def __init__(self, members: int, *sizes: int) -> None:
        super().__init__(StackedLinear(members, *pair) for pair in pairwise(sizes))

    def forward(self, inputs: Tensor) -> Tensor:
        """From `[members or 1, ..., inputs]` to `[members, ..., outputs]`."""
        *hidden_layers, last_layer = self
        activations = inputs.flatten(1, -2)
        for layer in hidden_layers:
            activations = layer(activations).relu_()
        return last_layer(activations).unflatten(1, inputs.shape[1:-1])


class Standardiser(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        values = values.flatten(0, -2)
        std = values.std(0, correction=0)
        self.centre.copy_(values.mean(0))
        self.scale.copy_(torch.where(std > 1e-6, std, 1.0))  # A constant column must not be divided by its noise.

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.scale

    def undo(self, values: Tensor) -> Tensor:
        return values * self.scale + self.centre
