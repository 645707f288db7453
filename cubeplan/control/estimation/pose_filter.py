"""One Kalman filter for the object's pose, the joints' calibration and the camera's lasting errors.

The tips' motion carries the pose forward. A tip that presses must be on the surface, and an object that is left alone
must lie on the table; both tie the joints to the camera. Frames come late, so the filter also keeps copies of earlier
poses, and a frame corrects the present through the copy that is nearest in time. Turns are lengths, as in a twist.
"""

import math

import numpy as np

from cubeplan.compiler.kernel import compiled
from cubeplan.control.estimation.camera_noise import WANDER_S
from cubeplan.control.estimation.constraints import CONSTRAINT_VARIANCES_M2, Constraints, contact_constraints
from cubeplan.control.estimation.kalman import measure
from cubeplan.control.estimation.odometry import NOTHING_FELT, Felt
from cubeplan.settings import RobotSettings
from cubeplan.spatial import Array, Tensor, norm, turn_frame
from cubeplan.task.pose import LEVER_M, ORIGIN, Pose, displaced, twist_between

# The state. The pose and its copies are held apart, and the state has only their errors.
_POSE, _JOINTS, _SIZE, _BIAS, _WANDER = slice(0, 6), slice(6, 15), 15, slice(16, 22), slice(22, 28)
_FELT_SIZE, _FIRST_COPY, _COPIES, _COPY_S = 16, 28, 6, 0.055
_ALL = _FIRST_COPY + 6 * _COPIES
_EVERY_POSE = np.hstack([np.eye(6), np.zeros((6, _FIRST_COPY - 6)), *[np.eye(6)] * _COPIES])

_SIZE_STD_M = 0.0012  # Of the object's half width and a tip's radius together.
_JOINT_DRIFT_RAD = 5e-4  # In a second. Touches err alike in one posture, so the calibration must stay open to others.
_OUTLIER_STDS, _JUMP_STDS = 3.0, 5.5  # A measurement counts less beyond the first. Beyond the second, it must recur.
_JUMP_DOUBT, _SLIP_DOUBT = 10.0, 0.5  # After those, the pose's variance grows by these times the squared surprise.
_CAMERA_ERROR_STDS, _MOST_WANDER_M = 3.0, 0.004  # What the camera cannot have caused is put down to the object.
_SLIP_RATE, _SLIP_STDS = 0.1, 1.1  # Noise alone gives a running mean of 0.23 on each axis.

twist_from = compiled(ORIGIN, ORIGIN)(twist_between)
moved = compiled(ORIGIN, np.zeros(6))(displaced)


@compiled(ORIGIN, np.zeros((3, 3)), np.zeros(3), 0.0, NOTHING_FELT)
def _advance(
    pose: Pose, angles_rad: Tensor, half_size_m: Tensor, size_error_m: Tensor, felt: Felt
) -> tuple[Pose, Tensor, Constraints]:
    """The moved pose, how its errors turn with it, and the constraints there."""
    position_m, rotation = displaced(pose, felt.twist_m)
    pose = Pose(position_m, rotation @ (1.5 * np.eye(3) - 0.5 * (rotation.T @ rotation)))  # Rounding would build up.
    turn, none = turn_frame(felt.twist_m[3:] / LEVER_M, np.eye(3) + 0 * rotation), np.zeros((3, 3))
    turns = np.vstack([np.hstack([turn, none]), np.hstack([none, turn])])
    return pose, turns, contact_constraints(pose, angles_rad, half_size_m, size_error_m, felt)


class PoseFilter:
    def __init__(self, seen: Pose, noise_m2: Array, wander_m2: Array, now: Array, time_s: float, priors: RobotSettings):
        """Starts from a first frame. `now` is the track's present row."""
        self.pose, self.slipping = seen, False
        self.confirmed_s = time_s  # When the newest frame that it believed was taken.
        self.gap_stds_m = np.full(3, 0.01)
        self._mean, self._covariance = np.zeros(_ALL), np.zeros((_ALL, _ALL))
        self._variances = self._covariance.reshape(-1)[:: _ALL + 1]
        self._variances[_JOINTS], self._variances[_SIZE] = priors.joint_offset_rad**2, _SIZE_STD_M**2
        self._bias_stds_m = np.repeat([priors.camera_bias_m, priors.camera_bias_rad * LEVER_M], 3)
        self._variances[_BIAS] = self._bias_stds_m**2
        self._variances[_WANDER] = wander_m2
        self._covariance += _EVERY_POSE.T @ _EVERY_POSE
        self._copies, self._copy_rows = [seen] * _COPIES, np.tile(now, (_COPIES, 1))
        self._copy_times_s, self._wander_s = np.full(_COPIES, time_s), time_s
        self._outliers_m, self._slip = list[Array](), np.zeros(6)
        self._correct(measure(self._covariance, _FRAME_ROWS[0], np.zeros(6), noise_m2))

    @property
    def joint_offsets_rad(self) -> Array:
        """To be added to the encoders' readings."""
        return self._mean[_JOINTS].reshape(3, 3)

    @property
    def turn_std_m(self) -> float:
        return math.sqrt(self._variances[3:6].sum())

    def camera_error_m(self, time_s: float) -> Array:
        """The twist by which a frame that is taken then is expected to be off."""
        return self._mean[_BIAS] + self._mean[_WANDER] * math.exp((self._wander_s - time_s) / WANDER_S)

    def figures(self) -> dict[str, tuple[Array, Array]]:
        """Each estimate and its standard deviation. Offsets are an encoder's reading less the true angle."""
        stds, bias = np.sqrt(self._variances[:_FIRST_COPY]), self._mean[_BIAS]
        return {
            "joint_offsets_rad": (-self.joint_offsets_rad, stds[_JOINTS].reshape(3, 3)),
            "camera_bias_m": (bias[:3], stds[_BIAS][:3]),
            "camera_bias_rad": (bias[3:] / LEVER_M, stds[_BIAS][3:] / LEVER_M),
        }

    def move(self, felt: Felt, step_s: float, angles_rad: Array, half_size_m: Array) -> None:
        self.pose, turn, (misses_m, rows, applies) = _advance(
            self.pose, angles_rad, half_size_m, self._mean[_SIZE], felt
        )
        covariance = self._covariance
        covariance[_POSE] = turn @ covariance[_POSE]
        covariance[:, _POSE] = covariance[:, _POSE] @ turn.T
        self._variances[_POSE] += felt.variance_m2
        self._variances[_JOINTS] += _JOINT_DRIFT_RAD**2 * step_s
        if len(active := applies.nonzero()[0]):
            whole, variances_m2 = np.zeros((len(active), _ALL)), CONSTRAINT_VARIANCES_M2[active]
            whole[:, :_FELT_SIZE] = rows[active]
            self._correct(measure(covariance, whole, -misses_m[active], variances_m2, _OUTLIER_STDS))
        self.gap_stds_m = np.sqrt(((rows[:3] @ covariance[:_FELT_SIZE, :_FELT_SIZE]) * rows[:3]).sum(1))

    def keep_copy(self, time_s: float, now: Array) -> None:
        if time_s - self._copy_times_s.max() >= _COPY_S:
            oldest, covariance = int(self._copy_times_s.argmin()), self._covariance
            self._copies[oldest], self._copy_rows[oldest], self._copy_times_s[oldest] = self.pose, now, time_s
            place = _copy_place(oldest)
            self._mean[place], covariance[place] = 0.0, covariance[_POSE]
            covariance[:, place] = covariance[:, _POSE]
            covariance += covariance.T  # Rounding would make it lopsided.
            covariance *= 0.5

    def see(self, seen: Pose, taken_s: float, then: Array, noise_m2: Array, wander_m2: Array) -> None:
        """`then` is the track's row for the time at which the frame was taken."""
        self._let_wander(taken_s, wander_m2)
        nearest = abs(self._copy_times_s - taken_s).argmin()
        since, rows, covariance = then - self._copy_rows[nearest], _FRAME_ROWS[nearest], self._covariance
        surprise_m = twist_from(moved(self._copies[nearest], since[:6] + rows @ self._mean), seen)
        noise_m2 = noise_m2 + abs(since[6])
        stds = surprise_m / np.sqrt(((rows @ covariance) * rows).sum(1) + noise_m2)
        if jumped := bool(stds @ stds > _JUMP_STDS**2):
            self._outliers_m.append(surprise_m)
            if not _confirm_each_other(self._outliers_m):
                return
        self.confirmed_s = taken_s
        # A jump, or surprises that keep pointing the same way, show that the object has moved in the grip.
        self._slip += _SLIP_RATE * (stds.clip(-4, 4) - self._slip)
        self.slipping, self._outliers_m = jumped or bool(self._slip @ self._slip > _SLIP_STDS**2), []
        if self.slipping:
            covariance += (_EVERY_POSE.T * surprise_m**2 * (_JUMP_DOUBT if jumped else _SLIP_DOUBT)) @ _EVERY_POSE
            self._slip /= 2
        self._correct(measure(covariance, rows, surprise_m, noise_m2, _OUTLIER_STDS))
        self._limit_camera_errors(wander_m2)

    def _limit_camera_errors(self, wander_m2: Array) -> None:
        """Tips that all slide alike feel nothing, so a slow slip would pass for the camera's error."""
        stds_m = np.concatenate([self._bias_stds_m, np.sqrt(wander_m2).clip(_SIZE_STD_M, _MOST_WANDER_M)])
        errors_m, most_m = self._mean[_BIAS.start : _WANDER.stop], _CAMERA_ERROR_STDS * stds_m
        if (abs(errors_m) > most_m).any():
            beyond_m = errors_m - errors_m.clip(-most_m, most_m)
            errors_m -= beyond_m
            slip_m, self.slipping = beyond_m[:6] + beyond_m[6:], True
            self._covariance += (_EVERY_POSE.T * slip_m**2) @ _EVERY_POSE
            self._correct(slip_m @ _EVERY_POSE)

    def _let_wander(self, time_s: float, wander_m2: Array) -> None:
        kept = math.exp(min(0.0, self._wander_s - time_s) / WANDER_S)
        self._mean[_WANDER] *= kept
        self._covariance[_WANDER] *= kept
        self._covariance[:, _WANDER] *= kept
        self._variances[_WANDER] += (1 - kept**2) * wander_m2
        self._wander_s = time_s

    def _correct(self, change: Array) -> None:
        self.pose = moved(self.pose, change[_POSE])
        self._mean[_POSE.stop :] += change[_POSE.stop :]


def _confirm_each_other(surprises_m: list[Array]) -> bool:
    """Two outliers in a row happen about once an episode, but then they point different ways."""
    *earlier_m, last_m = surprises_m
    return len(earlier_m) > 1 or any(first_m @ last_m > 0.7 * norm(first_m) * norm(last_m) for first_m in earlier_m)


def _copy_place(number: int) -> slice:
    return slice(_FIRST_COPY + 6 * number, _FIRST_COPY + 6 * number + 6)


_FRAME_ROWS = [
    np.eye(_ALL)[_copy_place(number)] + np.eye(_ALL)[_BIAS] + np.eye(_ALL)[_WANDER] for number in range(_COPIES)
]
