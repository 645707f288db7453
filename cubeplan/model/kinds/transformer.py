"""A transformer for each member, in which the present attends to the last few actions and what they did.

Only the present step is predicted, so only its token is updated; the earlier steps give keys and values.
"""

import torch
from torch import Tensor, nn

from cubeplan.control.signals import CHANGE_SIZE, HISTORY_STEPS, PAST_STEP_SIZE
from cubeplan.model.ensemble import Ensemble
from cubeplan.model.features import Move, contact_features
from cubeplan.model.layers import Perceptron
from cubeplan.settings import ModelSettings

_HEADS, _HEAD_SIZE = 4, 16
_TOKEN_SIZE = _HEADS * _HEAD_SIZE
_PAST_SIZE = HISTORY_STEPS * PAST_STEP_SIZE


class Network(Ensemble):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings, usual_layers=2, usual_width=96)
        members, width = settings.members, self.width
        self.embed_present = Perceptron(members, self.feature_count - _PAST_SIZE, width)
        self.embed_past = Perceptron(members, PAST_STEP_SIZE, _TOKEN_SIZE, _TOKEN_SIZE)
        self.ages = nn.Parameter(torch.randn(members, 1, HISTORY_STEPS, _TOKEN_SIZE))
        self.blocks = nn.ModuleList(_Block(members, width) for _ in range(self.depth))
        self.read_out = Perceptron(members, width, CHANGE_SIZE)

    def features(self, move: Move) -> Tensor:
        return torch.cat([move.state.history.flatten(0, 1).T, contact_features(move)], 1)

    def standard_predictions(self, features: Tensor) -> Tensor:
        standard = self.inputs(features)
        past = self.embed_past(standard[..., :_PAST_SIZE].unflatten(-1, (HISTORY_STEPS, -1))) + self.ages
        past = past.unflatten(-1, (_HEADS, _HEAD_SIZE)).transpose(2, 3)
        present = self.embed_present(standard[..., _PAST_SIZE:])
        for block in self.blocks:
            present = block(present, past)
        return self.read_out(present)


class _Block(nn.Module):
    """Each head's slice of a past token is both its key and its value, which the two projections make up for."""

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.query, self.merge = Perceptron(members, width, _TOKEN_SIZE), Perceptron(members, _TOKEN_SIZE, width)
        self.feed_forward = Perceptron(members, width, 2 * width, width)

    def forward(self, present: Tensor, past: Tensor) -> Tensor:
        """`present` is `[members, batch, width]` and `past` `[members, batch, heads, steps, head size]`."""
        query = self.query(_normalised(present)).unflatten(-1, (_HEADS, 1, _HEAD_SIZE))
        attention = ((query * past).sum(-1, keepdim=True) * _HEAD_SIZE**-0.5).softmax(-2)
        present = present + self.merge((attention * past).sum(-2).flatten(-2))
        return present + self.feed_forward(_normalised(present))


def _normalised(token: Tensor) -> Tensor:
    return nn.functional.layer_norm(token, token.shape[-1:])
