"""Finds when the camera's frames were really taken, whatever its clock says.

Every candidate offset of that clock is scored by how well the frames then fit the path that the tips felt. Until the
object has moved, the stamps are believed if they make the frames plausibly old, and else the usual latency is assumed.
"""

from collections import deque

import numpy as np

from cubeplan.control.estimation.track import Track
from cubeplan.spatial import Array

_USUAL_LATENCY_S, _LATENCY_SPREAD_S = 0.1, 0.03
_GRID_S, _LATENCIES_S = 0.008, (-0.25, 1.1)  # The candidates, by how late the first frame then is.
_JUMP_S, _RECENT_FRAMES = 0.25, 30
_STAMP_ERROR_S, _FOREIGN_CLOCK_PER_S = 0.015, 0.05  # The second is the density of an offset that is no small error.
_MEMORY = 0.99
_TAILS = 4.0  # Degrees of freedom of a frame's error, which is sometimes far off.


class CameraClock:
    def __init__(self) -> None:
        self.offset_s, self.offset_std_s = 0.0, 0.0  # From a frame's stamp to its exposure, on the robot's clock.
        self._ages_s: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._anchor_s = self._least_age_s = np.inf
        self._evidence: Array
        self._rows: Array | None = None  # The track's at the newest frame, for each candidate.

    def place(self, stamp_s: float, now_s: float, track: Track) -> tuple[Array, float]:
        """The track's row for a frame that has just come, and the variance that doubt about its time adds."""
        self._ages_s.append(now_s - stamp_s)
        if (least_s := min(self._ages_s)) != self._least_age_s:
            if abs(least_s - self._anchor_s) > _JUMP_S:
                self._start(least_s)
            self._least_age_s, self._prior = least_s, self._log_prior(least_s)
        belief = self._prior + self._evidence
        best = belief.argmax()
        shares = np.exp(belief - belief[best])
        shares /= shares.sum()
        self._rows_before = self._rows
        self.offset_s, self._rows = self._offsets_s[best], track.at(stamp_s + self._offsets_s)
        self.offset_std_s = (shares @ (self._offsets_s - self.offset_s) ** 2 + _GRID_S**2 / 12) ** 0.5
        misses_m = self._rows[:, :6] - self._rows[best, :6]
        return self._rows[best], float(np.einsum("i,ij,ij", shares, misses_m, misses_m)) / 3

    def learn(self, jump_m: Array, variances_m2: Array) -> None:
        """From the twist between the last two frames, and the variance that the camera's errors give it."""
        if self._rows is not None and self._rows_before is not None:
            felt = self._rows - self._rows_before
            # The same variance for all, or a candidate would gain by putting the frames where the tips knew little.
            misfit = (jump_m - felt[:, :6]) ** 2 @ (1 / (variances_m2 + abs(felt[:, 6]).mean()))
            self._evidence = _MEMORY * self._evidence - (_TAILS + 6) / 2 * np.log1p(misfit / _TAILS)

    def _start(self, age_s: float) -> None:
        first, last = (round((age_s - latency_s) / _GRID_S) for latency_s in reversed(_LATENCIES_S))
        self._anchor_s, self._offsets_s = age_s, np.arange(first, last) * _GRID_S
        self._evidence = np.zeros(last - first)
        self._rows = None

    def _log_prior(self, least_age_s: float) -> Array:
        latencies_s = least_age_s - self._offsets_s
        plausible = (latencies_s > -_GRID_S) / (1 + ((latencies_s - _USUAL_LATENCY_S) / _LATENCY_SPREAD_S) ** 2)
        believed = np.exp(-((self._offsets_s / _STAMP_ERROR_S) ** 2) / 2) / (2.5 * _STAMP_ERROR_S)
        return np.log(plausible * (believed + _FOREIGN_CLOCK_PER_S) + 1e-300)
