"""`run` as the portal starts it, against a back end that misbehaves on request."""

import json
import os
import resource
import shutil
import signal

import pytest

from tests.conftest import REPOSITORY
from tests.portal_robot.backend import DRIVER_FAULT, FIRST_ACTION_TIMEOUT, HISTORY_STEPS, LAST_STEP, Backend
from tests.portal_robot.job import GOAL, POSE, TIMEOUT_S, backend_of, finished, records, started

RUN = REPOSITORY / "run"
EVERY_LOOK = list(range(0, 500, 50))


class EndsDuringAStep(Backend):
    def append(self, joint_rows):
        if self.action_steps[-1:] == [450]:
            self.advance(50)
        return super().append(joint_rows)


class HoldsUpTheCaller(Backend):
    def status_at(self, step):
        if step == 100:
            self.advance(HISTORY_STEPS + 50)
        return super().status_at(step)


class Hangs(Backend):
    def status_at(self, step):
        self.wait_for(lambda: step < 500)
        return super().status_at(step)


@pytest.fixture
def run(tmp_path):
    return lambda backend, arguments=(GOAL,), **options: finished([RUN, *arguments], backend, tmp_path, **options)


@pytest.mark.parametrize("arguments", [[GOAL], ["3", POSE], [POSE], ["[[0, [0, 0, 0.05]], [250, [0.1, 0, 0.09]]]"]])
def test_every_form_of_goal_is_driven_to_the_end(run, arguments, tmp_path):
    backend = backend_of()
    status, messages = run(backend, arguments)
    assert (status, backend.action_steps[1:]) == (0, EVERY_LOOK)
    assert "goal is ignored" not in messages
    header, *rest = records(tmp_path)
    assert header["format_version"] == 2
    assert [record["step"] for record in rest] == EVERY_LOOK


def test_imports_nothing_heavy(run):
    status, messages = run(backend_of(100), variables={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in messages.splitlines()}
    assert status == 0
    assert "cubeplan.control.controller" in modules
    assert not {"torch", "pybullet", "trifinger_simulation", "scipy", "typer", "rich"} & modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{"], "not valid JSON"),
        (["7", POSE], "difficulty"),
        (["1", '{"position": [1, 0, 0.05]}'], "from the arena"),
        ([""], "tracker"),
    ],
)
def test_a_bad_goal_is_refused_before_the_robot_moves(run, arguments, message):
    backend = backend_of()
    status, messages = run(backend, arguments)
    assert (status, backend.action_steps) == (1, [])
    assert message in messages


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


DAMAGE = {
    "not a weights folder": shutil.rmtree,
    "safetensors: missing": lambda folder: (folder / "ensemble.safetensors").unlink(),
    "safetensors: corrupt": lambda folder: os.truncate(folder / "ensemble.safetensors", 1000),
    "from other weights": lambda folder: shutil.copy(REPOSITORY / "weights/paper/ensemble.safetensors", folder),
    "manifest.json: not valid": lambda folder: os.truncate(folder / "manifest.json", 50),
    "format version 99": lambda folder: edit_manifest(folder, format_version=99),
}


@pytest.mark.parametrize(("message", "damage"), DAMAGE.items(), ids=DAMAGE)
def test_bad_weights_are_refused_before_the_robot_moves(run, tmp_path, message, damage):
    damage(shutil.copytree(REPOSITORY / "weights", tmp_path / "other"))
    backend = backend_of()
    status, messages = run(backend, variables={"CUBEPLAN_WEIGHTS": tmp_path / "other"})
    assert (status, backend.action_steps) == (1, [])
    assert message in messages


def test_exploration_comes_from_the_named_file_and_is_announced_first(run, tmp_path):
    (tmp_path / "explore.yaml").write_text("exploration: {mode: random}")
    status, messages = run(backend_of(), variables={"CUBEPLAN_CONFIG": tmp_path / "explore.yaml"})
    assert status == 0
    assert "the goal is ignored" in messages.splitlines()[0]
    assert {record["stage"] for record in records(tmp_path)[1:]} == {"random"}


def test_without_a_back_end_there_is_one_message(run, tmp_path):
    status, messages = run(None)
    assert (status, len(messages.splitlines())) == (1, 1)
    assert "found no back end" in messages
    assert not list(tmp_path.iterdir())


def test_a_refused_first_action_ends_the_job_with_its_reason(run):
    backend = backend_of()
    backend.error = FIRST_ACTION_TIMEOUT
    status, messages = run(backend)
    assert (status, backend.calls) == (1, {"append": 1})
    assert f"refused the first action: Backend Error: {FIRST_ACTION_TIMEOUT[1]}" in messages


@pytest.mark.parametrize(("steps", "kind"), [(534, Backend), (505, EndsDuringAStep), (1500, HoldsUpTheCaller)])
def test_the_end_is_found_whenever_it_comes(run, steps, kind):
    backend = backend_of(steps, kind)
    status, messages = run(backend)
    assert status == 0
    assert f"the episode ended at step {steps}" in messages
    assert backend.action_steps[-1] >= steps - 55


@pytest.mark.parametrize(
    ("steps", "kind", "ending", "message"),
    [
        (500, Backend, DRIVER_FAULT, "a motor overheated"),
        (505, Backend, DRIVER_FAULT, "a motor overheated"),
        (505, EndsDuringAStep, DRIVER_FAULT, "a motor overheated"),
        (500, Hangs, LAST_STEP, "no answer from the robot after step 500"),
    ],
)
def test_a_robot_fault_ends_the_job_with_its_cause(run, steps, kind, ending, message, tmp_path):
    status, messages = run(backend_of(steps, kind, ending=ending))
    assert status == 1
    assert message in messages
    assert records(tmp_path)[-1]["step"] >= 450


def test_waiting_for_a_step_asks_only_for_the_time(run):
    backend = backend_of(100, steps_per_look=1)
    assert run(backend)[0] == 0
    assert backend.action_steps[1:] == [0, 20, 40, 60, 80]
    assert backend.calls["status_at"] == 6


def test_a_failed_grab_does_not_disturb_control(run, tmp_path):
    assert run(backend_of(200, failed_grabs=range(50, 150)), variables={"CUBEPLAN_CONFIG": "gentle"})[0] == 0
    for record in records(tmp_path)[1:]:  # All before the fingers reach the cube.
        assert record["stage"] != "wait"
        assert record["position_m"] == pytest.approx([0, 0, 0.0325], abs=0.001)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_ends_the_job_and_the_records_survive(number, tmp_path):
    backend = backend_of(300_000)
    with started([RUN, GOAL], backend, tmp_path) as process:
        with backend.changed:
            assert backend.changed.wait_for(lambda: len(backend.action_steps) > 11, TIMEOUT_S)
        process.send_signal(number)
        assert process.wait(TIMEOUT_S) == -number
    assert len(records(tmp_path)) > 10


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))


@pytest.mark.parametrize("trouble", [{"variables": {"CUBEPLAN_OUTPUT": "missing"}}, {"before": fill_disk}])
def test_control_goes_on_without_room_for_records(run, trouble):
    backend = backend_of()
    status, messages = run(backend, **trouble)
    assert (status, backend.action_steps[1:]) == (0, EVERY_LOOK)
    assert messages.count("carrying on without records") == 1
