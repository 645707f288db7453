from pathlib import Path

import numpy as np
import pytest
import torch

from cubeplan.control.weights import find_weights
from cubeplan.errors import CubeplanError
from cubeplan.learn.collect import collect, plan_episodes
from cubeplan.learn.dataset import load_dataset
from cubeplan.learn.examples import Source
from cubeplan.learn.fit import _losses, fit, new_ensemble
from cubeplan.learn.train import Training
from cubeplan.learn.validate import prediction_error
from cubeplan.model.store import load_model
from cubeplan.settings import load_settings

KINDS = ["mlp", "factored", "transformer"]
STORED = Path(__file__).parents[1] / "stored"
SMALL = ["model.members=2", "model.width=32", "model.step_ms=50", "training.batch_size=64"]


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr("cubeplan.learn.fit._POOL_STEPS", 6000)


@pytest.fixture(scope="module")
def dataset():
    settings = load_settings(None, [*SMALL, "training.episode_steps=4000"])
    return collect(plan_episodes(settings, find_weights(settings), "guided", 3, seed=2), workers=1)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_learns_from_single_steps_and_then_from_rollouts(kind, dataset):
    settings = load_settings(None, [*SMALL, f"model.kind={kind}", "training.counterfactual_fraction=0.3"])
    ensemble = new_ensemble(settings.model, dataset, seed=0)
    errors_mm = [prediction_error(ensemble, dataset).cube_mm]
    for updates, steps in (200, 1), (60, 4):
        fit(ensemble, [Source(dataset)], settings.training, updates, seed=0, steps=steps)
        errors_mm.append(prediction_error(ensemble, dataset).cube_mm)
    assert errors_mm[2] < errors_mm[1] < errors_mm[0] / 2


@pytest.mark.parametrize("kind", KINDS)
def test_no_tensor_is_left_on_the_cpu_when_training_on_another_device(kind, dataset, monkeypatch):
    """PyTorch's `meta` device stands in for a GPU: like one, it refuses to mix with the CPU."""
    monkeypatch.setattr("cubeplan.learn.fit.fast_precision", lambda device: torch.enable_grad())
    settings = load_settings(None, [*SMALL, f"model.kind={kind}"])
    ensemble = new_ensemble(settings.model, dataset, seed=0).to("meta")
    training = settings.training.model_copy(update={"device": "meta"})
    next(_losses(ensemble, [Source(dataset)], training, 2, np.random.default_rng(0))).backward()
    assert {parameter.grad.device.type for parameter in ensemble.parameters()} == {"meta"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_learns_on_a_gpu(kind, dataset):
    settings = load_settings(None, [*SMALL, f"model.kind={kind}", "training.device=cuda"])
    ensemble = new_ensemble(settings.model, dataset, seed=0)
    before = prediction_error(ensemble, dataset)
    fit(ensemble, [Source(dataset)], settings.training, 200, seed=0, steps=2)
    assert prediction_error(ensemble, dataset).cube_mm < before.cube_mm / 2


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("model.kind=mpl", "the kinds are"),
        pytest.param(
            "training.device=cuda", "no CUDA GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="")
        ),
    ],
)
def test_training_that_cannot_work_is_refused_before_it_collects(assignment, message, tmp_path):
    with pytest.raises(CubeplanError, match=message):
        Training(load_settings(None, [assignment]), tmp_path / "weights").run()
    assert not any(tmp_path.iterdir())


def test_a_model_and_a_dataset_of_format_version_1_still_fit_each_other():
    error = prediction_error(
        load_model(STORED / "weights-1").ensemble, load_dataset(STORED / "dataset-1.safetensors"), 1
    )
    assert error.tips_mm < 4  # Predicting no motion would err by 11 mm.
