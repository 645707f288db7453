"""Drops, slips and stalls of a controller that recorded none, from the camera's poses and the joint angles."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cubeplan.logs.job import Job
from cubeplan.logs.scoring import Scoring
from cubeplan.logs.why.grip import TOUCHING_M, find_sightings
from cubeplan.logs.why.spans import Span, spans_of
from cubeplan.spatial import Array, norm

# Each is beyond what is known of the real camera's errors.
_RAISED_M, _LANDED_M, _SLIP_M = 0.01, 0.005, 0.015
_FALL_FRAMES, _SLIP_FRAMES = 3, 5
_LONGEST_FALL_STEPS = 500
_FRAME_STEPS, _STALL_FRAMES, _STALL_COST = 100, 30, 0.02


def infer_drops_and_slips(job: Job) -> tuple[list[Span], list[Span]]:
    """In a drop, a raised object is let go before it is down. In a slip, two tips that hold it up slide over it."""
    rows, position_m, rotation, _, contacts = find_sightings(job)
    if len(rows) <= _SLIP_FRAMES:
        return [], []
    # A slippery object may pivot on a corner and never clear the table. So this is the centre's rise, above where it
    # would rest on the face that is nearest to facing down.
    rise_m = _steadied(position_m[2] - job.box.half_size_m[np.abs(rotation[2]).argmax(axis=0)])
    touching = contacts.gaps_m < TOUCHING_M
    is_held, frames = touching.sum(axis=0) >= 2, np.arange(len(rows))
    last_raised = np.maximum.accumulate(np.where(is_held & (rise_m > _RAISED_M), frames, -_SLIP_FRAMES))
    just_down = (rise_m < _LANDED_M) & (frames - last_raised <= _FALL_FRAMES)
    falls = [(last_raised[landed], landed) for landed, _ in spans_of(just_down)]
    drops = [
        (int(rows[raised]), int(rows[landed]) + 1)
        for raised, landed in falls
        if not is_held[raised : landed + 1].all() and rows[landed] - rows[raised] < _LONGEST_FALL_STEPS
    ]

    local_m = _steadied(contacts.local_m)
    kept = sliding_window_view(touching & (rise_m > _RAISED_M), _SLIP_FRAMES + 1, axis=-1).all(axis=-1)
    slid = kept & (norm(local_m[..., _SLIP_FRAMES:] - local_m[..., :-_SLIP_FRAMES]) > _SLIP_M)
    slips = spans_of(slid.sum(axis=0) >= 2, join=_SLIP_FRAMES)
    return drops, [(int(rows[start]), int(rows[end - 1 + _SLIP_FRAMES]) + 1) for start, end in slips]


def infer_stalls(scoring: Scoring) -> list[Span]:
    """Where the cost stands still for three seconds or more, away from the goal."""
    costs, away = _steadied(scoring.cost[::_FRAME_STEPS]), _steadied(~scoring.is_at_goal[::_FRAME_STEPS]) > 0
    if len(costs) < _STALL_FRAMES:
        return []
    still = np.ptp(sliding_window_view(costs, _STALL_FRAMES), axis=1) < _STALL_COST
    still &= sliding_window_view(away, _STALL_FRAMES).all(axis=1)
    stalled = np.convolve(still, np.ones(_STALL_FRAMES)) > 0
    return [(start * _FRAME_STEPS, min(end * _FRAME_STEPS, len(scoring.cost))) for start, end in spans_of(stalled)]


def _steadied(values: Array) -> Array:
    """The median of each frame and its two neighbours, which removes lone outliers and keeps a fall sharp."""
    padded = np.concatenate([values[..., :1], values, values[..., -1:]], axis=-1)
    return np.median(sliding_window_view(padded, 3, axis=-1), axis=-1)
