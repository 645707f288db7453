"""Scores of ordinary and imperfect jobs, worked out by hand, and the command that prints them."""

import json
import math
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from cubeplan.cli.main import app
from cubeplan.logs.job import read_job
from cubeplan.logs.summary import summarise
from tests.logs.portal_files import (
    GOAL,
    RESTING,
    RESTING_COST,
    UNDETECTED,
    add_records,
    camera_bytes,
    make_job,
    robot_bytes,
)

AT_GOAL = [*GOAL["position"], *GOAL["orientation"], 1.0]


def summary_of(folder, **files):
    return summarise(folder, read_job(make_job(folder, **files)))


def test_a_step_pays_for_the_newest_published_pose(tmp_path):
    summary = summary_of(tmp_path, camera=camera_bytes([RESTING] * 2 + [AT_GOAL] * 4, first_step=-30.5))
    assert summary.score == pytest.approx(-170 * RESTING_COST)
    assert (summary.final_distance_m, summary.notes, summary.exit_status) == (0, [], "ok")


def test_a_frame_published_exactly_at_a_step_counts_for_it(tmp_path):
    job = read_job(make_job(tmp_path, robot_bytes(range(3000)), camera_bytes([RESTING] * 30, first_step=7)))
    assert job.camera.frame_at(job.robot.time_s).tolist() == [(step - 7) // 100 for step in range(3000)]


@pytest.mark.parametrize(("from_2020", "score"), [(True, -500 * RESTING_COST), (False, 0)])
def test_2020_scores_the_raw_pose_and_later_years_the_filtered(tmp_path, from_2020, score):
    robot, camera = robot_bytes(length_prefixed=from_2020), camera_bytes([RESTING] * 6, [AT_GOAL] * 6)
    assert summary_of(tmp_path, robot=robot, camera=camera).score == pytest.approx(score)


def test_steps_before_the_first_frame_are_not_free(tmp_path):
    summary = summary_of(tmp_path, camera=camera_bytes([RESTING, AT_GOAL], first_step=249.5))
    assert summary.score == pytest.approx(-350 * RESTING_COST)
    assert summary.steps_without_pose == 250
    assert "250 steps have no usable cube pose" in summary.notes[0]


def test_a_nan_orientation_holds_the_last_pose_at_level_4(tmp_path):
    summary = summary_of(tmp_path, camera=camera_bytes([RESTING, UNDETECTED, *[AT_GOAL] * 3]), difficulty=4)
    assert summary.score == pytest.approx(-200 * (RESTING_COST + 0.5) / 2, abs=1e-4)
    assert (summary.steps_without_pose, summary.frames_without_pose, summary.zero_confidence_frames) == (100, 1, 1)


def test_lower_levels_score_an_undetected_cube_as_the_platform_does(tmp_path):
    summary = summary_of(tmp_path, camera=camera_bytes([UNDETECTED, *[AT_GOAL] * 4]))
    assert summary.score == pytest.approx(-100 * (0.1 + 0.425) / 2)
    assert summary.notes == ["100 steps are scored on a pose of confidence 0, as on the platform."]


@pytest.mark.parametrize("camera", [camera_bytes([]), camera_bytes([[]] * 6), camera_bytes(first_step=600)], ids=len)
def test_without_poses_there_is_no_score(tmp_path, camera):
    summary = summary_of(tmp_path, camera=camera)
    assert summary.score is None
    assert summary.notes[0].startswith("No score")


def test_a_camera_that_falls_silent_is_noted(tmp_path):
    assert "ends 1.5 s before" in summary_of(tmp_path, robot=robot_bytes(range(2000))).notes[0]


@pytest.mark.parametrize(
    ("lost", "note"),
    [
        (range(5, 9), None),
        (range(5, 25), "no frame for 2.1 s from 0.4 s on;"),
        ([*range(2, 14), *range(16, 31)], "no frame for 1.6 s from 1.5 s on, the longest of 2 holes"),
        (range(26, 58), "no frame for 1.5 s from 2.5 s on;"),
        (range(41, 58), None),
    ],
    ids=["short", "long", "two", "over the end", "after the end"],
)
def test_a_long_hole_in_the_camera_log_is_noted(tmp_path, lost, note):
    summary = summary_of(tmp_path, robot=robot_bytes(range(4000)), camera=camera_bytes([RESTING] * 60, lost=lost))
    assert [note in text for text in summary.notes] == [True] * bool(note)


def off_goal(mm=0, degrees=0):
    half_yaw_rad = math.radians(90 + degrees) / 2
    return [AT_GOAL[0], mm / 1000, AT_GOAL[2], 0, 0, math.sin(half_yaw_rad), math.cos(half_yaw_rad), 1.0]


@pytest.mark.parametrize(
    ("difficulty", "last_poses", "success"),
    [
        (4, [off_goal(mm=19, degrees=21)] * 5, True),
        (4, [off_goal(mm=21)] * 5, False),
        (4, [off_goal(degrees=23)] * 5, False),
        (3, [off_goal(degrees=90)] * 5, True),
        (4, [AT_GOAL] * 3 + [RESTING] * 2, True),
        (4, [RESTING] * 3 + [AT_GOAL] * 2, False),
        (4, [AT_GOAL] + [UNDETECTED] * 4, True),
        (3, [[*AT_GOAL[:7], 0.0]] * 5, None),
    ],
    ids=["within", "far", "turned", "level 3", "outliers", "lucky frames", "mostly unseen", "unseen"],
)
def test_success_is_judged_on_the_last_poses_whatever_the_exit_status(tmp_path, difficulty, last_poses, success):
    camera = camera_bytes([AT_GOAL] * 5 + last_poses)
    summary = summary_of(tmp_path, robot=robot_bytes(range(1000)), camera=camera, difficulty=difficulty)
    assert (summary.success, summary.exit_status) == (success, "ok")


def test_a_silent_camera_cannot_tell_success(tmp_path):
    summary = summary_of(tmp_path, robot=robot_bytes(range(2200)), camera=camera_bytes([AT_GOAL] * 6))
    assert (summary.success, summary.verdict, summary.final_distance_m) == (None, "unknown", 0)


@pytest.mark.parametrize(("mode", "ignored"), [("guided", True), ("random", True), ("none", False)])
def test_an_exploring_job_is_said_to_have_ignored_its_goal(tmp_path, mode, ignored):
    add_records(make_job(tmp_path), header={"settings": {"exploration": {"mode": mode}}})
    (job,) = json.loads(CliRunner().invoke(app, ["logs", "summary", str(tmp_path), "--json"]).stdout)
    assert (job["ignored_goal"], job["success"]) == (ignored, False)
    assert ("ignored its goal" in CliRunner().invoke(app, ["logs", "summary", str(tmp_path)]).stdout) == ignored


def test_bad_records_leave_the_score_alone(tmp_path):
    add_records(make_job(tmp_path), header={"format_version": 99})
    summary = summarise(str(tmp_path), read_job(str(tmp_path)))
    assert (summary.score, summary.ignored_goal) == (pytest.approx(-500 * RESTING_COST), None)
    assert "format version 99" in summary.notes[0]


@pytest.mark.parametrize(("option", "side_m"), [("", 0.065), ("--object 0.02 0.08 0.02 0.016", 0.02)])
def test_an_object_that_lies_too_low_for_the_cube_is_noted(tmp_path, option, side_m):
    make_job(tmp_path, camera=camera_bytes([[0, 0, 0.01, 0, 0, 0, 1, 1]] * 6), difficulty=4)
    (job,) = json.loads(CliRunner().invoke(app, ["logs", "summary", str(tmp_path), "--json", *option.split()]).stdout)
    assert job["object"]["size_m"][0] == side_m
    assert ["height of 10 mm, too low" in note for note in job["notes"]] == [True] * (not option)


@pytest.mark.parametrize("version", [1, 2])
def test_the_controllers_warnings_are_noted_once_each(tmp_path, version):
    path = add_records(make_job(tmp_path), header={"format_version": version}, warning="control failed (a)")
    path.write_text(path.read_text().replace("(a)", "(b)", 1))
    notes = summarise(tmp_path, read_job(tmp_path)).notes
    assert notes == ["The controller warned at step 0 and at 4 more: 'control failed (b)'"]


def test_an_aborted_job(tmp_path):
    make_job(tmp_path, robot_bytes(range(40), errors={39: b"too slow"}, repetitions={5: 1, 6: 2}))
    (tmp_path / "report.json").write_text('{"backend_error": true}')
    summary = summarise(tmp_path, read_job(tmp_path))
    assert (summary.exit_status, summary.repeated_steps, summary.longest_repeat) == ("robot error", 2, 2)
    assert summary.score == pytest.approx(-40 * RESTING_COST)
    assert "step 39: 'too slow'" in summary.notes[0]
    assert "only the 40 steps" in summary.notes[1]


def test_a_crash_of_run_is_not_hidden_by_the_back_end_error_that_follows(tmp_path):
    (make_job(tmp_path) / "report.json").write_text('{"backend_error": true, "user_returncode": -9}')
    assert summarise(tmp_path, read_job(tmp_path)).exit_status == "robot error, exit -9"


def test_json_has_the_good_jobs_and_the_bad_one_is_reported(tmp_path):
    _, bad, no_goal = (make_job(tmp_path / name) for name in "123")
    (bad / "camera_data.dat").write_text("<html>Not found</html>")
    (no_goal / "goal.json").unlink()
    result = CliRunner().invoke(app, ["logs", "summary", str(tmp_path), "--json"])
    assert result.exit_code == 1
    assert f"{bad / 'camera_data.dat'}: an HTML page" in result.stderr
    keys = ("steps", "camera_frames", "difficulty", "score", "backend_error")
    rows = [[job[key] for key in keys] for job in json.loads(result.stdout)]
    assert rows == [[500, 6, 3, pytest.approx(-500 * RESTING_COST), False], [500, 6, None, None, False]]


def test_the_table_shows_names_as_they_are(tmp_path):
    folder = make_job(tmp_path / "[bold]run :smile:")
    result = CliRunner().invoke(app, ["logs", "summary", str(folder)])
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1].removeprefix(str(folder)).split() == [
        "3",
        "500",
        "6",
        "-150.0",
        "63.4",
        "-",
        "no",
        "ok",
    ]


def modules_loaded_by(*arguments):
    code = "import sys; from cubeplan.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_summary_loads_nothing_heavy(tmp_path):
    loaded = modules_loaded_by("logs", "summary", make_job(tmp_path))
    assert "cubeplan.logs.summary" in loaded
    assert not loaded & {"torch", "pybullet", "trifinger_simulation", "llvmlite", "matplotlib", "av", "PIL"}


def test_the_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"cubeplan {version('cubeplan')}\n")


def test_help_loads_no_library_but_the_command_lines():
    loaded = modules_loaded_by("--help")
    assert "cubeplan.cli.logs" in loaded
    assert not loaded & {"torch", "numpy", "pydantic", "ruamel.yaml", "httpx"}
