"""Gradient descent, on the chosen device and in its fastest safe precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

from cubeplan.errors import CubeplanError
from cubeplan.settings import Device

_WARM_UP_FRACTION = 0.03
_WEIGHT_DECAY = 0.02
_LONGEST_GRADIENT = 1.0

Module = TypeVar("Module", bound=nn.Module)


def seeded(seed: int, build: Callable[[], Module]) -> Module:
    """A module whose first parameters depend only on `seed`. The global generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


def require_device(device: Device) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise CubeplanError(f"the device is cuda, but PyTorch {torch.__version__} finds no CUDA GPU")


@contextmanager
def on_device(module: nn.Module, device: Device) -> Iterator[None]:
    """Outside of training, modules stay on the CPU."""
    module.to(device)
    try:
        yield
    finally:
        module.cpu()


def fast_precision(device: Device) -> torch.autocast:
    """Products in bfloat16 where the hardware has it. Parameters and losses stay in float32."""
    native = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=native)


class Descent:
    """AdamW, with a learning rate that warms up and then falls to zero over `updates` steps."""

    def __init__(self, module: nn.Module, learning_rate: float, updates: int) -> None:
        self._parameters = list(module.parameters())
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
        nn.utils.clip_grad_norm_(self._parameters, _LONGEST_GRADIENT, foreach=True)
        self._optimiser.step()
        self._schedule.step()
