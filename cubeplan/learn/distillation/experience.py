"""Lessons as the tensors that a policy learns from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cubeplan.learn.distillation.lessons import Lesson
from cubeplan.learn.examples import as_tensors
from cubeplan.learn.symmetry import Turn
from cubeplan.model.features import Geometry
from cubeplan.model.policy import policy_features


class Experience(NamedTuple):
    """A row for each lesson, in each of the robot's three symmetric forms."""

    features: Tensor
    advised: Tensor
    taken: Tensor
    costs: Tensor
    continues: Tensor
    next_features: Tensor
    values: Tensor  # The discounted costs that followed. A leg's last cost counts as lasting for ever.

    @classmethod
    def of(cls, lessons: Lesson, discount: float) -> "Experience":
        values = lessons.cost / (1 - discount)
        for index in np.flatnonzero(lessons.continues)[::-1]:
            values[index] = lessons.cost[index] + discount * values[index + 1]
        forms = []
        for turn in map(Turn, range(3)):
            state, guide = as_tensors(turn.state(lessons.state)), as_tensors(turn.guide(lessons.guide))
            features = policy_features(state, Geometry.of(state), guide)
            advised, taken = (turn.residuals(residuals).T for residuals in (lessons.advised, lessons.taken))
            forms.append((features, advised, taken, lessons.cost, lessons.continues, features.roll(-1, 0), values))
        return cls(*(torch.cat([torch.asarray(part) for part in parts]) for parts in zip(*forms, strict=True)))

    @property
    def lesson_count(self) -> int:
        return len(self.costs) // 3

    def sample(self, count: int, generator: torch.Generator) -> "Experience":
        rows = torch.randint(len(self.costs), (count,), generator=generator, device=self.costs.device)
        return Experience(*(part.index_select(0, rows) for part in self))
