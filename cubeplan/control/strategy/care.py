"""How hard to squeeze and how fast to carry. Both draw on the same motors, and a weak pinch lets the tips slide."""

from cubeplan.spatial import Array
from cubeplan.task.box import CUBE

# After a mishap, grip harder and move more slowly: the object may be heavier or more slippery than expected.
_FIRMER_N, _SLOWER, _MOST_MISHAPS = 0.25, 0.6, 2
_CARRYING_SQUEEZE = 1.3  # Of a hold's, which lasts long enough to heat the motors.
_NARROW_PACE = 0.4  # A box thinner than the cube is carried more slowly, by this power of their ratio.
_FEEBLE_SHARE, _FEEBLE_PACE = 0.67, 0.25  # The carry would stop at this share of a firm pinch, but for this pace.
_FRICTION_RESERVE = 0.6
_RELIEF_NM_S, _MOST_RELIEF_NM = 0.25, 0.1


def roominess(half_size_m: Array) -> float:
    """Below 1 for a box that is thinner than the cube, and so more easily lost."""
    return min(1.0, half_size_m.min() / CUBE.lowest_height_m)


def careful_squeeze_n(usual_n: float, carrying: bool, mishaps: int) -> float:
    return usual_n * (_CARRYING_SQUEEZE if carrying else 1.0) + _FIRMER_N * min(mishaps, _MOST_MISHAPS)


def careful_pace(half_size_m: Array, pinch_n: float, firm_n: float, mishaps: int) -> float:
    """`pinch_n` is what the tips are felt to press with, which haste takes from."""
    firmness = (pinch_n / firm_n - _FEEBLE_SHARE) / (1 - _FEEBLE_SHARE) if firm_n else 1.0
    pace = min(max(firmness, _FEEBLE_PACE), _SLOWER ** min(mishaps, _MOST_MISHAPS))
    return pace * roominess(half_size_m) ** _NARROW_PACE


def relief_nm(friction_nm: float, carrying: bool, stalled_s: float) -> float:
    """What the squeeze leaves of each motor's torque.

    A finger that gives its all to the squeeze cannot also overcome its friction, and the object would stop short.
    """
    return _FRICTION_RESERVE * friction_nm * carrying + min(_MOST_RELIEF_NM, _RELIEF_NM_S * stalled_s)
