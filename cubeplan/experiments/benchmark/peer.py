"""The planner to beat: `pytorch-icem` on the same rollout step, in PyTorch.

The step is traced to a graph first, so the peer pays for none of cubeplan's Python.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_icem.icem import iCEM
from torch import Tensor

from cubeplan.compiler.layout import Layout, leaves
from cubeplan.control.planner import Problem
from cubeplan.errors import CubeplanError
from cubeplan.model.pytorch import as_tensors, to_torch
from cubeplan.model.rollout import rollout_step
from cubeplan.model.signals import JOINT_RESIDUALS, RESIDUAL_SIZE
from cubeplan.settings import SearchSettings

# No cached graph, which a run with other vector instructions may have left.
_FASTEST_COMPILER_OPTIONS: dict[str, Any] = {"cpp_wrapper": True, "freezing": True, "fx_graph_cache": False}


class FlatStep(torch.nn.Module):
    """On rows `[samples, ...]`, as the peer has them. A state's last entry is the cost of the step that led to it."""

    def __init__(self, problem: Problem, bfloat16: bool) -> None:
        super().__init__()
        self._model, self._terms, self._bfloat16 = to_torch(problem.rollouts.model), problem.rollouts.terms, bfloat16
        if bfloat16:  # Once, instead of in every call.
            arrays = self._model.arrays()
            arrays |= {name: part.bfloat16() for name, part in arrays.items() if name.endswith((".weight", ".bias"))}
            self._model = self._model.with_arrays(arrays)
        self._contexts, self._states = Layout(problem.context), Layout(problem.start)
        self.context: Any = as_tensors(self._contexts.pack(problem.context)[:, None])
        self.start: Any = as_tensors(np.append(self._states.pack(problem.start), 0))

    def forward(self, context: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        inputs = self._contexts.unpack(context), self._states.unpack(states.T.contiguous()), actions.T.clip(-1, 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            result = rollout_step(self._model, *inputs, self._terms, valued=False)
        return torch.cat([part.reshape(-1, len(states)) for part in leaves((result.state, result.cost))]).T


class PeerPlanner:
    def __init__(self, problem: Problem, search: SearchSettings, bfloat16: bool = False, compiled: bool = False):
        """It evaluates `search.samples` sequences in every iteration."""
        step = FlatStep(problem, bfloat16).eval()
        unguided = problem.rollouts.model.ensemble.settings.design == "paper"
        actions = JOINT_RESIDUALS.stop if unguided else RESIDUAL_SIZE
        examples = step.context, step.start.repeat(search.samples, 1), torch.zeros(search.samples, actions)
        self._context, self.start, self.model_evaluations = step.context, step.start, 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Tracing draws them, and so does the peer's own use of PyTorch.
            self._graph = _compile(step, examples) if compiled else torch.jit.trace(step, examples, check_trace=False)
            self._search = iCEM(
                self.step,
                lambda states, _: states[..., -1].sum(-1),
                nx=len(step.start),
                nu=actions,
                sigma=torch.ones([1] * actions),  # Version 0.1.0 mistakes the number of axes for the length.
                num_samples=search.samples,
                num_elites=search.elites,
                horizon=search.horizon,
                elites_keep_fraction=search.kept_fraction,
                alpha=search.momentum,
                noise_beta=search.noise_exponent if search.horizon > 1 else 0,  # Its colours need two steps.
                warmup_iters=search.iterations,
                online_iters=search.iterations,
            )
        self._search.sigma = torch.full([actions], 2 * search.initial_std)
        self._search.reset()

    @torch.inference_mode()
    def __call__(self) -> int:
        """Make one warm-started plan, and give its number of model evaluations."""
        self.model_evaluations = 0
        self._search.command(self.start)
        return self.model_evaluations

    def step(self, states: Tensor, actions: Tensor) -> Tensor:
        self.model_evaluations += len(states)
        return self._graph(self._context, states, actions)


def _compile(step: FlatStep, examples: tuple[Tensor, ...]) -> Callable[..., Tensor]:
    """Exporting leaves only tensor operations, so the compiler gets the whole step as one graph."""
    exported = torch.export.export(step, examples).module()
    graph = torch.compile(exported, fullgraph=True, dynamic=False, options=_FASTEST_COMPILER_OPTIONS)
    try:
        with torch.inference_mode():
            graph(*examples)
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[0]
        raise CubeplanError(f"torch.compile failed; it needs a C++ compiler and Python's headers: {reason}") from error
    return graph
