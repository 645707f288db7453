"""A round tip rolls across its face as the object turns against the finger, and on a narrow face it rolls off."""

import numpy as np

from cubeplan.control.strategy.grasps import Grasp, Placed
from cubeplan.robot.kinematics import TIP_RADIUS_M
from cubeplan.spatial import Array

ROOMY_HALF_SIDE_M = 0.03  # No turn rolls a tip off a face that is wider.

_EDGE_MARGIN_M, _OVERRUN_S_M = 0.006, 700.0  # A tip that ends nearer an edge is worth this detour.
_THIRD_WEIGHT = 0.2  # A finger that only steadies the object can find its way back.


class Rolling:
    """The risk of carrying the object to each of some poses, from any other."""

    def __init__(self, grasps: Grasp, half_size_m: Array, ends: Placed) -> None:
        faces = grasps.faces.T  # Here the components come last, as matrix products want them.
        tangents = np.stack([np.roll(abs(faces), shift, -1) for shift in (1, 2)], 2)  # [grasps, fingers, 2, 3]
        frames = ends.tip_frames.transpose(3, 2, 4, 1, 0)  # [grasps, fingers, ends, the tip's axes, 3]
        sines = np.cross(frames[:, :, None], np.cross(faces[:, :, None], tangents)[:, :, :, None, None])
        rows = np.concatenate([frames[:, :, None], sines], 2, dtype=np.float32)
        self._by_start = rows.reshape(*rows.shape[:2], -1, 9).swapaxes(2, 3) / 2
        self.tangents, self._rooms_m = tangents, (tangents @ half_size_m - _EDGE_MARGIN_M).astype(np.float32)
        self._weights = (np.maximum(grasps.pinching.T, _THIRD_WEIGHT) * _OVERRUN_S_M).astype(np.float32)

    def risks_s(self, starts: Placed) -> Array:
        """`[grasps, starts, ends]`."""
        overruns_m = (abs(self.tips_m(starts)) - self._rooms_m[:, :, None, :, None]).clip(min=0).sum(3)
        return np.einsum("gfse,gf->gse", overruns_m, self._weights)

    def tips_m(self, starts: Placed) -> Array:
        """`[grasps, fingers, starts, 2, ends]`: where on its face each tip ends, along the two `tangents`."""
        frames = starts.tip_frames.transpose(3, 2, 4, 1, 0)
        products = (frames.reshape(*frames.shape[:3], 9) @ self._by_start).reshape(*frames.shape[:3], 3, -1)
        # The sine of the tip's turn over the cosine of its half is nearly the angle, and far cheaper.
        half_cosines = np.sqrt((products[..., :1, :] / 2 + 0.25).clip(min=0.05))
        first_m = starts.tips_m.transpose(2, 1, 3, 0) @ self.tangents.swapaxes(2, 3).astype(np.float32)
        return first_m[..., None] + products[..., 1:, :] * (TIP_RADIUS_M / half_cosines)
