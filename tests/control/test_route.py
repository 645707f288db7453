from itertools import pairwise, product

import numpy as np
import pytest

from cubeplan import Goal
from cubeplan.control.strategy import route
from cubeplan.control.strategy.grasps import Load, all_grasps, place_grasps
from cubeplan.control.strategy.route import Router
from cubeplan.model.signals import RESTING, stack
from cubeplan.robot.limits import MAX_TORQUE_NM
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import load_settings
from cubeplan.spatial import angle_between
from cubeplan.task.box import CUBE, Box

GRASP_COUNT = 72
SETTINGS, NO_PENALTIES = load_settings().stages, np.zeros(GRASP_COUNT)
LIFT, FLIP = Goal.fixed(3, [0.05, 0, 0.08]), Goal.fixed(4, [0, 0, 0.07], [1, 0, 0, 0])


def router_to(goal):
    return Router(SETTINGS, FeedForward(), goal, 0)


def first_leg(router, pose=RESTING.pose, penalties_s=NO_PENALTIES):
    return router.next_leg(pose, RESTING.angles_rad, MAX_TORQUE_NM, penalties_s)


def legs_of(router):
    legs = [first_leg(router)]
    while not legs[-1].final and len(legs) < 10:
        legs.append(first_leg(router, legs[-1].target))
    return legs


@pytest.mark.parametrize("goal", [LIFT, Goal.fixed(1, [-0.1, 0.05, 0.0325]), Goal.fixed(4, [0, 0, 0.07])])
def test_a_goal_that_needs_no_turn_takes_one_leg(goal):
    (leg,) = legs_of(router_to(goal))
    np.testing.assert_array_equal(leg.target.position_m, goal.positions_m[0])


def test_a_flip_puts_the_cube_down_on_a_side_and_takes_it_anew():
    *rests, last = legs = legs_of(router_to(FLIP))
    assert 1 <= len(rests) <= 3
    np.testing.assert_allclose(last.target.rotation, np.diag([1, -1, -1]))
    assert any(abs(leg.target.rotation[2, 2]) < 1e-6 for leg in rests)
    for leg in rests:
        np.testing.assert_allclose(leg.target.position_m, [0, 0, 0.0325], atol=1e-9)
    for leg, (start, end) in zip(legs, pairwise([RESTING.pose, *(leg.target for leg in legs)]), strict=True):
        assert angle_between(start.rotation, end.rotation) < 2.2
        for pose in (start,) if leg.final else (start, end):
            assert (pose.rotation @ leg.grasp.faces)[2].min() > -0.5  # No tip comes under a cube that lies.


@pytest.mark.parametrize("goal", [LIFT, FLIP], ids=["last leg", "earlier leg"])
def test_a_grasp_that_is_discouraged_or_penalised_gives_way(goal):
    router = router_to(goal)
    leg = first_leg(router)
    assert first_leg(router, penalties_s=100 * np.eye(GRASP_COUNT)[leg.number]).number != leg.number
    router.discourage(leg, 100.0)
    assert (leg.number, leg.final) not in [(other.number, other.final) for other in legs_of(router)]
    assert first_leg(router_to(goal)).number == leg.number


def test_a_discouraged_grasp_of_the_cuboid_does_not_come_back_on_its_other_faces():
    goal = Goal.fixed(4, [0, 0, 0.07], box=Box((0.02, 0.08, 0.02), 0.016))
    router, lying = router_to(goal), RESTING.pose._replace(position_m=np.array([0, 0, 0.01]))
    rolled = lying._replace(rotation=np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]]))
    before = first_leg(router, lying)
    assert (first_leg(router, rolled).grasp.anchors_m[1] == before.grasp.anchors_m[1]).all()
    router.discourage(before, 100.0)
    assert (first_leg(router, rolled).grasp.anchors_m[1] != before.grasp.anchors_m[1]).any()


def test_a_grasp_that_must_rest_moves_the_cube_before_it_lets_go():
    router = router_to(LIFT)
    leg = router.leg_with(first_leg(router).number, RESTING.pose, must_rest=True)
    assert not leg.final
    assert angle_between(leg.target.rotation, RESTING.rotation) > SETTINGS.release_angle_rad


def test_only_a_hard_goal_is_eased_and_only_towards_the_axis():
    def eased_m(goal):
        router = router_to(goal)
        for _ in range(10):
            router.ease_goal()
        return legs_of(router)[-1].target.position_m - goal.positions_m[0]

    assert not eased_m(LIFT).any()
    x_m, y_m, z_m = eased_m(Goal.fixed(3, [0.2, 0, 0.1]))
    assert -0.02 < x_m < y_m == z_m == 0


@pytest.mark.parametrize("seed", range(4))
def test_no_chain_of_grasps_is_quicker_than_the_route(seed, monkeypatch):
    monkeypatch.setattr(route, "_YAWS", 4)
    monkeypatch.setattr(route, "_REACH_WEIGHT", 0.0)  # The fingers' way to a grasp counts only when it is next.
    monkeypatch.setattr(route, "_rests", route._rests.__wrapped__)
    rng = np.random.default_rng(seed)
    goal = Goal.fixed(4, [*rng.uniform(-0.08, 0.08, 2), 0.07], rng.normal(size=4))
    grasps, rests = all_grasps(CUBE, SETTINGS.third_finger_share), route._rests(SETTINGS, FeedForward(), CUBE).poses
    load = Load(CUBE.half_size_m, CUBE.mass_kg, SETTINGS.squeeze_n, MAX_TORQUE_NM)
    lying_s = place_grasps(grasps, load, rests).risks_s
    held_s = place_grasps(grasps, load, stack([goal.pose_at(0)]), lasting=True).risks_s * SETTINGS.hold_weight
    rotations = np.dstack([rests.rotation, goal.pose_at(0).rotation])
    ends_s = np.hstack([lying_s + route._REGRASP_S, held_s])
    legs_s = lying_s[:, :, None] + ends_s[:, None] + route._turns_s(rests.rotation, rotations)  # [grasp, from, to]

    def place_of(pose):
        return int(abs(rotations - pose.rotation[..., None]).sum((0, 1)).argmin())

    start, best_s = place_of(RESTING.pose), legs_s.min(0).tolist()
    chains = ([start, *between, 24] for count in range(4) for between in product(range(24), repeat=count))
    quickest_s = min(sum(best_s[first][second] for first, second in pairwise(chain)) for chain in chains)
    legs = legs_of(router_to(goal))
    places = pairwise([start, *(place_of(leg.target) for leg in legs)])
    taken_s = sum(legs_s[leg.number][ends] for leg, ends in zip(legs, places, strict=True))
    assert taken_s == pytest.approx(quickest_s, abs=0.01)


def test_a_long_box_is_put_down_at_the_height_of_the_face_that_it_lies_on():
    box = Box((0.05, 0.08, 0.05), 0.05)
    router = router_to(Goal.fixed(4, [0, 0, 0.07], [1, 0, 0, 0], box))
    for number in range(GRASP_COUNT):
        target = router.leg_with(number, RESTING.pose, must_rest=True).target
        assert target.position_m[2] == pytest.approx(0.04 if abs(target.rotation[2, 1]) > 0.5 else 0.025)
