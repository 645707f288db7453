"""`run` as the portal starts it, against a front end that misbehaves on request."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
POSE = '{"position": [0.05, 0, 0.08], "orientation": [0, 0, 0, 1]}'
GOAL = f'{{"difficulty": 3, "goal": {POSE}}}'


@pytest.fixture
def start(tmp_path):
    def start(arguments=(GOAL,), variables=(), before=None, **script):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CUBEPLAN_")}
        environment["PYTHONPATH"] = str(Path(__file__).with_name("fake_robot"))
        environment["FAKE_ROBOT"] = json.dumps({"steps": 1000, "ending": "normal", **script})
        environment |= {"CUBEPLAN_OUTPUT": str(tmp_path), **dict(variables)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, REPOSITORY / "run", *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, preexec_fn=before, **pipes)

    return start


def finish(process):
    """The exit status, the steps at which actions were sent, and the messages."""
    try:
        output, messages = process.communicate(timeout=60)
    finally:
        process.kill()
    assert "Traceback" not in messages
    return process.returncode, [json.loads(line)["step"] for line in output.splitlines()[1:]], messages


def records(folder):
    return [json.loads(line) for line in (folder / "cubeplan.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "arguments", [[GOAL], ["3", POSE], [POSE], ["[[0, [0, 0, 0.05]], [500, [0.1, 0, 0.09]]]"], [""]]
)
def test_every_form_of_goal_is_driven_to_the_end(start, arguments, tmp_path):
    status, steps, _ = finish(start(arguments))
    assert (status, steps) == (0, list(range(0, 1000, 50)))
    header, *rest = records(tmp_path)
    assert header["format_version"] == 1
    assert [record["step"] for record in rest] == steps[1:]


def test_imports_nothing_heavy(start):
    process = start()
    modules = json.loads(process.communicate(timeout=60)[0].splitlines()[0])["modules"]
    assert "onnxruntime" in modules
    assert not {"torch", "pybullet", "trifinger_simulation", "scipy", "typer", "rich"} & set(modules)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["{"], "not valid JSON"), (["7", POSE], "difficulty"), (["1", '{"position": [1, 0, 0.05]}'], "from the arena")],
)
def test_a_bad_goal_is_refused_before_the_robot_moves(start, arguments, message):
    status, steps, messages = finish(start(arguments))
    assert (status, steps) == (1, [])
    assert message in messages


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


DAMAGE = {
    "not a weights folder": shutil.rmtree,
    "step.onnx: missing": lambda folder: (folder / "step.onnx").unlink(),
    "step.onnx: corrupt": lambda folder: os.truncate(folder / "step.onnx", 1000),
    "safetensors: corrupt, or from other weights": lambda folder: shutil.copy(
        folder / "paper/ensemble.safetensors", folder
    ),
    "manifest.json: not valid": lambda folder: os.truncate(folder / "manifest.json", 50),
    "format version 99": lambda folder: edit_manifest(folder, format_version=99),
}


@pytest.mark.parametrize(("message", "damage"), DAMAGE.items(), ids=DAMAGE)
def test_bad_weights_are_refused_before_the_robot_moves(start, tmp_path, message, damage):
    damage(shutil.copytree(REPOSITORY / "weights", tmp_path / "other"))
    status, steps, messages = finish(start(variables={"CUBEPLAN_WEIGHTS": str(tmp_path / "other")}))
    assert (status, steps) == (1, [])
    assert message in messages


def test_settings_come_from_the_named_file(start, tmp_path):
    (tmp_path / "explore.yaml").write_text("exploration: {mode: random}")
    assert finish(start(variables={"CUBEPLAN_CONFIG": str(tmp_path / "explore.yaml")}))[0] == 0
    assert {record["stage"] for record in records(tmp_path)[1:]} == {"random"}


@pytest.mark.parametrize("script", [{"steps": 1234}, {"steps": 1005, "ends_in_append": True}, {"too_old_at": 500}])
def test_the_end_is_found_whenever_it_comes(start, script):
    status, steps, _ = finish(start(**script))
    assert status == 0
    assert steps[-1] >= 950


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"ending": "fault"}, "a motor overheated"),
        ({"ending": "fault", "steps": 1005, "ends_in_append": True}, "a motor overheated"),
        ({"ending": "hang"}, "no answer from the robot after step 1000"),
    ],
)
def test_a_robot_fault_ends_the_job_with_its_cause(start, script, message, tmp_path):
    status, _, messages = finish(start(**script))
    assert status == 1
    assert message in messages
    assert records(tmp_path)[-1]["step"] >= 950


def test_records_survive_sigterm(start, tmp_path):
    process = start(steps=300_000)
    for _ in range(12):
        process.stdout.readline()
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    process.communicate()
    assert len(records(tmp_path)) >= 10


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))


@pytest.mark.parametrize("trouble", [{"variables": {"CUBEPLAN_OUTPUT": "missing"}}, {"before": fill_disk}])
def test_control_goes_on_without_room_for_records(start, trouble):
    status, steps, messages = finish(start(**trouble))
    assert (status, steps[-1]) == (0, 950)
    assert messages.count("carrying on without records") == 1
