"""Logs that upstream's own logger wrote, against what upstream's own readers and scorer make of them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cubeplan.logs.camera_log import read_frames
from cubeplan.logs.job import read_job
from cubeplan.logs.robot_text import named_fields
from cubeplan.logs.scoring import score_job
from cubeplan.logs.summary import summarise


@pytest.fixture(scope="module", params=["job-2020", "job-2021", "job-latest"])
def sample(request, shared):
    folder = shared / "samples" / request.param
    return folder, read_job(folder), json.loads((folder / "expected.json").read_text())


def test_counts_and_goal(sample):
    folder, job, expected = sample
    summary = summarise(folder, job)
    assert expected["counts"] == {
        "robot_steps": summary.steps,
        "first_timeindex": job.robot.step[0],
        "last_timeindex": job.robot.step[-1],
        "repeated_steps": summary.repeated_steps,
        "max_action_repetitions": summary.longest_repeat,
        "error_steps": summary.error_steps,
        "camera_frames": summary.camera_frames,
        "camera_frames_matched": len(set(job.camera.frame_at(job.robot.time_s))),
        "zero_confidence_frames": summary.zero_confidence_frames,
        "nan_orientation_frames": summary.frames_without_pose,
        "image_size": list(job.camera.image_shape),
    }
    assert job.goal.to_portal() == {"difficulty": expected["difficulty"], "goal": expected["goal"]}
    assert summary.backend_error is expected["backend_error"]
    assert summary.notes == []


def test_sums(sample):
    _, job, expected = sample
    robot, poses = job.robot, job.camera.raw_pose
    fields = {
        "observation_position": robot.position,
        "observation_velocity": robot.velocity,
        "observation_torque": robot.torque,
        "tip_force": robot.tip_force,
        "desired_torque": robot.desired.torque,
        "applied_torque": robot.applied.torque,
        "object_position": poses[:, :3],
        "confidence": poses[:, 7],
    }
    assert {name: values.sum() for name, values in fields.items()} == pytest.approx(expected["sums"], abs=1e-6)


def test_score_uses_the_pose_of_its_generation(sample):
    _, job, expected = sample
    assert score_job(job).score == pytest.approx(expected["score"]["cumulative_reward"], abs=1e-6)
    for raw, key in ((True, "with_object_pose"), (False, "with_filtered_object_pose")):
        assert score_job(replace(job, scored_on_raw_pose=raw)).score == pytest.approx(expected["score"][key], abs=1e-6)


def test_frames_are_matched_to_steps(sample):
    _, job, expected = sample
    frames, first_steps = np.unique(job.camera.frame_at(job.robot.time_s), return_index=True)
    assert dict(zip(map(str, frames), first_steps, strict=True)) == expected["first_step_of_frame"]


def test_robot_entries(sample):
    _, job, expected = sample
    fields = named_fields(job.robot)
    for entry in expected["robot_entries"]:
        row = entry["timeindex"]
        assert job.robot.time_s[row] == pytest.approx(entry["timestamp_s"], abs=1e-6)
        assert entry["status"] == {
            "action_repetitions": job.robot.repetitions[row],
            "error_status": job.robot.error[row],
            "error_message": job.robot.error_messages.get(row, ""),
        }
        for group in ("observation", "desired_action", "applied_action"):
            for name, values in entry[group].items():
                assert_array_equal(fields[f"{group}_{name}"][row], np.array(values, dtype=float))


def test_camera_entries(sample):
    folder, job, expected = sample
    entries = {entry["index"]: entry for entry in expected["camera_entries"]}
    for index, frame in enumerate(read_frames(folder / "camera_data.dat")):
        if entry := entries.pop(index, None):
            assert job.camera.published_s[index] == entry["log_timestamp_ms"] / 1000
            assert job.camera.captured_s[index] == entry["cameras"][0]["timestamp_s"]
            assert frame.captured_s.tolist() == [camera["timestamp_s"] for camera in entry["cameras"]]
            assert frame.images.sum(axis=(1, 2)).tolist() == [camera["pixel_sum"] for camera in entry["cameras"]]
            for key, poses in (
                ("object_pose", job.camera.raw_pose),
                ("filtered_object_pose", job.camera.filtered_pose),
            ):
                pose = entry[key]
                assert poses[index].tolist() == [*pose["position"], *pose["orientation"], pose["confidence"]]
    assert not entries


def test_the_text_form_equals_the_binary(shared):
    text, binary = (read_job(shared / "samples" / name).robot for name in ("robot-log-first50.csv", "job-2020"))
    for name, values in named_fields(binary).items():
        assert_array_equal(named_fields(text)[name], values[:50], name)
