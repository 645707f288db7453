import pytest

from cubeplan.control.weights import Weights
from cubeplan.errors import CubeplanError
from cubeplan.learn.dataset import load_dataset
from cubeplan.learn.fit import blank_ensemble
from cubeplan.learn.train import Training, work_folder
from cubeplan.learn.validate import prediction_error
from cubeplan.model.store import load_model
from cubeplan.settings import load_settings

TINY = ["model.members=2", "model.width=48", "model.layers=2", "training.episode_steps=1000", "planner.horizon=1"]
TINY += ["training.random_episodes=2", "training.guided_episodes=12", "training.rounds=1", "training.round_episodes=3"]
TINY += ["training.first_updates=300", "training.round_updates=300", "training.rollout_updates=20"]


class PowerCutError(Exception):
    pass


def test_training_resumes_after_an_interruption_and_learns(tmp_path):
    settings, output, activities = load_settings(None, TINY), tmp_path / "weights", []

    def fail_in_last_fit(activity, done, total):
        if activity == "round 1: updates":
            raise PowerCutError

    with pytest.raises(PowerCutError):
        Training(settings, output, workers=1, report=fail_in_last_fit).run()
    assert not output.exists()
    with pytest.raises(CubeplanError, match="other settings, data or seed"):
        Training(settings, output, seed=1).run()

    Training(settings, output, workers=1, report=lambda activity, *_: activities.append(activity)).run()
    assert list(dict.fromkeys(activities)) == ["round 1: updates", "rollout updates", "held-out episodes", "scoring"]
    assert Weights(output).manifest.provenance["transitions"] > 300
    data = load_dataset(work_folder(output) / "round-1-on-policy-00000.safetensors")
    trained, untrained = (
        prediction_error(model, data, 1) for model in (load_model(output).ensemble, blank_ensemble(settings.model))
    )
    assert trained.tips_mm < untrained.tips_mm / 3
    assert trained.cube_mm < untrained.cube_mm / 2
    with pytest.raises(CubeplanError, match="never overwritten"):
        Training(settings, output).run()
