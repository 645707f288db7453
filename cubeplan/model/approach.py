"""The way of a free fingertip to its place on the object."""

from cubeplan.model.features import Geometry
from cubeplan.model.signals import Guide, State
from cubeplan.spatial import Tensor, dot, limit_length, namespace, norm, rotate

LOWEST_TIP_M = 0.0125  # Of its centre over the table. A flat box's anchors lie lower than a tip can go.
PASSING_M = 0.03  # A tip's centre passes this far from the surface,

_STRIDE_M = 0.04  # and aims this far ahead.
_STANDOFF_M = 0.002  # A tip that arrives early waits here, so as not to push the object.
_APPROACH_HEIGHT_M = 0.018  # A tip that is still beside its anchor keeps up to this far from the face.
_ARRIVING_M, _CLEARANCE_M, _BACK_OFF_M = 0.015, 0.012, 0.03  # With this far to go, and this near, it backs off.
_UPWARD_LEAN = 0.6  # Keeps clear of the table and the wall.
_ACROSS_PER_M = 10.0  # Leans towards the anchor's side of the box.


def way_to_anchors_m(state: State, geometry: Geometry, guide: Guide) -> Tensor:
    """From each tip to its next waypoint: down onto its anchor if it is in front of that face, else round the box."""
    local_m = geometry.contacts.local_m
    from_anchor_m = local_m - guide.anchors_m
    height_m = dot(from_anchor_m, guide.faces)
    aside_m = norm(from_anchor_m - guide.faces * height_m)
    approach_m = guide.anchors_m + guide.faces * (_STANDOFF_M + (0.5 * aside_m).clip(max=_APPROACH_HEIGHT_M))

    # The way round hugs the box, since a finger rises only slowly against its own weight.
    half_size_m = state.half_size_m[:, None]
    outside_m = local_m - local_m.clip(-half_size_m, half_size_m)
    outward, across_m = outside_m / norm(outside_m), guide.faces * height_m - from_anchor_m
    heading = (
        guide.faces + _UPWARD_LEAN * state.rotation[2][:, None] + limit_length(across_m, _STRIDE_M) * _ACROSS_PER_M
    )
    heading = heading - outward * dot(heading, outward)
    ahead_m = local_m + heading * (_STRIDE_M / norm(heading))
    nearest_m = ahead_m.clip(-half_size_m, half_size_m)
    orbit_m = nearest_m + (ahead_m - nearest_m) * (PASSING_M / norm(ahead_m - nearest_m))

    behind = (height_m * (-1 / 0.008) - 0.5).clip(0, 1)
    way_m = rotate(state.rotation[:, :, None], approach_m + (orbit_m - approach_m) * behind - local_m)

    xp = namespace(way_m)
    way_m = xp.concatenate([way_m[:2], xp.maximum(way_m[2], LOWEST_TIP_M - geometry.fingers.tips_m[2])[None]])

    # A tip that sets off while it still touches would drag the object along, so it backs away first.
    travelling = (norm(from_anchor_m) * (1 / _ARRIVING_M) - 1).clip(0, 1)
    brushing = (1 - geometry.contacts.gaps_m * (1 / _CLEARANCE_M)).clip(0, 1) * travelling
    return way_m + (geometry.contacts.normals * _BACK_OFF_M - way_m) * brushing
