"""Statistics of the camera's frames and of the measured joint speeds."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.stats import chi2, median_abs_deviation, sem

from cubeplan.learn.identification.recording import Recording, select
from cubeplan.learn.identification.regression import Measured, statistic
from cubeplan.learn.identification.replay import Replay, trusted
from cubeplan.robot.limits import STEP_S
from cubeplan.sim.camera import FRAME_STEPS, STALL_STEPS, WANDER_MEMORY
from cubeplan.spatial import Array, cross, dot, norm
from cubeplan.task.pose import LEVER_M, twist_between

_FRAME_S = FRAME_STEPS * STEP_S
_LAGS = np.arange(1, 11)  # In frames.
_STILL_M = 0.006  # If no tip moves further, the tips tell the object's motion far better than the camera does.
_PINCH_RIDGE = 0.01  # Tips that lie in a line cannot feel a turn about it.
_LEAST_OUTLIER_M = 0.006
_FEWEST_STARTS, _CENTRED_M, _WIDEST_START_M = 3, 0.02, 0.14


def timing_figures(recording: Recording, delay_ms: Measured) -> dict[str, Measured]:
    frames = recording.frames
    blocks, lateness_ms = recording.blocks(frames.time_s), frames.lateness_s * 1000
    # A frame that came with the one before it had to wait for that one, so its own delay is unknown.
    unhindered = np.diff(frames.time_s + frames.lateness_s, prepend=-np.inf) > STEP_S / 2
    own = blocks[unhindered], lateness_ms[unhindered]
    least_age_ms = statistic(np.median, blocks, frames.least_age_s * 1000)
    return {
        "camera_jitter_ms": statistic(lambda late_ms: late_ms[late_ms < STALL_STEPS[0]].mean(), *own),
        "stall_rate": statistic(lambda late_ms: np.mean(late_ms >= STALL_STEPS[0]), *own),
        "stamp_error_ms": Measured(delay_ms.value - least_age_ms.value, np.hypot(delay_ms.error, least_age_ms.error)),
    }


def confidence_figures(recording: Recording) -> dict[str, Measured]:
    confidences, blocks = recording.frames.confidence, recording.blocks(recording.frames.time_s)
    seen = blocks[confidences > 0], confidences[confidences > 0]
    return {
        "confidence": statistic(np.median, *seen),
        "confidence_spread": statistic(_spread, *seen),
        "dropout_rate": statistic(np.mean, blocks, confidences == 0),
    }


def pose_error_figures(recording: Recording, replay: Replay, delay_s: float) -> dict[str, Measured]:
    """Beyond the motion that the tips show, near frames differ by the noise, and far ones by more."""
    frames = trusted(recording.frames)
    exposures = replay.samples_at(frames.time_s - delay_s)
    tips_m, near = replay.fingers.tips_m[..., exposures], ~replay.clear[:, exposures]
    first, skipped = np.nonzero(np.arange(len(frames.time_s))[:, None] + _LAGS < len(frames.time_s))
    second = first + _LAGS[skipped]
    lags, moves_m = (frames.time_s[second] - frames.time_s[first]) / _FRAME_S, tips_m[..., second] - tips_m[..., first]
    still = (norm(moves_m).max(0) < _STILL_M) & (lags < _LAGS[-1] + 0.5)
    first, second, lags = first[still], second[still], lags[still].round()
    jumps_m = twist_between(select(frames.pose, first), select(frames.pose, second))
    arms_m = tips_m[..., first] - frames.pose.position_m[:, None, first]
    jumps_m -= _rigid_twists_m(arms_m, moves_m[..., still] * near[:, first])
    blocks = recording.blocks(frames.time_s[first])
    position, angle = ((blocks, lags, dot(jumps, jumps)) for jumps in (jumps_m[:3], jumps_m[3:] / LEVER_M))
    return {
        "position_noise_m": statistic(_noise, *position),
        "angle_noise_rad": statistic(_noise, *angle),
        "pose_wander_m": statistic(_wander, *position),
        "pose_wander_rad": statistic(_wander, *angle),
        "outlier_rate": _outlier_rate(recording),
    }


def _rigid_twists_m(arms_m: Array, moves_m: Array) -> Array:
    """`[6, n]`: the twists that best move the ends of the arms, `[3, 3 fingers, n]`, as given."""
    shifts = np.broadcast_to(np.eye(3)[..., None, None], (3, *arms_m.shape))
    per_twist = np.concatenate([shifts, cross(shifts, arms_m[:, None] / LEVER_M)], axis=1)
    normal = np.einsum("aifn,ajfn->nij", per_twist, per_twist) + _PINCH_RIDGE * np.eye(6)
    return np.linalg.solve(normal, np.einsum("aifn,afn->ni", per_twist, moves_m)[..., None])[..., 0].T


def start_radius_m(recordings: Sequence[Recording]) -> Measured:
    """Points that are spread evenly over a disc are, on average, two thirds of its radius from the centre."""
    if len(recordings) < _FEWEST_STARTS:
        return Measured.unknown()
    radii_m = 1.5 * np.array([norm(trusted(part.frames).pose.position_m[:2, 0]) for part in recordings])
    # In a world, any radius above 0 also turns the object, so the camera's error must not make one.
    radius_m = min(radii_m.mean(), _WIDEST_START_M) * (radii_m.max() > _CENTRED_M)
    return Measured(np.asarray(radius_m), sem(radii_m))


def velocity_figures(recording: Recording) -> dict[str, Measured]:
    joints, blocks = recording.joints, recording.blocks(recording.joints.time_s)

    def lag_ms(errors_rad_s: Array, accelerations_rad_s2: Array) -> float:
        """A step's speed is that of the half step before it, even with no filter."""
        return -(errors_rad_s * accelerations_rad_s2).sum() / ((accelerations_rad_s2**2).sum() + 1e-9) / STEP_S - 0.5

    return {
        "velocity_filter_ms": statistic(lag_ms, blocks, joints.velocity_errors_rad_s, joints.accelerations_rad_s2),
        "velocity_noise": statistic(_spread, blocks, joints.velocity_noises_rad_s),
    }


def _noise(lags: Array, squares: Array) -> Array:
    return _noise_and_wander(lags, squares)[0]


def _wander(lags: Array, squares: Array) -> Array:
    return _noise_and_wander(lags, squares)[1]


def _noise_and_wander(lags: Array, squares: Array) -> Array:
    """Standard deviations on each axis, from the squared jumps between frames that are `lags` apart."""
    found, counts = np.unique(lags, return_counts=True)
    variances = np.array([np.median(squares[lags == lag]) for lag in found]) / chi2.median(3)
    weights = np.sqrt(counts / found)  # Distant pairs overlap, so each says less.
    shapes = 2 * np.transpose([np.ones(len(found)), 1 - WANDER_MEMORY**found])
    return np.sqrt(nnls(shapes * weights[:, None], variances * weights)[0])


def _outlier_rate(recording: Recording) -> Measured:
    """An outlier is far from both of its neighbours, for how near those are to each other."""
    frames = select(recording.frames, recording.frames.confidence > 0)
    middle = np.arange(1, len(frames.time_s) - 1)
    before, this, after = (select(frames.pose, middle + shift) for shift in (-1, 0, 1))
    detours_m = np.minimum(norm(twist_between(before, this)), norm(twist_between(this, after)))
    spans_m = norm(twist_between(before, after))
    calm = spans_m <= np.median(spans_m)
    far = detours_m > max(_LEAST_OUTLIER_M, 2 * np.median(detours_m[calm]) + np.median(spans_m))
    return statistic(np.mean, recording.blocks(frames.time_s[middle])[calm], far[calm])


def _spread(values: Array) -> float:
    return float(median_abs_deviation(values, axis=None, scale="normal"))
