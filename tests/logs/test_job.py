import gzip
import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cubeplan.errors import CubeplanError
from cubeplan.logs.job import find_jobs, read_job, read_jobs, write_job
from cubeplan.task.box import CUBE, CUBOID
from tests.logs.portal_files import (
    GOAL,
    RESTING,
    START_S,
    camera_bytes,
    make_job,
    robot_bytes,
    robot_lines,
    step_values,
)

MOVED = [0.01, 0.02, 0.03, 0.5, 0.5, 0.5, 0.5, 0.8]


def assert_has_the_packed_values(robot, count):
    actions = [
        getattr(kind, name) for kind in (robot.desired, robot.applied) for name in ("torque", "position", "kp", "kd")
    ]
    table = np.hstack([robot.position, robot.velocity, robot.torque, robot.tip_force, *actions])
    assert_array_equal(table, [step_values(step) for step in range(count)])
    assert_array_equal(robot.step, range(count))
    assert_array_equal(robot.time_s, START_S + np.arange(count) / 1000)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("length_prefixed", [False, True])
def test_every_binary_form(tmp_path, pack, length_prefixed):
    errors = {3: b"Driver Error: too slow", 7: b"stop"}
    robot = robot_bytes(range(10), length_prefixed, errors, repetitions={5: 1})
    job = read_job(make_job(tmp_path, robot, camera_bytes([MOVED] * 2, [RESTING] * 2, side=5), pack=pack))
    assert_has_the_packed_values(job.robot, 10)
    assert job.robot.error_messages == {3: "Driver Error: too slow", 7: "stop"}
    assert job.robot.error.nonzero()[0].tolist() == [3, 7]
    assert job.robot.repetitions.nonzero()[0].tolist() == [5]
    assert job.scored_on_raw_pose is length_prefixed
    assert job.camera.image_shape == (5, 5)
    assert (job.camera.raw_pose.tolist(), job.camera.filtered_pose.tolist()) == ([MOVED] * 2, [RESTING] * 2)
    assert_allclose(job.camera.captured_s - START_S, [-0.0905, 0.0095], atol=1e-6)


def reversed_columns(lines):
    return [" ".join(reversed(line.lstrip("#").split())) for line in lines]


TEXTS = {
    "logger": "".join(line + " \n" for line in robot_lines()).encode(),
    "gzipped": gzip.compress("\n".join(robot_lines()).encode()),
    "windows": "\r\n".join(robot_lines()).encode("utf-8-sig"),
    "commas": "\n".join(robot_lines(delimiter=",")).encode(),
    "semicolons and empty rows": "\n;;;\n".join(robot_lines(delimiter=";")).encode(),
    "tabs and empty NaN": "\n".join(robot_lines(delimiter="\t")).replace("nan", "").encode(),
    "decimal commas": "\n".join(robot_lines(delimiter=";")).replace(".", ",").encode(),
    "spaces after commas, and empty NaN": "\n".join(robot_lines(delimiter=", ")).replace("nan", "").encode(),
    "capitals": "\n".join(robot_lines()).upper().encode(),
    "title": "\n".join(["Job 17", "", *robot_lines()]).encode(),
    "other order": "\n".join(reversed_columns(robot_lines())).encode(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_the_text_form_as_people_save_it(tmp_path, form):
    (tmp_path / "log.csv").write_bytes(TEXTS[form])
    assert_has_the_packed_values(read_job(tmp_path / "log.csv").robot, 5)


@pytest.mark.parametrize("from_2020", [False, True])
def test_a_text_log_takes_its_generation_from_the_goal(tmp_path, from_2020):
    (make_job(tmp_path) / "robot_data.dat").write_bytes(TEXTS["logger"])
    if from_2020:
        (tmp_path / "goal.json").write_text(json.dumps({"difficulty": 3, "goal": GOAL}))
    assert read_job(tmp_path).scored_on_raw_pose is from_2020


def test_a_job_without_tracking_has_nan_poses(tmp_path):
    camera = read_job(make_job(tmp_path, camera=camera_bytes([[]] * 4))).camera
    assert camera.raw_pose.shape == (4, 8)
    assert np.isnan([camera.raw_pose, camera.filtered_pose]).all()


@pytest.mark.parametrize("text", ["null", '{"goal": null}'])
def test_a_job_without_a_task_opens(tmp_path, text):
    (make_job(tmp_path) / "goal.json").write_text(text)
    assert read_job(tmp_path).goal is None


def test_only_the_robot_log_is_needed(tmp_path):
    (tmp_path / "robot_data.dat").write_bytes(robot_bytes())
    job = read_job(tmp_path)
    assert (len(job.robot), len(job.camera), job.goal, job.backend_error) == (500, 0, None, None)


def test_images_are_not_kept(tmp_path):
    make_job(tmp_path, camera=camera_bytes([RESTING] * 200, side=270), pack=lambda data: gzip.compress(data, 1))
    tracemalloc.start()
    read_job(tmp_path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 200 * 3 * 270**2 / 10


def test_writing_gives_the_platforms_bytes(tmp_path):
    robot, camera = robot_bytes(errors={499: b"stop"}, repetitions={4: 2}), camera_bytes([MOVED] * 3, [RESTING] * 3)
    original, copy = make_job(tmp_path / "original", robot, camera, difficulty=4), tmp_path / "copy"
    (copy / "user").mkdir(parents=True)
    write_job(copy, read_job(original))
    assert gzip.decompress((copy / "robot_data.dat").read_bytes()) == robot.replace(b"\xaa" * 6, bytes(6))
    written = gzip.decompress((copy / "camera_data.dat").read_bytes())
    assert (len(written), written[:45], written[-128:]) == (len(camera), camera[:45], camera[-128:])
    for name in ("goal.json", "report.json"):
        assert json.loads((copy / name).read_text()) == json.loads((original / name).read_text())


def test_writing_never_touches_an_existing_job(tmp_path):
    job = read_job(make_job(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CubeplanError, match="already holds a job"):
        write_job(tmp_path, job)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_of_jobs_is_expanded_in_order_without_repeats(tmp_path):
    ten, nine = (make_job(tmp_path / name) for name in ("10", "9"))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes.txt").touch()
    assert find_jobs([tmp_path, ten / ".." / "9"]) == [nine, ten]


def test_a_bad_job_does_not_stop_the_others(tmp_path):
    first, bad, last = (make_job(tmp_path / name) for name in "123")
    (bad / "robot_data.dat").unlink()
    errors = []
    assert [path for path, _ in read_jobs([tmp_path], errors.append)] == [first, last]
    assert [str(error).startswith(f"{bad}: no robot_data.dat") for error in errors] == [True]


def test_an_unfinished_download_is_no_job_unless_it_is_named(tmp_path):
    whole, partial = make_job(tmp_path / "17"), make_job(tmp_path / ".18.partial")
    assert find_jobs([tmp_path]) == [whole]
    assert find_jobs([partial]) == [partial]


@pytest.mark.parametrize(("written", "assumed"), [(CUBOID, CUBE), (CUBE, CUBOID)])
def test_a_written_job_keeps_its_object_without_records(tmp_path, written, assumed):
    write_job(tmp_path / "copy", read_job(make_job(tmp_path / "original"), written))
    job = read_job(tmp_path / "copy", assumed)
    assert job.box == job.goal.box == written


@pytest.mark.parametrize(("height_m", "advised"), [(0.01, True), (0.2, False)])
def test_a_goal_that_only_the_cuboid_can_have_says_how_to_name_it(tmp_path, height_m, advised):
    (make_job(tmp_path) / "goal.json").write_text(json.dumps({"difficulty": 1, "goal": {"position": [0, 0, height_m]}}))
    with pytest.raises(CubeplanError, match=r"the height must be from 0\.0325") as error:
        read_job(tmp_path)
    assert ("--object 0.02 0.08 0.02 0.016" in str(error.value)) == advised
