"""Gradient descent, on the chosen device and in its fastest safe precision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from cubeplan.compiler.targets import cpu_description
from cubeplan.model.layers import Module
from cubeplan.settings import Device

_WARM_UP_FRACTION = 0.03
_WEIGHT_DECAY = 0.02
_LONGEST_GRADIENT = 1.0
_PARAMETERS_PER_THREAD = 300_000


def useful_threads(module: Module) -> int:
    """A small network gains nothing from more threads, and they slow it many times over if any core is busy."""
    parameters = sum(part.size for part in module.arrays().values())
    return min(torch.get_num_threads(), max(1, parameters // _PARAMETERS_PER_THREAD))


@contextmanager
def threads_for(module: Module) -> Iterator[None]:
    allowed = torch.get_num_threads()
    torch.set_num_threads(useful_threads(module))
    try:
        yield
    finally:
        torch.set_num_threads(allowed)


def fast_precision(device: Device) -> torch.autocast:
    """Products in bfloat16 where the hardware has it. Parameters and losses stay in float32."""
    native = torch.cuda.is_bf16_supported(False) if device == "cuda" else "avx512_bf16" in cpu_description()
    return torch.autocast(device, torch.bfloat16, enabled=native)


class Descent:
    """AdamW on modules that hold tensors. Its learning rate warms up, and then falls to zero over `updates` steps."""

    def __init__(self, modules: Sequence[Module], learning_rate: float, updates: int) -> None:
        self._parameters = [
            part.requires_grad_() for module in modules for part in module.arrays(trained_only=True).values()
        ]
        self._optimiser = torch.optim.AdamW(
            self._parameters, learning_rate, (0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimiser, lambda update: min((update + 1) / (_WARM_UP_FRACTION * updates), 1 - update / updates)
        )

    def step(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward()
        # Gradients through a rollout can explode where a tip meets an edge.
        torch.nn.utils.clip_grad_norm_(self._parameters, _LONGEST_GRADIENT, foreach=True)
        self._optimiser.step()
        self._schedule.step()
