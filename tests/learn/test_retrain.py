import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cubeplan.control.rollouts import Rollouts
from cubeplan.control.weights import shipped_weights
from cubeplan.errors import CubeplanError
from cubeplan.learn.job_actions import control_steps
from cubeplan.learn.job_transitions import job_transitions
from cubeplan.learn.progress import no_report
from cubeplan.learn.retrain import retrain
from cubeplan.learn.retraining.trial import Trial, run_trial, trial_episodes
from cubeplan.logs.job import read_job, write_job
from cubeplan.model.store import load_model, read_manifest, save_model
from cubeplan.settings import load_settings
from cubeplan.sim.episode import Episode, Simulation, play
from cubeplan.sim.job_logger import JobLogger
from cubeplan.sim.workers import meanwhile
from cubeplan.sim.world import NAMED_WORLDS, World

QUICK = [
    "retraining.updates=200",
    "retraining.learning_rate=0.001",
    "training.batch_size=96",
    "retraining.rehearsal_episodes=10",
    "retraining.policy_episodes=1",
    "retraining.trial_episodes=2",
    "retraining.trial_steps=1000",
    "training.episode_steps=3000",
]


@pytest.fixture(scope="module")
def rough_job(tmp_path_factory):
    """Its folder, the controller's ticks and the cube's true poses."""
    settings = load_settings(None, ["exploration.mode=guided", "planner.enabled=false"])
    simulation = Simulation(Episode(settings, shipped_weights(), NAMED_WORLDS["rough"], 4, 801, 8000))
    logger, folder = JobLogger(simulation.robot), tmp_path_factory.mktemp("job")
    ticks, poses = zip(*((tick, simulation.robot.scene.cube_pose()) for tick in simulation.run()), strict=True)
    write_job(folder, logger.job(simulation.goal))
    return folder, ticks, poses


def test_a_job_gives_back_its_actions_and_a_path_better_than_its_camera(rough_job):
    folder, ticks, poses = rough_job
    well_calibrated = load_settings(None, ["robot.joint_offset_rad=0.005", "robot.camera_bias_m=0.001"])
    data = job_transitions(read_job(folder), Rollouts(load_model(shipped_weights())), well_calibrated)
    sent = np.stack([tick.decision.predicted.offsets_rad for tick in ticks], -1)
    unclipped = np.abs(read_job(folder).robot.desired.torque[3::20]).max(axis=1) < 0.396
    assert unclipped.mean() > 0.8
    np.testing.assert_allclose(data.offsets_rad[..., unclipped], sent[..., unclipped], atol=1e-5)
    errors_m = np.linalg.norm(data.states.position_m.T - np.array(poses)[:, :3], axis=1)
    assert np.median(errors_m) < 0.0015  # A frame's own median error is 2.3 mm, and most steps have no frame.


def test_a_frame_that_is_stamped_in_the_future_does_not_spoil_the_path(rough_job):
    job, rollouts = read_job(rough_job[0]), Rollouts(load_model(shipped_weights()))
    sound = job_transitions(job, rollouts, load_settings())
    job.camera.captured_s[30] += 3
    data = job_transitions(job, rollouts, load_settings())
    assert len(data) > 0.95 * len(sound)
    assert np.linalg.norm(data.states.position_m - sound.states.position_m, axis=0).mean() < 0.001


def test_torques_alone_give_nearly_the_same_actions(rough_job):
    log = read_job(rough_job[0]).robot
    unset = np.full_like(log.position, np.nan)
    by_torque = replace(log, desired=replace(log.desired, position=unset, kp=unset, kd=unset))
    (rows, exact, _), (torque_rows, inferred, _) = control_steps(log, 20), control_steps(by_torque, 20)
    np.testing.assert_array_equal(rows, torque_rows)
    assert np.percentile(np.abs(inferred - exact), 80) < 1e-3  # They differ only where a motor saturated.


def test_jobs_of_different_objects_are_refused(simulate_job, tmp_path):
    jobs = [simulate_job(World(), 800, 1500, *size) for size in ([], ["object.size_m=[0.02, 0.08, 0.02]"])]
    with pytest.raises(CubeplanError, match=r"20 x 80 x 20 mm.*the jobs of one object"):
        retrain(load_settings(None, QUICK), None, jobs, tmp_path / "new", workers=1)


@pytest.mark.usefixtures("any_result_is_kept")
def test_learns_another_world_and_skips_a_bad_job(simulate_job, tmp_path):
    # The ensemble is told the gain and the mass as they are measured, but not the rotors' inertia.
    world = World(engine="mujoco", rotor_inertia=0.003, motor_gain=1.6, cube_mass=0.2, finger_friction=1.2)
    jobs, notes = [simulate_job(world, 810 + index, 7000) for index in range(2)], []
    settings, output = load_settings(None, QUICK), tmp_path / "new"
    result = retrain(settings, None, [*map(str, jobs), "absent"], str(output), workers=1, notify=notes.append)
    assert sum(note.startswith("skipped absent") for note in notes) == len(result.held_out) == 1
    assert result.after.tips_mm < 0.75 * result.before.tips_mm
    assert result.after.cube_mm < result.before.cube_mm
    stored = read_manifest(output).feed_forward
    assert (stored.motor_gain, stored.cube_mass_kg) == (result.motor_gain, result.cube_mass_kg)
    assert (stored.motor_gain, stored.cube_mass_kg) == pytest.approx((world.motor_gain, world.cube_mass), rel=0.15)
    old, new = (load_model(folder).policy.actor.layers[0].weight for folder in (shipped_weights(), output))
    assert 0 < np.linalg.norm(new - old) < 0.5 * np.linalg.norm(old)  # It learned on, and did not start afresh.


@pytest.mark.parametrize(
    ("learning_rate", "cause"), [(0.3, "predicted the held-out jobs worse"), (1e-9, "did not control the twin better")]
)
def test_weights_that_are_not_better_are_not_written(rough_job, cubeplan, brief_retraining, learning_rate, cause):
    rate = f"--set=retraining.learning_rate={learning_rate}"
    done = cubeplan("retrain", rough_job[0], "-o", "new", "--workers=1", *brief_retraining, rate)
    assert f"new holds the starting weights, since the retrained ones {cause}" in done.out
    assert "held out the end of" in done.out
    assert read_manifest("new").checksum == read_manifest(shipped_weights()).checksum


def test_a_fit_that_diverges_is_named_and_leaves_nothing(rough_job, cubeplan, brief_retraining, tmp_path):
    rate = "--set=retraining.learning_rate=1e4"
    done = cubeplan("retrain", rough_job[0], "-o", "new", "--json", "--workers=1", *brief_retraining, rate)
    assert "the fit diverged" in done.error
    assert (done.out, list(tmp_path.iterdir())) == ("", [])


def test_working_weights_win_a_trial_against_broken_ones(tmp_path):
    model = load_model(shipped_weights())
    model.policy.actor.layers[-1].bias += 3
    save_model(model, tmp_path / "broken", {})
    settings = load_settings(
        None, ["retraining.trial_episodes=8", "retraining.trial_steps=1200", "planner.enabled=false"]
    )
    assert run_trial(trial_episodes(settings, World(), tmp_path / "broken"), {}, shipped_weights(), 1, no_report).won


def test_a_trial_that_was_begun_meanwhile_ends_as_any_other():
    settings = load_settings(None, ["retraining.trial_episodes=6", "planner.enabled=false"])
    episodes = [replace(episode, steps=300) for episode in trial_episodes(settings, World(), shipped_weights())]
    with meanwhile(play, episodes, 1) as played:
        time.sleep(0.2)  # The process has been handed its first episodes, and is still loading.
    assert 0 < len(played) < len(episodes)
    begun, plain = (run_trial(episodes, known, shipped_weights() / "20hz", 1, no_report) for known in (played, {}))
    assert begun == plain


def test_a_trial_is_not_won_by_luck_nor_by_speed_that_costs_success():
    def outcomes(scores, excesses):
        return [SimpleNamespace(camera_score=score, excess=e) for score, e in zip(scores, excesses, strict=True)]

    rng = np.random.default_rng(0)
    draws = rng.lognormal(6, 1, (200, 2, 48))
    assert np.mean([Trial.of(outcomes(-old, old), outcomes(-new, new)).won for old, new in draws]) < 0.08
    assert np.mean([Trial.of(outcomes(-old, old), outcomes(-new / 2, new / 2)).won for old, new in draws]) > 0.85
    old = draws[0, 0]
    assert not Trial.of(outcomes(-old, old), outcomes(-old, old)).won
    assert not Trial.of(outcomes(-old, old), outcomes(-old * 0.9, np.append(old[:-1], 60_000))).won


@pytest.mark.parametrize("name", ["job-2020", "job-2021", "job-latest"])
def test_sample_jobs_of_other_controllers_give_transitions(shared, name):
    job = read_job(shared / "samples" / name)
    data = job_transitions(job, Rollouts(load_model(shipped_weights())), load_settings())
    assert len(data) >= 27
    np.testing.assert_allclose(data.states.position_m[:, -1], np.median(job.camera.raw_pose[28:33, :3], 0), atol=0.005)
