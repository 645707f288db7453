"""Simulated jobs of a known robot, stored as the public datasets store the real ones'."""

import json

import numpy as np
import pytest
import zarr
from trifinger_rl_datasets.utils import get_keypoints_from_pose

from cubeplan.learn.identification.twin import identify
from cubeplan.logs.job import read_job
from cubeplan.logs.public.upstream_loader import _loader
from cubeplan.sim.official import move_cube
from cubeplan.sim.world import NAMED_WORLDS
from tests.logs.test_public import write_archive

pytestmark = pytest.mark.filterwarnings("ignore:The LMDBStore is deprecated", "ignore:.*precision lowered")

ROBOT = NAMED_WORLDS["hardware"].model_copy(
    update={
        "cube_mass": 0.094,
        "motor_gain": 1.3,
        "motor_gain_spread": 0,
        "joint_friction_nm": 0.03,
        "camera_delay_ms": 130,
    }
)


@pytest.fixture(scope="module")
def job(simulate_job):
    """Its torques are held for 20 ms, from 3 ms after each observation, as in the lift datasets."""
    return read_job(simulate_job(ROBOT, 840, 20_000, "model.actuator=torque"))


def as_2020(job, folder):
    log, camera = job.robot, job.camera
    arrays = {
        "time_index": log.step,
        "timestamp": log.time_s,
        **{f"observation/{name}": getattr(log, name) for name in ("position", "velocity", "torque")},
        **{"desired_action/torque": log.desired.torque, "desired_action/position": log.desired.position},
        "applied_action/torque": log.applied.torque,
        "map_robot_to_camera_index": camera.frame_at(log.time_s),
        "image_timestamps": camera.captured_s[:, None].repeat(3, 1),
        "images": np.zeros((len(camera), 3, 2, 2), np.uint8),
    }
    for name, poses in ("object_pose", camera.raw_pose), ("filtered_object_pose", camera.filtered_pose):
        arrays |= {f"{name}/position": poses[:, :3], f"{name}/orientation": poses[:, 3:7]}
        arrays[f"{name}/confidence"] = poses[:, 7]
    return write_archive(folder / "17.zip", **arrays)


def as_2022(job, folder):
    log, rows = job.robot, np.arange(0, len(job.robot), 20)
    frames = job.camera.frame_at(log.time_s[rows])
    poses, places = job.camera.raw_pose[frames], _loader("lift").get_obs_indices()[0]
    ages_s = (log.time_s[rows] - job.camera.captured_s[frames]).clip(max=0.3)[:, None]
    groups = {
        "robot_observation": {"position": log.position[rows], "velocity": log.velocity[rows], "robot_id": 4},
        "camera_observation": {
            "object_position": poses[:, :3],
            "object_orientation": poses[:, 3:7],
            "delay": ages_s,
            "confidence": poses[:, 7:],
        },
        "desired_goal": {"object_keypoints": get_keypoints_from_pose(move_cube.Pose(np.array([0, 0, 0.05]))).ravel()},
    }
    observations = np.zeros((len(rows), 139), np.float32)
    for group, columns in groups.items():
        for name, values in columns.items():
            observations[:, slice(*places[group][name])] = values
    with zarr.LMDBStore(str(folder / "lift.zarr"), map_size=2**25) as store:
        root = zarr.group(store)
        root["observations"], root["actions"] = observations, log.desired.torque[rows + 3]
        root["rewards"], root["timeouts"] = np.zeros(len(rows)), rows % 5000 == 4980
    return folder / "lift.zarr"


@pytest.mark.parametrize("store", [as_2020, as_2022])
def test_public_data_give_a_twin_and_weights(job, store, cubeplan, brief_retraining, tmp_path):
    path = store(job, tmp_path)
    twin = identify([path])
    for key in "motor_gain", "joint_friction_nm", "camera_delay_ms":
        finding = twin.findings[key]
        assert finding.value == pytest.approx(getattr(ROBOT, key), abs=3 * finding.error), key
    assert twin.world.cube_mass == pytest.approx(ROBOT.cube_mass, rel=0.15)
    assert [twin.findings[key].determined for key in ("cube_mass", "velocity_noise")] == [store is as_2020] * 2
    result = json.loads(cubeplan("retrain", path, "-o", "new", "--json", "--workers=1", *brief_retraining).out)
    assert result["transitions"] > 200
    assert result["before"]["tips_mm"] < 8  # Actions that were read a step early or late would give far more.
