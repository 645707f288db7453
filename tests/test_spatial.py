"""Vectors and rotations against SciPy, in NumPy and in PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from cubeplan import spatial

FIRST, SECOND = (Rotation.from_quat(xyzw) for xyzw in np.random.default_rng(0).normal(size=(2, 50, 4)))
A, B = np.random.default_rng(1).normal(size=(2, 50, 3))


def batch_last(values):
    return np.moveaxis(values.as_matrix() if isinstance(values, Rotation) else values, 0, -1)


CASES = [
    (spatial.dot, (A, B), np.einsum("ni,ni->n", A, B)),
    (spatial.norm, (A,), np.linalg.norm(A, axis=1)),
    (spatial.cross, (A, B), np.cross(A, B)),
    (spatial.limit_length, (A, np.ones(50)), A / np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1)),
    (spatial.rotate, (FIRST, A), FIRST.apply(A)),
    (spatial.unrotate, (FIRST, A), FIRST.inv().apply(A)),
    (spatial.compose, (FIRST, SECOND), FIRST * SECOND),
    (spatial.turn, (A, B), Rotation.from_rotvec(A).apply(B)),
    (spatial.turn, (0 * A, B), B),
    (spatial.turn_frame, (A, FIRST), Rotation.from_rotvec(A) * FIRST),
    (spatial.rotvec_between, (FIRST, SECOND), (SECOND * FIRST.inv()).as_rotvec()),
    (spatial.rotvec_between, (FIRST, FIRST), 0 * A),
]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(("function", "arguments", "expected"), CASES, ids=[case[0].__name__ for case in CASES])
def test_in_both_libraries(library, function, arguments, expected):
    asarray = pytest.importorskip(library).asarray
    result = function(*(asarray(batch_last(argument).copy()) for argument in arguments))
    assert_allclose(result.tolist(), batch_last(expected), atol=1e-9)


def test_angle_between():
    angles_rad = spatial.angle_between(batch_last(FIRST), batch_last(SECOND))
    assert_allclose(angles_rad, (SECOND * FIRST.inv()).magnitude())
    assert_allclose(spatial.angle_between(batch_last(FIRST), batch_last(FIRST)), 0, atol=1e-6)


def test_rotation_from_rotvec():
    assert_allclose(spatial.rotation_from_rotvec(A.T), batch_last(Rotation.from_rotvec(A)), atol=1e-9)


@pytest.mark.parametrize("scale", [1, -1, 3])
def test_a_quaternions_sign_and_length_do_not_matter(scale):
    assert_allclose(spatial.rotation_from_xyzw(scale * FIRST.as_quat().T), batch_last(FIRST), atol=1e-9)


def test_xyzw_from_rotation_even_at_half_turns():
    for rotation in [*FIRST, *Rotation.create_group("O")]:
        assert abs(spatial.xyzw_from_rotation(rotation.as_matrix()) @ rotation.as_quat()) == pytest.approx(1)
