"""Goals as the challenge's own code samples, writes and validates them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trifinger_simulation.tasks import move_cube

from cubeplan.errors import CubeplanError
from cubeplan.task.goal import goal_from_arguments, goal_from_portal, goal_from_text

POSE = {"position": [0.05, -0.02, 0.08], "orientation": [0.5, 0.5, -0.5, 0.5]}


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_official_goals_survive_every_form_of_the_portal(level):
    move_cube.seed(level)
    for _ in range(100):
        pose = move_cube.sample_goal(level).to_json()
        flat = {"difficulty": level, "goal": json.loads(pose)}
        for arguments in ([str(level), pose], [json.dumps(flat)], [json.dumps({"goal": flat})]):
            assert goal_from_arguments(arguments).to_portal() == flat


@pytest.mark.parametrize("value", [POSE, {"goal": POSE}, {"_comment": "tilted", **POSE}])
def test_a_bare_pose_is_level_4(value):
    assert goal_from_portal(value).to_portal() == {"difficulty": 4, "goal": POSE}


@pytest.mark.parametrize("arguments", [[], [""], ["null"], ['{"goal": null}']])
def test_no_task(arguments):
    assert goal_from_arguments(arguments) is None


def test_a_trajectory():
    entries = [[0, [0.0, 0.0, 0.05]], [30, [0.1, 0.0, 0.08]]]
    goal = goal_from_portal({"goal": entries})
    assert goal.to_portal() == entries
    assert goal.position_at(np.array([0, 29, 30, 10**6]))[:, 0].tolist() == [0, 0, 0.1, 0.1]


def test_validity_agrees_with_the_challenge():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        # Whole millimetres, since a goal may be 0.1 mm out of bounds here.
        pose = move_cube.Pose(rng.uniform([-0.15, -0.15, 0.02], [0.15, 0.15, 0.11]).round(3), rng.normal(size=4))
        try:
            move_cube.validate_goal(pose)
        except move_cube.InvalidGoalError:
            verdicts.append(False)
            with pytest.raises(CubeplanError):
                goal_from_text(pose.to_json())
        else:
            verdicts.append(True)
            assert goal_from_text(pose.to_json())
    assert 50 < sum(verdicts) < 250


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{"], "not valid JSON"),
        (["1", "2", "3"], "3 arguments"),
        (["5", json.dumps(POSE)], "difficulty must be"),
        (["true", json.dumps(POSE)], "difficulty must be"),
        (["4", '{"position": [0, 0, 0.08]}'], "needs an orientation"),
        (["3", '{"position": [0, 0, NaN]}'], "finite numbers"),
        (["3", '{"position": [0, 0]}'], "3 finite numbers"),
        (["3", '{"position": [0, 0, 80]}'], "height must be"),
        (["4", '{"position": [0, 0, 0.08], "orientation": [0, 0, 0, 0]}'], "all zeros"),
        (["[[5, [0, 0, 0.05]]]"], "start at 0"),
        (["[[0, [0, 0, 0.05]], [0, [0, 0, 0.05]]]"], "increase"),
        (["[[0, [0, 0, 0.05]], [1.5, [0, 0, 0.05]]]"], "whole steps of 1 ms, not 1.5"),
        ([json.dumps({"Difficulty": 3, **POSE})], "unknown key Difficulty"),
        (['{"difficulty": 3, "goal": {"position": [0, 0, 0.05]}, "difficulty": 1}'], "difficulty is given twice"),
    ],
)
def test_a_bad_goal_names_its_cause(arguments, cause):
    with pytest.raises(CubeplanError, match=cause):
        goal_from_arguments(arguments)


KEYS = st.sampled_from(["goal", "difficulty", "position", "orientation"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2)


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner), max_leaves=12))
def test_any_json_is_a_goal_or_a_message(value):
    try:
        goal = goal_from_portal(value)
    except CubeplanError:
        return
    assert goal is None or np.isfinite(goal.positions_m).all()
