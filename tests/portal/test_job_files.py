import json
from functools import partial

import pytest

from cubeplan.errors import CubeplanError
from cubeplan.portal.job_files import describe_goal, read_job_config
from cubeplan.sim.official import move_cube, move_cuboid
from cubeplan.task.box import Box

CONFIG = {"repository": "git@example.org:team/cubeplan.git", "email": "team@example.org", "singularity_image": "a.sif"}


def pose(position, orientation=(0, 0, 0, 1)):
    return {"position": position, "orientation": orientation}


def accepts(read, path, error):
    try:
        read(path)
    except error:
        return False
    return True


@pytest.mark.parametrize(
    "content",
    [
        {},
        {"difficulty": 2},
        {"difficulty": "3", "_comment": "sampled"},
        {"difficulty": 5},
        {"difficulty": 1, "goal": None},
        {"difficulty": 1, "goal": pose([0.1, 0, 0.0325])},
        {"difficulty": 1, "goal": pose([0.1, 0, 0.03249])},
        {"difficulty": 1, "goal": pose([0.13875, 0, 0.0325])},
        {"difficulty": 1, "goal": pose([0, 0, 0.0325], [0.38, 0, 0, 0.92])},
        {"difficulty": 3, "goal": pose([0, 0, 0.10001])},
        {"difficulty": 3, "goal": {"position": [0, 0, 0.08]}},
        {"difficulty": 4, "goal": pose([0, 0, 0.08], [0.38, 0, 0, 0.92])},
        {"goal": pose([0, 0, 0.08])},
    ],
)
def test_a_goal_is_accepted_exactly_if_the_portals_own_reader_accepts_it(tmp_path, content):
    path = tmp_path / "goal.json"
    path.write_text(json.dumps(content))
    assert accepts(describe_goal, path, CubeplanError) == accepts(move_cube.json_goal_from_config, path, RuntimeError)


@pytest.mark.parametrize("position_m", [[0.15, 0, 0.01], [0.155, 0, 0.05], [0, 0, 0.009]])
def test_a_goal_for_another_box_is_held_to_the_cuboid_tasks_rules(tmp_path, position_m):
    (path := tmp_path / "goal.json").write_text(json.dumps({"difficulty": 3, "goal": pose(position_m)}))
    ours = accepts(partial(describe_goal, box=Box((0.08, 0.07, 0.08), 0.1)), path, CubeplanError)
    assert ours == accepts(move_cuboid.validate_goal_file, path, move_cuboid.InvalidGoalError)


def test_a_trajectory_or_no_goal_file_is_fine(tmp_path):
    path = tmp_path / "goal.json"
    assert "level 4" in describe_goal(path)
    path.write_text('{"goal": [[0, [0, 0, 0.05]], [30000, [0.05, 0, 0.05]]]}')
    assert describe_goal(path) == "a trajectory"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(CONFIG | {"brnach": "main"}), "did you mean branch"),
        (json.dumps(CONFIG | {"submission_runner": "rl-cube"}), "rl_cube"),
        (json.dumps(CONFIG | {"submission_runner": "rl_cube", "episode_length": 9}), "the task sets it"),
        (json.dumps(CONFIG | {"episode_length": 300_001}), "episode_length"),
        (json.dumps({"repository": "r", "email": "team@example.org"}), "singularity_image is missing"),
        ('{"repository": "r",}', "not valid JSON"),
        ('{"branch": "main", "branch": "old"}', "branch is given twice"),
        ("[]", "expected a JSON object"),
    ],
)
def test_a_bad_roboch_json_is_explained(tmp_path, text, message):
    (tmp_path / "roboch.json").write_text(text)
    with pytest.raises(CubeplanError, match=message):
        read_job_config(tmp_path / "roboch.json")


@pytest.mark.parametrize(("encoding", "message"), [("utf-8-sig", "UTF-8 without BOM"), ("utf-16", "only UTF-8")])
def test_a_goal_file_that_the_portal_cannot_decode_is_refused(tmp_path, encoding, message):
    (path := tmp_path / "goal.json").write_text('{"difficulty": 2}', encoding)
    assert not accepts(move_cube.json_goal_from_config, path, RuntimeError)
    with pytest.raises(CubeplanError, match=message):
        describe_goal(path)


def test_only_comments_may_repeat_in_a_goal_file(tmp_path):
    (path := tmp_path / "goal.json").write_text('{"_note": "a", "_note": "b", "difficulty": 2}')
    assert describe_goal(path).startswith("level 2")
    path.write_text('{"difficulty": 4, "difficulty": 2}')
    with pytest.raises(CubeplanError, match="difficulty is given twice"):
        describe_goal(path)
