"""That the ensemble, the planner and the policy each do work which the others would not."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cubeplan.control.weights import all_shipped_weights, shipped_weights
from cubeplan.model.signals import JOINT_MOTION
from cubeplan.model.store import load_model, read_manifest, save_model
from cubeplan.sim.episode import Simulation, play
from tests.sim.episodes import NO_PLANNER, NO_POLICY, episode

GUIDED = [folder for folder in all_shipped_weights() if read_manifest(folder).model.design == "guided"]
ONLY_GRIP = NO_POLICY, "prior.move_gain=0", "stages.trim_rate=0", "planner.calmest=1"
PRESETS = {"torque-3ms": "lift", "torque-11ms": "push"}
LIFT_MM = 50


def error_after_lift_mm(weights, *assignments, steps=1600):
    described = episode(2, steps, *assignments, world="nominal", config=PRESETS.get(weights.name))
    return play(replace(described, weights=weights)).position_error_mm


@pytest.mark.parametrize("weights", GUIDED, ids=lambda folder: folder.name)
def test_every_shipped_model_lifts_the_cube(weights):
    most_mm = 12 if weights.name in PRESETS else 3  # Those presets settle for that, to arrive sooner.
    assert error_after_lift_mm(weights, "planner.precision=int8", steps=2000) < most_mm


@pytest.mark.parametrize("weights", GUIDED, ids=lambda folder: folder.name)
def test_every_shipped_ensemble_shows_the_planner_the_way_up_when_the_prior_only_grips(weights):
    assert error_after_lift_mm(weights, *ONLY_GRIP, "planner.precision=float32") < LIFT_MM / 5


def test_a_prior_that_only_grips_lifts_nothing_without_the_planner_or_with_an_ensemble_that_knows_nothing(tmp_path):
    model = load_model(shipped_weights())
    model.ensemble.randomise(np.random.default_rng(0))
    save_model(model, tmp_path / "untrained", {})
    assert error_after_lift_mm(shipped_weights(), *ONLY_GRIP, NO_PLANNER) > LIFT_MM / 2
    assert error_after_lift_mm(tmp_path / "untrained", *ONLY_GRIP) > LIFT_MM / 2


def test_the_papers_ensemble_foresees_how_the_joints_move():
    """It does not lift the cube."""
    decisions = [tick.decision for tick in Simulation(episode(2, 1600, config="paper")).run()]
    moved_rad = np.diff([decision.state.angles_rad.ravel() for decision in decisions], axis=0)
    foreseen_rad = [decision.predicted.change[JOINT_MOTION] for decision in decisions[:-1]]
    assert abs(foreseen_rad - moved_rad).mean() < abs(moved_rad).mean() / 2


@cache
def loss(seed, *assignments):
    """Of the way to a goal of level 3, where no lucky or unlucky regrasp hides a difference."""
    return -play(episode(3, 800, *assignments, world="hardware", seed=seed)).score


def standard_errors_ahead(better, worse, seed_count):
    gains = np.log([loss(seed, *worse) / loss(seed, *better) for seed in range(710, 710 + seed_count)])
    return gains.mean() / gains.std(ddof=1) * seed_count**0.5


def test_the_planner_beats_the_same_policy_and_prior_without_it():
    assert standard_errors_ahead([], [NO_PLANNER], 28) > 2


def test_the_policy_beats_the_same_prior_without_it():
    assert standard_errors_ahead([NO_PLANNER], [NO_PLANNER, NO_POLICY], 6) > 2


def test_all_together_beat_the_best_prior_alone_on_level_4():
    def log_loss(config):
        episodes = [episode(4, 2000, world="hardware", seed=seed, config=config) for seed in range(710, 715)]
        return np.log([-play(each).score for each in episodes]).mean()

    assert log_loss(None) < log_loss("prior")
