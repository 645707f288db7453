"""Plays out a search's samples in PyTorch, for `planner.device: cuda`."""

import torch

from cubeplan.compiler.layout import map_leaves
from cubeplan.control.planner import Paths, Problem
from cubeplan.model.pytorch import as_tensors, require_device, to_torch
from cubeplan.model.rollout import Model, rollout_step
from cubeplan.spatial import Array


class TorchDynamics:
    def __init__(self, model: Model, device: str) -> None:
        require_device(device)
        self._model, self._device = to_torch(model, device), device

    @torch.inference_mode()
    def __call__(self, problem: Problem, sequences: Array) -> Paths:
        context, start = as_tensors((problem.context, problem.start), self._device)
        context = map_leaves(lambda part: part[..., None], context)
        state, steps = map_leaves(lambda part: part[..., None].expand(*part.shape, len(sequences)), start), []
        for residuals in as_tensors(sequences.transpose(1, 2, 0), self._device):
            result = rollout_step(
                self._model, context, state, residuals, problem.rollouts.terms, problem.rollouts.valued
            )
            state = result.state
            steps.append(Paths.of(state, result))
        return Paths(*(torch.stack(parts, -2).numpy(force=True) for parts in zip(*steps, strict=True)))
