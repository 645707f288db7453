import numpy as np
import pytest

from cubeplan.control.strategy.grasps import Grasp, Load, all_grasps, holding_forces_n, place_grasps
from cubeplan.control.strategy.reach import out_of_reach_m, reach_times_s, within_limits_m
from cubeplan.robot.kinematics import Fingers, inverse_kinematics
from cubeplan.robot.limits import LOWEST_RAD, MAX_TORQUE_NM
from cubeplan.robot.statics import unit_squeeze
from cubeplan.spatial import rotation_from_rotvec
from cubeplan.task.box import CUBE, Box
from cubeplan.task.pose import Pose

GRASP_COUNT = 3 * 6 * 4  # The third finger, the face of the first, and that of the third.
GRASPS, LOAD = all_grasps(CUBE, 0.5), Load(CUBE.half_size_m, CUBE.mass_kg, 2.0, MAX_TORQUE_NM)
LYING = Pose(np.array([0, 0, 0.0325]), np.eye(3))
LIFTED = Pose(np.array([0.05, -0.03, 0.08]), rotation_from_rotvec(np.array([0.2, -0.1, 0.5])))


def each_of(grasps):
    return [Grasp(*(part[..., number] for part in grasps)) for number in range(GRASP_COUNT)]


EACH = each_of(GRASPS)


def risks_s(pose, load=LOAD, lasting=True):
    return place_grasps(GRASPS, load, Pose(*(part[..., None] for part in pose)), lasting).risks_s[:, 0]


def tips_m(grasp, pose):
    return pose.position_m[:, None] + pose.rotation @ grasp.anchors_m


def test_each_grasp_is_another_pinch_with_a_third_finger_between():
    assert len({tuple(grasp.faces.ravel()) for grasp in EACH}) == GRASP_COUNT == GRASPS.faces.shape[-1]
    for grasp in EACH:
        first, second, third = grasp.faces.T[np.argsort(-grasp.pinching)]
        assert (first @ second, first @ third, grasp.pinching.sum()) == (-1, 0, 2)
        assert sorted(grasp.shares) == pytest.approx([0.2, 0.4, 0.4])


@pytest.mark.parametrize("position_m", [[0, 0, 0.0325], [0.1, 0, 0.0325], [-0.05, 0.11, 0.05]])
def test_grasps_that_cannot_be_reached_are_riskier_than_the_best_that_can(position_m):
    pose = Pose(np.array(position_m), np.eye(3))
    missed = np.array([out_of_reach_m(tips_m(grasp, pose)).max() > 0.01 for grasp in EACH])
    in_table = np.array([tips_m(grasp, pose)[2].min() < 0 for grasp in EACH])
    impossible, risks = missed | in_table, risks_s(pose)
    assert 0 < impossible.sum() < GRASP_COUNT
    assert risks[impossible].min() > risks[~impossible].min() + 1


def test_the_best_grasp_of_a_lying_cube_has_each_finger_on_its_own_side():
    sides = Fingers(np.tile([0, 0.9, -1.7], (3, 1)).T).tips_m[:2]
    faces = EACH[risks_s(LYING).argmin()].faces
    assert not faces[2].any()
    assert ((faces[:2] * sides).sum(0) > 0).all()


def test_risk_grows_with_distance_and_weight():
    far = LIFTED._replace(position_m=np.array([0.2, 0, 0.08]))
    assert risks_s(far).min() > risks_s(LIFTED).min() + 1
    assert risks_s(LIFTED, LOAD._replace(mass_kg=0.3)).min() > risks_s(LIFTED).min() + 1
    assert (risks_s(LIFTED, lasting=False) <= risks_s(LIFTED)).all()


def test_a_third_of_a_turn_about_the_robots_axis_changes_no_risk():
    turn = rotation_from_rotvec(np.array([0, 0, 2 * np.pi / 3]))
    turned = Pose(turn @ LIFTED.position_m, turn @ LIFTED.rotation)
    np.testing.assert_allclose(np.sort(risks_s(turned))[:20], np.sort(risks_s(LIFTED))[:20], atol=0.01)


def hold(grasp, load):
    fingers = Fingers(inverse_kinematics(tips_m(grasp, LIFTED)))
    arms_m = tips_m(grasp, LIFTED) - LIFTED.position_m[:, None]
    support_n, squeeze_n = holding_forces_n(fingers, arms_m, grasp, load)
    forces_n = support_n + unit_squeeze(arms_m, grasp.shares, grasp.pulls_n_m) * squeeze_n
    return arms_m, forces_n, fingers.gravity_torques_nm() + fingers.torques_nm(forces_n)


@pytest.mark.parametrize("box", [CUBE, Box((0.02, 0.08, 0.02), 0.016)], ids=["cube", "cuboid"])
def test_every_grasps_forces_bear_the_weight_without_turning_the_object(box):
    for grasp in each_of(all_grasps(box, 0.5)):
        arms_m, forces_n, _ = hold(grasp, LOAD._replace(half_size_m=box.half_size_m, mass_kg=box.mass_kg))
        np.testing.assert_allclose(forces_n.sum(1), [0, 0, box.mass_kg * 9.81], atol=1e-6)
        np.testing.assert_allclose(np.cross(arms_m.T, forces_n.T).sum(0), 0, atol=3e-4)  # 1% of the weight's at a face.


def test_the_squeeze_is_as_wanted_unless_the_motors_cannot_give_it():
    grasp = EACH[risks_s(LIFTED).argmin()]
    _, forces_n, _ = hold(grasp, LOAD._replace(mass_kg=0.0, most_nm=10.0))
    pressures_n = -(forces_n * (LIFTED.rotation @ grasp.faces)).sum(0)
    assert pressures_n[grasp.pinching == 1] == pytest.approx(LOAD.squeeze_n, rel=0.1)
    assert 0.8 * MAX_TORQUE_NM < abs(hold(grasp, LOAD._replace(squeeze_n=50.0))[2]).max() <= MAX_TORQUE_NM


def test_the_grasp_that_the_fingers_are_in_is_the_quickest_to_reach():
    for number in risks_s(LYING).argsort()[:3]:
        angles_rad = inverse_kinematics(tips_m(EACH[number], LYING))
        times_s = reach_times_s(angles_rad, LYING, CUBE.half_size_m, MAX_TORQUE_NM, GRASPS)
        assert times_s[number] < 1e-3 < np.delete(times_s, number).min()


def test_the_object_gives_way_only_for_a_counted_joint_whose_encoder_is_at_its_limit():
    angles_rad, first = np.array([[0.2] * 3, [0.9] * 3, [-1.5] * 3]), np.eye(3)[0]
    angles_rad[0, 0] = LOWEST_RAD[0] + 0.05
    tips_m, offsets_rad = Fingers(angles_rad).tips_m, np.outer(first, first) * 0.06
    assert not within_limits_m(tips_m, 0 * offsets_rad, np.ones(3)).any()
    assert not within_limits_m(tips_m, offsets_rad, 1 - first).any()
    move_m = within_limits_m(tips_m, offsets_rad, np.ones(3))
    assert move_m[2] == 0
    assert 0.01 < (inverse_kinematics(tips_m + move_m[:, None]) - offsets_rad)[0, 0] - LOWEST_RAD[0] < 0.03
