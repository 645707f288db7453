"""Events and their cost, in jobs whose story is written by hand, and in one whose fault is simulated."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from cubeplan import CameraPose, Controller, Goal, Observation
from cubeplan.cli.main import app
from cubeplan.control.runtime.recorder import Recorder
from cubeplan.control.runtime.records import Record
from cubeplan.logs.camera_log import CameraLog
from cubeplan.logs.job import Job, write_job
from cubeplan.logs.records import read_records
from cubeplan.logs.robot_log import Actions, RobotLog
from cubeplan.logs.summary import summarise
from cubeplan.logs.tracking import compare_with_camera
from cubeplan.robot.kinematics import Fingers, by_finger, by_joint, inverse_kinematics
from cubeplan.task.box import Box
from tests.conftest import REPOSITORY
from tests.logs.portal_files import UNDETECTED, add_records, make_job

GOAL_M, LOW_M, HALFWAY_M = 0.0925, 0.0325, 0.0625
LOW_COST, HALFWAY_COST = 0.3, 0.15
# Where each tip's centre is as it presses on the cube.
GRIP_M = np.array([[0.044, 0, 0], [0, -0.044, 0], [-0.044, 0, 0]]).T


def job_of(heights_m, opened=(), tips_above_m=0.0):
    """A frame every 100 steps, with no delay. The tips follow the cube, but for the frames in which they are open."""
    frames, steps = np.arange(len(heights_m)), np.arange(100 * len(heights_m))
    poses = np.array([[0, 0, height_m, 0, 0, 0, 1, 1.0] for height_m in heights_m])
    tips_m = GRIP_M[..., None] * (1 + 0.5 * np.isin(frames, opened))
    tips_m[2] += np.array(heights_m) + tips_above_m
    angles_rad = by_finger(inverse_kinematics(tips_m)).T.repeat(100, axis=0)
    still, zeros = np.zeros_like(angles_rad), np.zeros_like(steps)
    actions = Actions(still.copy(), still, still, still)
    robot = RobotLog(steps, steps / 1000, steps % 20, zeros, angles_rad, still, still, still[:, :3], actions, actions)
    times_s = robot.time_s[::100]
    return Job(robot, CameraLog(times_s, times_s, poses, poses), Goal.fixed(3, [0, 0, GOAL_M]))


def events_of(summary):
    return [(event.kind, event.start_step, event.end_step, event.source) for event in summary.events]


def points_of(summary):
    assert sum(cause.points for cause in summary.causes) == pytest.approx(-summary.score)
    return {cause.kind: round(cause.points, 6) for cause in summary.causes}


def with_records(folder, job, fields_at):
    add_records(folder, count=0, header={"format_version": 2})
    plain = Record(0, "carry", [0, 0, 0], [0, 0, 0, 1], [], [], [], 0, 0, 0)
    steps = range(0, len(job.robot), 20)
    return summarise(folder, job, [replace(plain, step=step, **fields_at.get(step, {})) for step in steps])


DROPPED = [LOW_M] * 5 + [HALFWAY_M] * 5 + [LOW_M] * 10 + [HALFWAY_M] * 5 + [GOAL_M] * 5


def test_an_inferred_drop_pays_until_the_object_is_further_than_before(tmp_path):
    summary = summarise(tmp_path, job_of(DROPPED, opened=[10]))
    assert events_of(summary) == [("drop", 900, 1001, "logs")]
    drop, approach = 600 * HALFWAY_COST + 1000 * LOW_COST, 500 * LOW_COST + 400 * HALFWAY_COST
    assert points_of(summary) == {"drop": drop, "approach": approach, "holding": 0}
    assert summary.explanation[0].startswith("The object reached its goal after 2.5 s")
    assert summary.explanation[1].startswith("1 drop cost 390 points (65%), in the 1.6 s")


@pytest.mark.parametrize(
    "job",
    [job_of(DROPPED, opened=[11]), job_of([GOAL_M] * 5 + [LOW_M] + [GOAL_M] * 5, opened=[5])],
    ids=["set down", "outlier"],
)
def test_no_drop_is_inferred_from(tmp_path, job):
    assert summarise(tmp_path, job).events == []


def test_a_box_that_lands_on_a_small_face_is_dropped_too(tmp_path):
    job = replace(job_of([z_m + 0.01 for z_m in DROPPED], opened=[10]), box=Box((0.065, 0.065, 0.085), 0.1))
    assert events_of(summarise(tmp_path, job)) == [("drop", 900, 1001, "logs")]


@pytest.mark.parametrize(
    ("heights_m", "confidence", "ending"),
    [
        ([GOAL_M] * 9 + [LOW_M], 1, "of the time that was left."),
        ([LOW_M] * 9 + [GOAL_M], 1, "but most of those just before it are not."),
        ([LOW_M] * 10, 0, "The camera did not see where it ended."),
    ],
    ids=["outlier", "lucky frame", "unseen"],
)
def test_the_opening_sentence_agrees_with_the_verdict(tmp_path, heights_m, confidence, ending):
    job = job_of(heights_m)
    job.camera.raw_pose[4:, 7] = confidence
    assert summarise(tmp_path, job).explanation[0].endswith(ending)


def test_a_tracker_that_never_finds_the_object_is_blamed(tmp_path):
    job = job_of([LOW_M] * 40)
    job.camera.raw_pose[:] = UNDETECTED
    summary = summarise(tmp_path, job)
    assert summary.causes[0].kind == "camera_gap"
    assert summary.explanation[-1].startswith("The camera stalls or loses the object")


def test_a_controller_that_has_stopped_is_not_called_slow(tmp_path):
    job = job_of([HALFWAY_M] * 25)
    job.robot.repetitions[500:] = np.arange(2000)
    assert summarise(tmp_path, job).explanation[-1].startswith("The controller sent no action in the last 2.0 s")


def test_a_slip_and_a_stall_are_inferred(tmp_path):
    sliding_m = np.interp(np.arange(60), [10, 13], [0, 0.02])
    summary = summarise(tmp_path, job_of([HALFWAY_M] * 40 + [GOAL_M] * 20, tips_above_m=sliding_m))
    assert events_of(summary) == [("stall", 0, 4000, "logs"), ("slip", 800, 1501, "logs")]
    assert points_of(summary) == {"stall": 4000 * HALFWAY_COST, "holding": 0}


def test_saturation_late_actions_and_camera_gaps_count_only_if_they_last(tmp_path):
    job = job_of([HALFWAY_M] * 25)
    job.robot.applied.torque[100:200, 0] = job.robot.applied.torque[400:800, 4] = -0.396
    job.robot.repetitions[900:940], job.robot.repetitions[1000:1100] = np.arange(40), np.arange(100)
    job.camera.raw_pose[[3, 4, *range(15, 20)], 7] = 0
    summary = summarise(tmp_path, job)
    assert [event[:3] for event in events_of(summary)] == [
        ("saturation", 400, 800),
        ("late_plan", 1059, 1100),
        ("camera_gap", pytest.approx(1500, abs=1), 2000),
    ]
    assert points_of(summary)["saturation"] == 400 * HALFWAY_COST
    assert summary.explanation[-1].startswith("The camera stalls or loses the object: a new pose was overdue for 20%")


@pytest.mark.parametrize(("torque_nm", "suspect"), [(0.2, "too little friction"), (0.396, "heavy or slippery object")])
def test_recorded_drops_replace_inferred_ones_and_name_a_suspect(tmp_path, torque_nm, suspect):
    job = job_of(DROPPED, opened=[10])
    job.robot.applied.torque[:] = torque_nm
    slip, drop = {"slipping": True}, {"events": ["drop"]}
    summary = with_records(tmp_path, job, {700: slip, 800: drop, 1500: slip, 1600: drop, 2800: {"events": ["new"]}})
    recorded = [event[:2] for event in events_of(summary) if event[0] != "saturation"]
    assert recorded == [("slip", 700), ("drop", 800), ("slip", 1500), ("drop", 1600)]
    assert suspect in summary.explanation[-1]


@pytest.mark.parametrize(("ratio", "suspect"), [(0.3, "force of about 0.30 times"), (0.6, "position bias is 20.0")])
def test_low_friction_is_read_from_the_torques_and_discredits_the_bias(tmp_path, ratio, suspect):
    job, drop = job_of([HALFWAY_M] * 12), {"events": ["drop"]}
    forces_n = -1.5 * GRIP_M / 0.044 + [[0], [0], [1.5 * ratio]]
    fingers = Fingers(by_joint(job.robot.position[0]))
    job.robot.applied.torque[:] = by_finger(fingers.torques_nm(forces_n) + fingers.gravity_torques_nm())
    biased = {"calibration": {"camera_bias_m": {"value": [0.02, 0, 0], "std": [0.001] * 3}}}
    summary = with_records(tmp_path, job, {200: drop, 600: drop, 1000: biased})
    assert [suspect in sentence for sentence in summary.explanation if sentence.startswith("Probably")] == [True]


@pytest.mark.parametrize(("std", "is_fault"), [(0.01, True), (0.05, False)])
def test_a_calibration_is_blamed_only_beyond_its_doubt(tmp_path, std, is_fault):
    offsets = {"value": [0.04] * 9, "std": [std] * 9}
    broken = {
        "mass_kg": {"value": float("nan"), "std": 1},
        "motor_gains": {"value": [], "std": []},
        "camera_bias_m": {},
    }
    summary = with_records(
        tmp_path, job_of([GOAL_M] * 3), {100: {"calibration": {"joint_offsets_rad": offsets} | broken}}
    )
    assert summary.calibration == {"joint_offsets_rad": offsets}
    assert ("badly calibrated: the measured joint offset is 0.120" in summary.explanation[-1]) == is_fault


def test_the_estimate_is_compared_at_the_time_of_capture():
    job = job_of(np.linspace(0.04, 0.09, 6))
    job = replace(job, camera=replace(job.camera, published_s=job.camera.captured_s + 0.2))
    plain = Record(0, "carry", [], [0, 0, np.sin(0.1), np.cos(0.1)], [], [], [], 0, 0, 0)
    records = [replace(plain, step=step, position_m=[0.002, 0, 0.04 + step / 1e4]) for step in range(0, 600, 30)]
    steps, offsets_m, angles_rad = compare_with_camera(job, [plain, *records])
    assert steps == pytest.approx(range(0, 600, 100))
    assert (offsets_m, angles_rad) == (pytest.approx(np.tile([-0.002, 0, 0], (6, 1))), pytest.approx([0.2] * 6))


def test_several_jobs_open_with_their_total_and_explain_the_failures(tmp_path):
    write_job(tmp_path / "1", job_of(DROPPED, opened=[10]))
    write_job(tmp_path / "2", job_of([LOW_M] * 5))
    text = CliRunner().invoke(app, ["logs", "summary", str(tmp_path)]).stdout
    assert text.startswith("Over 2 scored jobs, the most points went on: drops 390 (52%), moving to the goal 360")
    assert text.splitlines()[-1].startswith(f"{tmp_path / '2'}: The object never reached its goal. It ended 60 mm")


def test_records_of_version_1_still_open_and_their_events_are_inferred(tmp_path):
    shutil.copy(REPOSITORY / "tests/stored/records-1.jsonl", add_records(make_job(tmp_path)))
    records = read_records(tmp_path)
    assert [(record.step, record.events, record.path_m) for record in records] == [(20 * n, [], []) for n in range(5)]
    assert len(records[-1].plan) == len(records[-1].expected_costs) > 0
    assert events_of(summarise(tmp_path, job_of(DROPPED, opened=[10]))) == [("drop", 900, 1001, "logs")]


def test_the_recorder_notes_each_event_once(tmp_path):
    controller, seen = Controller(), CameraPose(0.0, [0, 0, LOW_M], [0, 0, 0, 1], 1.0)
    controller.reset(Goal.fixed(3, [0, 0, GOAL_M]))
    (tmp_path / "user").mkdir()
    recorder, planned_m = Recorder(tmp_path / "user", controller), []
    for index, changes in enumerate([{}, {"drops": 1}, {"drops": 1, "stalls": 1}, {"solution": None}]):
        step = index * controller.period_steps
        controller.step(Observation(step, step / 1000, [0, 0.9, -1.7] * 3, np.zeros(9), seen))
        recorder.add(replace(controller.tick, decision=replace(controller.tick.decision, **changes)))
        planned_m.append(index and controller.tick.decision.solution.positions_m)
    recorder.close()
    records = read_records(tmp_path)
    assert [record.events for record in records] == [[], ["drop"], ["stall"], ["late_plan"]]
    assert np.array(records[1].path_m) == pytest.approx(planned_m[1], abs=1e-4)


def test_weak_motors_in_the_simulator_are_named(tmp_path):
    (tmp_path / "weak.yaml").write_text("motor_gain: 0.5")
    world, job = str(tmp_path / "weak.yaml"), str(tmp_path / "job")
    CliRunner().invoke(app, ["simulate", "--difficulty", "2", "--steps", "1600", "--world", world, "--output", job])
    (summary,) = json.loads(CliRunner().invoke(app, ["logs", "summary", job, "--json"]).stdout)
    assert any(sentence.startswith("Probably the motors are weak") for sentence in summary["explanation"])
    assert "saturation" in {event["kind"] for event in summary["events"]}
