import json
from dataclasses import replace

import numpy as np
import pytest

from cubeplan.errors import CubeplanError
from cubeplan.learn.identification.regression import robust_fit
from cubeplan.learn.identification.twin import identify
from cubeplan.logs.camera_log import CameraLog
from cubeplan.logs.job import read_job, write_job
from cubeplan.sim.flaws import draw_flaws
from cubeplan.sim.world import NAMED_WORLDS, World, load_world

# Unlike `hardware`, whose figures are the defaults, in all that is checked.
ODD = NAMED_WORLDS["hardware"].model_copy(
    update={
        "motor_gain": 1.4,
        "joint_friction_nm": 0.08,
        "rotor_inertia": 5e-4,
        "torque_delay_ms": 4,
        "cube_mass": 0.13,
        "finger_friction": 1.0,
        "joint_offset_rad": 0.03,
        "velocity_filter_ms": 2,
        "velocity_noise": 0.08,
        "camera_delay_ms": 160,
        "camera_jitter_ms": 25,
        "stamp_error_ms": -700,
        "position_noise_m": 0.0006,
        "angle_noise_rad": 0.015,
        "pose_wander_m": 0.0005,
        "pose_wander_rad": 0.01,
        "confidence": 0.93,
        "confidence_spread": 0.02,
        "dropout_rate": 0.04,
        "robot_seed": 11,
    }
)


@pytest.fixture(scope="module")
def odd_job(simulate_job):
    return simulate_job(ODD, 830, 20_000)


def test_the_twin_has_the_robots_figures_within_their_stated_errors(odd_job, cubeplan, tmp_path):
    done = cubeplan("identify", odd_job, "absent", "--output", "twin.yaml", "--json")
    result, flaws = json.loads(done.out), draw_flaws(ODD, None, None)
    twin = load_world(tmp_path / "twin.yaml")
    assert twin == World(**result["world"])
    assert done.err.startswith("skipped absent")

    gain = flaws.motor_gains.mean()
    truth = ODD.model_dump() | {"motor_gain": gain, "motor_gain_factors": flaws.motor_gains / gain}
    truth |= {"joint_offsets_rad": flaws.joint_offsets_rad, "pose_biases_m": flaws.camera_bias[:3]}
    truth |= {"pose_biases_rad": flaws.camera_bias[3:]}
    for key, error in result["errors"].items():
        assert (abs(np.subtract(getattr(twin, key), truth[key])) < 4 * np.array(error)).all(), key
    for key, tolerance in {"motor_gain": 0.03, "cube_mass": 0.15, "joint_friction_nm": 0.05}.items():
        assert getattr(twin, key) == pytest.approx(truth[key], rel=tolerance)
    assert twin.camera_delay_ms == pytest.approx(160, abs=5)
    assert {"joint_offsets_rad", "stamp_error_ms", "position_noise_m", "velocity_noise"} <= result["errors"].keys()


def test_a_robot_that_stands_still_leaves_its_mechanics_open(odd_job, cubeplan, tmp_path):
    job = read_job(odd_job)
    first = {name: np.broadcast_to(getattr(job.robot, name)[0], (20_000, 9)) for name in ("position", "velocity")}
    camera = replace(job.camera, raw_pose=np.broadcast_to(job.camera.raw_pose[0], job.camera.raw_pose.shape))
    write_job(tmp_path / "still", replace(job, robot=replace(job.robot, **first), camera=camera))
    measured, open_ended = cubeplan("identify", "still", "-o", "twin.yaml").out.split("These jobs do not determine:")
    usual = NAMED_WORLDS["hardware"].model_copy(update={"cube_mass": 0.094})
    for key in "motor_gain", "joint_friction_nm", "cube_mass", "finger_friction", "camera_delay_ms":
        assert key not in measured
        assert f"{key}: needs" in open_ended
        assert getattr(load_world("twin.yaml"), key) == getattr(usual, key)
    assert "motor_gain: 1.1 # not determined" in (tmp_path / "twin.yaml").read_text()


def test_a_false_timestamp_does_not_shift_the_other_frames(odd_job, tmp_path):
    job = read_job(odd_job)
    captured_s = job.camera.captured_s.copy()
    captured_s[50] += 0.15
    write_job(tmp_path / "job", replace(job, camera=replace(job.camera, captured_s=captured_s)))
    findings = identify([tmp_path / "job"]).findings
    assert findings["camera_delay_ms"].value == pytest.approx(ODD.camera_delay_ms, abs=5)
    assert findings["camera_jitter_ms"].value == pytest.approx(ODD.camera_jitter_ms, abs=6)


def test_the_robot_of_a_skipped_job_is_not_said_to_be_in_the_twin(odd_job, tmp_path):
    notes = []
    write_job(tmp_path / "blind", replace(read_job(odd_job), camera=CameraLog.empty(), robot_name="other"))
    assert identify([odd_job, tmp_path / "blind"], notify=notes.append).jobs == [str(odd_job)]
    assert [note.split()[0] for note in notes] == ["skipped"]


def test_bad_input_is_named_and_leaves_no_file(odd_job, cubeplan, tmp_path):
    blind = cubeplan("identify", odd_job / "robot_data.dat", "-o", "twin.yaml")
    assert blind.error == "no usable job"
    assert "the camera saw the object in fewer than 10 frames" in blind.err
    assert not list(tmp_path.iterdir())
    (tmp_path / "twin.yaml").write_text("mine")
    assert "already exists" in cubeplan("identify", odd_job, "-o", "twin.yaml").error
    with pytest.raises(CubeplanError, match="of the robot 'roboch1'; the jobs are of simulation"):
        identify([str(odd_job)], robot="roboch1")


def test_the_sample_jobs_show_the_official_simulator(shared):
    notes = []
    twin = identify([shared / "samples"], notify=notes.append)
    assert "so the twin is their average" in notes[-1]
    assert (twin.world.motor_gain, twin.world.joint_friction_nm) == pytest.approx((1, 0), abs=0.01)
    assert twin.world.table_friction == pytest.approx(1, abs=0.1)
    assert not twin.findings["cube_mass"].determined  # The cube is never lifted.


def test_errors_allow_for_samples_that_err_alike_and_for_unknowns_without_data():
    rng, blocks = np.random.default_rng(0), np.arange(12).repeat(50)
    fits = []
    for _ in range(30):
        samples = rng.normal(size=12)[blocks] + rng.normal(size=600)
        fits.append(robust_fit(lambda x, y=samples: y - x[0], blocks, np.zeros(2), np.array([10, 3])).of(lambda x: x))
    values, errors = np.swapaxes(fits, 0, 1)
    assert errors[:, 0].mean() == pytest.approx(values[:, 0].std(), rel=0.35)  # Independent samples would give a fifth.
    assert errors[:, 1] == pytest.approx(3)
