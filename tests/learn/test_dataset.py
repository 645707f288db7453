import numpy as np
import pytest
import safetensors.numpy
import torch

from cubeplan.control.weights import shipped_weights
from cubeplan.errors import CubeplanError
from cubeplan.learn.collect import collect, plan_episodes
from cubeplan.learn.dataset import load_dataset, save_dataset
from cubeplan.learn.examples import as_tensors, turn_about_arena
from cubeplan.model.dynamics import advance
from cubeplan.model.features import Geometry
from cubeplan.model.store import load_dynamics
from cubeplan.settings import load_settings


def episodes(policy):
    return plan_episodes(load_settings(None, ["training.episode_steps=1500"]), shipped_weights(), policy, 2, seed=1)


@pytest.fixture(scope="module")
def dataset():
    return collect(episodes("guided"), workers=1)


def test_collection_is_the_same_on_any_number_of_cores_and_varies_the_world(dataset):
    np.testing.assert_array_equal(collect(episodes("guided"), workers=2).states.position_m, dataset.states.position_m)
    first, second = episodes("random")
    assert first.world.cube_mass != second.world.cube_mass
    assert min(first.seed, second.seed) >= 1_000_000


def test_transitions_do_not_cross_episodes(dataset):
    assert len(dataset) == 58
    assert dataset.starts(5).tolist() == [*range(25), *range(30, 55)]


def test_a_recorded_change_leads_to_the_next_recorded_state(dataset):
    steps = dataset.starts()
    after = advance(dataset.state(steps), dataset.offsets_rad[..., steps], dataset.change(steps))
    for got, wanted in zip(after, dataset.state(steps + 1), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_turning_about_the_arena_keeps_every_contact(dataset):
    steps = dataset.starts()
    original = dataset.state(steps), dataset.offsets_rad[..., steps], dataset.change(steps)
    before, after = (Geometry.of(advance(*parts)).contacts for parts in (original, turn_about_arena(*original, 1)))
    np.testing.assert_allclose(after.local_m, np.roll(before.local_m, 1, axis=1), atol=1e-6)


def test_features_ignore_which_face_is_which(dataset):
    dynamics, state, offsets = (
        load_dynamics(shipped_weights()),
        as_tensors(dataset.states),
        torch.tensor(dataset.offsets_rad),
    )
    relabelled = state._replace(rotation=state.rotation[:, [1, 0, 2]] * torch.tensor([-1, 1, 1])[:, None])
    torch.testing.assert_close(
        dynamics.features(relabelled, offsets), dynamics.features(state, offsets), atol=1e-4, rtol=0
    )


def test_files_round_trip_and_bad_ones_are_named(dataset, tmp_path):
    path = tmp_path / "data.safetensors"
    save_dataset(dataset, path)
    np.testing.assert_array_equal(load_dataset(path).change(dataset.starts()), dataset.change(dataset.starts()))
    arrays = safetensors.numpy.load_file(path)
    damaged = {
        "not a dataset": path.read_bytes()[:-9],
        "format version 1": safetensors.numpy.save(arrays | {"format_version": np.array([2])}),
        "rotation must be finite": safetensors.numpy.save(arrays | {"rotation": arrays["rotation"] * np.nan}),
    }
    for message, content in damaged.items():
        path.write_bytes(content)
        with pytest.raises(CubeplanError, match=message):
            load_dataset(path)
