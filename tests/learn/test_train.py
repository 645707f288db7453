import json
from dataclasses import replace
from pathlib import Path

import pytest

from cubeplan.control.weights import shipped_weights
from cubeplan.errors import CubeplanError
from cubeplan.learn.dataset import load_dataset, save_dataset
from cubeplan.learn.fit import blank_ensemble
from cubeplan.learn.train import Training
from cubeplan.learn.validate import prediction_error
from cubeplan.learn.work_folder import work_folder
from cubeplan.model.store import load_model, read_manifest
from cubeplan.settings import load_settings

TINY = ["model.members=2", "model.width=48", "model.layers=2", "training.episode_steps=1000", "planner.horizon=1"]
TINY += ["model.kind=factored", "training.batch_size=64", "training.box_share=0"]
TINY += ["training.random_episodes=2", "training.guided_episodes=12", "training.rounds=1", "training.round_episodes=3"]
TINY += ["training.first_updates=300", "training.round_updates=300", "training.rollout_updates=20"]


class PowerCutError(Exception):
    pass


def test_training_resumes_after_an_interruption_and_learns(tmp_path, monkeypatch):
    monkeypatch.setattr("cubeplan.learn.train._CHECK_EPISODES", 1)
    settings, output, activities = load_settings(None, TINY), tmp_path / "weights", []

    def fail_in_last_fit(activity, done, total):
        if activity == "round 1: updates":
            raise PowerCutError

    with pytest.raises(PowerCutError):
        Training(settings, output, workers=1, report=fail_in_last_fit).run()
    assert not output.exists()
    with pytest.raises(CubeplanError, match="differs in its seed"):
        Training(settings, output, seed=1).run()

    Training(settings, output, workers=1, report=lambda activity, *_: activities.append(activity)).run()
    assert list(dict.fromkeys(activities)) == ["round 1: updates", "rollout updates", "held-out episodes", "scoring"]
    assert read_manifest(output).provenance["transitions"] > 300
    data = load_dataset(work_folder(output) / "round-1-planner-00000.safetensors")
    trained, untrained = (
        prediction_error(model, data, 1) for model in (load_model(output).ensemble, blank_ensemble(settings.model))
    )
    assert trained.tips_mm < untrained.tips_mm / 3
    assert trained.cube_mm < untrained.cube_mm / 2


def test_training_carries_weights_over_to_another_actuator(tmp_path, monkeypatch):
    monkeypatch.setattr(Training, "_closed_loop", lambda *_: {})
    brief = ["random_episodes=0", "guided_episodes=1", "rounds=0", "first_updates=1", "rollout_updates=0"]
    changes = [f"training.{change}" for change in [*brief, "episode_steps=1000", "round_episodes=1"]]
    changes += ["model.actuator=torque", "model.latency_ms=11", "planner.horizon=1", "training.learning_rate=1e-6"]
    with pytest.raises(CubeplanError, match=r"set model\.members=3, as it has"):
        Training(load_settings(None, [*changes, "model.members=2"]), tmp_path / "new", start=shipped_weights()).run()

    Training(load_settings(None, changes), tmp_path / "new", workers=1, start=shipped_weights()).run()
    manifest, old = read_manifest(tmp_path / "new"), load_model(shipped_weights()).ensemble.arrays()
    assert (manifest.model.actuator, manifest.model.latency_ms) == ("torque", 11)
    assert manifest.policy is None
    for name, values in load_model(tmp_path / "new").ensemble.arrays().items():
        assert values == pytest.approx(old[name], abs=1e-3)


def cut_power(*progress):
    raise PowerCutError


def test_a_run_resumes_only_on_the_same_data_and_formats(dataset_20hz):
    settings = load_settings(None, [*TINY, "model.step_ms=50"])
    training = Training(settings, "weights", extra_data=["data.safetensors"], workers=1, report=cut_power)
    save_dataset(dataset_20hz, "data.safetensors")
    with pytest.raises(PowerCutError):
        training.run()

    Path("data.safetensors").rename("renamed.safetensors")
    save_dataset(replace(dataset_20hz, offsets_rad=-dataset_20hz.offsets_rad), "data.safetensors")
    with pytest.raises(CubeplanError, match="differs in its data"):
        training.run()
    with pytest.raises(PowerCutError):
        replace(training, extra_data=["renamed.safetensors"]).run()

    (work_folder("weights") / "recipe.json").write_text(json.dumps({"seed": 0, "extra_data": [], "settings": {}}))
    with pytest.raises(CubeplanError, match="another release"):
        training.run()
