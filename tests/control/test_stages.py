"""The stages, shown states in which the fingers and the cube are simply put somewhere."""

import numpy as np
import pytest

from cubeplan import Goal
from cubeplan.control.estimation.estimator import Sensed
from cubeplan.control.estimation.torques import IDEAL_DRIVES
from cubeplan.control.strategy.route import Router
from cubeplan.control.strategy.stages import Stages
from cubeplan.model.signals import RESTING
from cubeplan.robot.kinematics import inverse_kinematics
from cubeplan.robot.statics import FeedForward
from cubeplan.settings import load_settings
from cubeplan.task.box import CUBE
from cubeplan.task.pose import Pose

SETTINGS, STEP_S, PATIENT_STEPS = load_settings().stages, 0.02, 250
LIFT, FLIP = Goal.fixed(3, [0.02, 0, 0.08]), Goal.fixed(4, [0, 0, 0.07], [1, 0, 0, 0])
SENSED = Sensed(np.ones(3), np.full(3, 2.5), False, np.zeros(6), 0.0, 0.1, np.zeros((3, 3)), IDEAL_DRIVES, CUBE.mass_kg)
AT_GOAL = LIFT.pose_at(0)
TANGLED = RESTING._replace(angles_rad=inverse_kinematics(np.array([[0.01, 0, -0.01], [0.01, -0.01, 0], [0.1] * 3])))


def router_to(goal):
    return Router(SETTINGS, FeedForward(), goal, 0)


def grasping(guide, pose=RESTING.pose):
    angles_rad = inverse_kinematics(pose.position_m[:, None] + pose.rotation @ guide.anchors_m)
    return RESTING._replace(angles_rad=angles_rad, **pose._asdict())


def gripped(goal=LIFT):
    stages = Stages(SETTINGS, STEP_S, router_to(goal))
    guide = stages.update(RESTING, SENSED)
    for _ in range(2):
        guide = stages.update(grasping(guide), SENSED)
    return stages, guide


def lifted():
    stages, guide = gripped()
    return stages, stages.update(grasping(guide, AT_GOAL), SENSED)


def until(condition, stages, state):
    """The guide of the first step after which the condition holds."""
    for _ in range(PATIENT_STEPS):
        guide = stages.update(state, SENSED)
        if condition():
            return guide
    raise AssertionError(f"still in {stages.stage}")


def test_it_reaches_carries_and_holds():
    stages = Stages(SETTINGS, STEP_S, router_to(LIFT))
    reach = stages.update(RESTING, SENSED)
    assert (stages.stage, reach.grip) == ("reach", 0)
    np.testing.assert_allclose(reach.target_position_m, RESTING.position_m, atol=1e-6)
    carry = stages.update(grasping(reach), SENSED)
    assert (stages.stage, carry.grip) == ("carry", 1)
    np.testing.assert_array_equal(carry.faces, reach.faces)
    np.testing.assert_allclose(carry.target_position_m, AT_GOAL.position_m, atol=1e-6)
    for _ in range(PATIENT_STEPS):
        assert stages.update(grasping(carry, AT_GOAL), SENSED).grip
    assert (stages.stage, stages.drops, stages.stalls) == ("hold", 0, 0)


def test_tangled_fingers_retract_until_they_are_apart():
    stages = Stages(SETTINGS, STEP_S, router_to(LIFT))
    for _ in range(3):
        assert stages.update(TANGLED, SENSED) is None
        assert stages.stage == "retract"
    assert not stages.update(RESTING, SENSED).grip
    assert stages.stage == "reach"


def test_a_grasp_that_is_not_reached_gives_way_to_another():
    stages = Stages(SETTINGS, STEP_S, router_to(LIFT))
    first = stages.update(RESTING, SENSED)
    assert (until(lambda: stages.stalls, stages, RESTING).faces != first.faces).any()
    assert stages.stage == "reach"


def test_after_a_drop_it_reaches_again_and_is_more_careful():
    stages, before = lifted()
    fallen = grasping(before, AT_GOAL)._replace(position_m=RESTING.position_m)
    assert stages.update(fallen, SENSED) is None
    assert (stages.stage, stages.drops) == ("retract", 1)
    after = until(lambda: stages.stage == "reach", stages, RESTING)
    for _ in range(2):
        after = stages.update(grasping(after), SENSED)
    assert after.grip
    assert after.pace < before.pace


def test_a_grip_that_misses_before_the_cube_has_moved_is_no_drop():
    stages, _ = gripped()
    assert not stages.update(RESTING, SENSED).grip
    assert (stages.stage, stages.drops) == ("reach", 0)


def test_after_a_drop_it_waits_for_a_frame_of_where_the_object_lies():
    def steps_waited(confirmed_ago_s):
        stages, guide = lifted()
        stages.update(grasping(guide, AT_GOAL)._replace(position_m=RESTING.position_m), SENSED)
        sensed = SENSED._replace(confirmed_ago_s=confirmed_ago_s)
        return next(step for step in range(PATIENT_STEPS) if stages.update(RESTING, sensed))

    assert 0.1 / STEP_S < steps_waited(0.1) < steps_waited(0.3) <= steps_waited(np.inf) < 1 / STEP_S


def test_a_third_finger_that_strays_is_no_drop():
    stages, guide = gripped()
    third = guide.shares == guide.shares.min()
    strayed = guide._replace(anchors_m=guide.anchors_m + 0.03 * guide.faces * third)
    assert stages.update(grasping(strayed), SENSED).shares[third] == 0
    assert (stages.stage, stages.drops) == ("carry", 0)


def test_it_lets_go_once_the_cube_lies_at_the_end_of_an_earlier_leg():
    stages, guide = gripped(FLIP)
    stages.update(grasping(guide, Pose(np.array([0, 0, 0.06]), guide.target_rotation)), SENSED)
    assert stages.stage == "carry"
    assert not stages.update(grasping(guide, Pose(RESTING.position_m, guide.target_rotation)), SENSED).grip
    assert (stages.stage, stages.drops, stages.stalls) == ("reach", 0, 0)


def test_a_hold_that_stays_off_is_trimmed_and_then_put_down_for_another_grasp():
    stages, guide = gripped()
    low = grasping(guide, AT_GOAL._replace(position_m=AT_GOAL.position_m - [0, 0, 0.01]))
    assert until(lambda: stages.stage == "hold", stages, low).trim_move_m[2] > 0
    guide = until(lambda: stages.stalls, stages, low)
    assert guide.grip
    assert guide.target_position_m == pytest.approx([0, 0, 0.045], abs=0.015)


def test_a_hold_that_only_creeps_towards_a_distant_goal_is_soon_given_up():
    stages, guide = lifted()
    for step in range(round(SETTINGS.hold_patience_s / STEP_S)):
        low = AT_GOAL._replace(position_m=AT_GOAL.position_m - [0, 0, 0.04 - step * 1e-4])
        stages.update(grasping(guide, low), SENSED)
        if stages.stalls:
            break
    assert (stages.stalls, stages.drops) == (1, 0)


def test_a_hold_whose_tips_have_crept_to_the_edge_is_put_down_before_it_falls():
    def crept(by_m):
        stages, guide = lifted()
        up = AT_GOAL.rotation[2][:, None] * (guide.shares > guide.shares.min())
        state = grasping(guide._replace(anchors_m=guide.anchors_m + by_m * up), AT_GOAL)
        return stages, [stages.update(state, SENSED) for _ in range(round(0.5 / STEP_S))][-1]

    assert crept(0.022)[0].stage == "hold"
    stages, guide = crept(0.03)
    assert (stages.stage, stages.stalls, stages.drops) == ("carry", 1, 0)
    assert guide.target_position_m == pytest.approx([0, 0, 0.045], abs=0.015)


def test_only_the_last_carry_of_level_4_slows_down_when_the_pinch_is_felt_to_weaken():
    def pace(goal, pressure_n):
        stages, guide = gripped(goal)
        return stages.update(grasping(guide), SENSED._replace(pressures_n=np.full(3, pressure_n))).pace

    upright = Goal.fixed(4, [0.02, 0, 0.08], [0, 0, 0, 1])
    assert 0 < pace(upright, 0.5) < pace(upright, 1.8) < pace(upright, 2.5) == 1
    assert pace(FLIP, 0.5) == pace(LIFT, 0.5) == 1


def test_a_hold_that_stops_short_at_a_motors_limit_eases_the_squeeze():
    far = Goal.fixed(3, [0.11, 0.05, 0.09])
    stages, guide = gripped(far)
    short = grasping(guide, Pose(np.array([0.1, 0.05, 0.085]), stages._leg.target.rotation))
    squeezes_n = [stages.update(short, SENSED).squeeze_n for _ in range(round(0.5 / STEP_S))]
    assert stages.stage == "hold"
    assert squeezes_n[0] - 0.2 > squeezes_n[-1] > 1.5


def test_a_new_goal_is_carried_to_without_letting_go():
    stages, before = gripped()
    stages.set_route(router_to(Goal.fixed(3, [-0.03, 0.02, 0.06])))
    after = stages.update(grasping(before, AT_GOAL), SENSED)
    assert after.grip
    np.testing.assert_array_equal(after.faces, before.faces)
    np.testing.assert_allclose(after.target_position_m, [-0.03, 0.02, 0.06], atol=1e-6)


def test_the_goal_is_where_the_camera_will_see_the_cube():
    stages, guide = gripped()
    guide = stages.update(grasping(guide, AT_GOAL), SENSED._replace(camera_error_m=np.array([3, 0, -2, 0, 0, 0]) / 1e3))
    np.testing.assert_allclose(guide.target_position_m, [0.017, 0, 0.082], atol=1e-6)
