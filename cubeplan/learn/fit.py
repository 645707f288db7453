"""Fits the ensemble to transitions."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cubeplan.control.signals import CHANGE_SIZE, CUBE_MOVE, NEXT_VELOCITIES
from cubeplan.learn.dataset import Dataset
from cubeplan.learn.examples import Source, draw_examples
from cubeplan.model.dynamics import Dynamics
from cubeplan.settings import ModelSettings, TrainingSettings

_POOL_SIZE = 49_152  # Features are much cheaper to compute in bulk.
_WARM_UP_FRACTION = 0.03
_WEIGHT_DECAY = 0.02
# Nearly an absolute error: tumbles are rare, large and unpredictable, and must not drown the fine motion.
_HUBER_THRESHOLD = 0.03


def blank_dynamics(settings: ModelSettings) -> Dynamics:
    """A model that predicts no change. It carries the prior while there are no data yet."""
    dynamics = Dynamics(settings.model_copy(update={"members": 1, "layers": 1, "width": 1}))
    dynamics.ensemble.outputs.scale.zero_()
    return dynamics


def new_dynamics(settings: ModelSettings, dataset: Dataset, seed: int) -> Dynamics:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        dynamics = Dynamics(settings)
    features, changes = draw_examples(dynamics, Source(dataset), _POOL_SIZE, np.random.default_rng(seed))
    dynamics.ensemble.inputs.fit(features)
    dynamics.ensemble.outputs.fit(changes)
    return dynamics


def fit(
    dynamics: Dynamics,
    sources: Sequence[Source],
    settings: TrainingSettings,
    updates: int,
    seed: int,
    on_update: Callable[[], None] = lambda: None,
) -> None:
    ensemble = dynamics.ensemble
    optimiser = torch.optim.AdamW(
        ensemble.parameters(), settings.learning_rate, (0.9, 0.99), 1e-8, _WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda update: min((update + 1) / (_WARM_UP_FRACTION * updates), 1 - update / updates)
    )
    importance = torch.ones(CHANGE_SIZE)
    importance[NEXT_VELOCITIES], importance[CUBE_MOVE.start :] = 0.5, 2.0
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    batches = _batches(dynamics, sources, settings.batch_size, np.random.default_rng(seed))
    for _, (features, changes) in zip(range(updates), batches, strict=False):
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            predictions = ensemble.standard_predictions(features)
        errors = torch.nn.functional.smooth_l1_loss(
            predictions.float(), changes, reduction="none", beta=_HUBER_THRESHOLD
        )
        optimiser.zero_grad()
        (errors * importance).mean().backward()
        optimiser.step()
        schedule.step()
        on_update()


def _batches(
    dynamics: Dynamics, sources: Sequence[Source], batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Standardised `[members, batch, size]` examples, in another order for each member."""
    ensemble = dynamics.ensemble
    while True:
        drawn = [draw_examples(dynamics, source, max(_POOL_SIZE, 2 * batch_size), rng) for source in sources]
        features, changes = (torch.cat(parts) for parts in zip(*drawn, strict=True))
        features, changes = ensemble.inputs(features).contiguous(), ensemble.outputs(changes).contiguous()
        orders = torch.asarray(np.array([rng.permutation(len(features)) for _ in range(ensemble.members)]))
        for rows in orders.split(batch_size, dim=1)[:-1]:
            yield features[rows], changes[rows]
