import csv
import json
import subprocess
import sys

import av
import numpy as np
import pytest

from cubeplan.logs.job import read_job
from cubeplan.logs.records import read_records
from cubeplan.logs.scoring import score_job

SHORT = ["--difficulty=4", "--seed=4700", "--steps=1000", "--world=rough", "--json"]
MEASURES = ["score", "position_error_mm", "angle_error_deg"]
WITHOUT_TORCH = """
import sys

class NoTorch:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoTorch)
from cubeplan.cli.main import main
main()
"""


def cubeplan(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)], capture_output=True, text=True)


def json_of(*arguments):
    reply = cubeplan(*arguments)
    assert (reply.returncode, reply.stderr) == (0, "")
    return json.loads(reply.stdout)


@pytest.fixture(scope="module")
def plain():
    return json_of("simulate", *SHORT)


def test_recording_and_rendering_do_not_change_an_episode(plain, tmp_path):
    watched = json_of("simulate", *SHORT, "--video", tmp_path / "a.mp4", "--output", tmp_path / "job")
    assert [watched[name] for name in MEASURES] == [plain[name] for name in MEASURES]
    assert 0 < plain["plan_ms_p50"] <= plain["plan_ms_p99"]
    with av.open(tmp_path / "a.mp4") as video:
        frames = [frame.to_ndarray(format="gray").astype(int) for frame in video.decode(video=0)]
    assert len(frames) == 25
    assert np.abs(frames[-1] - frames[0]).mean() > 1
    job, records = read_job(tmp_path / "job"), read_records(tmp_path / "job")
    assert len(job.robot) == 1000
    assert score_job(job).score == pytest.approx(plain["score"], rel=0.3)  # The log has the camera's late poses.
    assert any(record.plan and record.expected_costs for record in records)


def test_evaluate_gives_what_simulate_gives_and_weights_the_levels(plain, tmp_path):
    arguments = ["--episodes=2", "--seed=700", "--steps=1000", "--world=rough", "--json", "--workers=2"]
    result = json_of("evaluate", *arguments, "--csv", tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open() as file:
        scores = {int(row["seed"]): float(row["score"]) for row in csv.DictReader(file)}
    assert scores[4700] == plain["score"]
    assert result["total"] == pytest.approx(sum(seed // 1000 * score / 2 for seed, score in scores.items()), abs=1)
    assert result["levels"]["4"]["standard_error"] == pytest.approx(abs(scores[4700] - scores[4701]) / 2, abs=0.1)


def test_own_goal_and_paper_preset():
    goal = '{"position": [0, 0, 0.0325]}'
    result = json_of("simulate", "--difficulty=1", "--goal", goal, "--steps=100", "--config=paper", "--json")
    assert result["position_error_mm"] < 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "--set", "planner.sampels=3"], "unknown key planner.sampels"),
        (["simulate", "--weights", "nowhere"], "nowhere: not a weights folder"),
        (["simulate", "--difficulty=2", "--goal", "[[0, [0, 0, 0.05]]]"], "but the goal's is trajectory"),
        (["simulate", "--video", "film.avi"], "must end in .mp4 or .gif"),
        (["evaluate", "--weights", "nowhere", "--workers=2"], "nowhere: not a weights folder"),
        (["train", "--output", "unused"], "pip install '.[train]'"),
    ],
)
def test_bad_input_gets_one_line(arguments, message):
    reply = cubeplan(*arguments)
    assert (reply.returncode, reply.stdout, reply.stderr.count("\n")) == (1, "", 1)
    assert message in reply.stderr
