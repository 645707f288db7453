import shutil
from dataclasses import replace

import numpy as np
import pytest

from cubeplan import Controller
from cubeplan.compiler.packing import pack_perceptron
from cubeplan.control.weights import find_weights, shipped_weights
from cubeplan.errors import CubeplanError
from cubeplan.model.store import read_manifest
from cubeplan.settings import load_settings
from tests.model.scenes import STORED, first_problem

VERSION_1, VERSION_2 = STORED / "weights-1", STORED / "weights-2"


@pytest.fixture(autouse=True)
def no_chosen_weights(monkeypatch):
    monkeypatch.delenv("CUBEPLAN_WEIGHTS", raising=False)


@pytest.mark.parametrize(
    ("key", "value"),
    [("kind", "mlp"), ("kind", "factored"), ("kind", "transformer"), *(("step_ms", ms) for ms in (20, 50, 100))],
)
def test_settings_choose_among_the_shipped_weights(key, value):
    model = read_manifest(find_weights(load_settings(None, [f"model.{key}={value}"]))).model
    assert (getattr(model, key), model.design) == (value, "guided")


@pytest.mark.parametrize(("assignment", "chosen"), [("model.step_ms=25", None), ("model.kind=transformer", VERSION_1)])
def test_a_wish_that_the_weights_cannot_meet_is_refused(assignment, chosen):
    with pytest.raises(CubeplanError, match=f"has no weights with {assignment}"):
        find_weights(load_settings(None, [assignment]), chosen)


@pytest.mark.parametrize("key", ["kind", "step_ms", "members"])
def test_a_given_setting_that_contradicts_the_weights_is_refused_even_at_its_default(tmp_path, key):
    assignment = f"model.{key}={getattr(load_settings().model, key)}"
    (tmp_path / "mine.yaml").write_text(assignment.replace("=", ": "))
    for settings in load_settings(None, [assignment]), load_settings(tmp_path / "mine.yaml"):
        for choose in find_weights, Controller:
            with pytest.raises(CubeplanError, match=f"has no weights with {assignment}"):
                choose(settings, str(VERSION_1))


def test_the_records_name_the_model_that_ran():
    assert Controller(load_settings(), VERSION_1).description["settings"]["model"]["step_ms"] == 50


def test_weights_copied_over_the_shipped_ones_are_used_whatever_they_are(tmp_path, monkeypatch):
    shutil.copytree(shipped_weights(), tmp_path / "weights")
    shutil.copytree(VERSION_1, tmp_path / "weights", dirs_exist_ok=True)
    monkeypatch.setattr("cubeplan.shipped.PACKAGE", tmp_path / "cubeplan")
    for assignments in [], ["model.step_ms=50"]:
        assert find_weights(load_settings(None, assignments)) == tmp_path / "weights"


@pytest.mark.parametrize("precision", ["float32", "int16", "int8"])
@pytest.mark.parametrize(("folder", "period_steps"), [(VERSION_1, 50), (VERSION_2, 20)], ids=["1", "2"])
def test_weights_of_earlier_formats_still_plan(folder, period_steps, precision):
    controller, problem = first_problem(folder, f"planner.precision={precision}")
    assert controller.period_steps == period_steps
    assert np.isfinite(controller.planner.solve(problem).plan.cost)


@pytest.mark.parametrize("name", ["cost._ANCHOR_SLACK_M", "approach._STANDOFF_M"])
def test_an_edit_to_the_cost_or_the_prior_reaches_stored_weights(monkeypatch, name):
    def planned():
        controller, problem = first_problem(VERSION_1)
        gripping = problem.context._replace(guide=problem.context.guide._replace(grip=1.0))
        return controller.planner.solve(replace(problem, context=gripping)).plan.cost

    before = planned()
    assert planned() == before
    monkeypatch.setattr(f"cubeplan.model.{name}", 0.03)
    assert abs(planned() - before) > 1e-4


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_reduced_precision_that_is_wrong_gives_way_to_float32(monkeypatch, caplog, precision):
    def planned(precision):
        controller, problem = first_problem(VERSION_2, f"planner.precision={precision}")
        return controller.planner.solve(problem).plan.actions

    def faulty(layers, precision, target):
        factor = 1 if precision == "float32" else -1
        return pack_perceptron([(weight * factor, bias) for weight, bias in layers], precision, target)

    monkeypatch.setattr("cubeplan.compiler.kernel.pack_perceptron", faulty)
    np.testing.assert_array_equal(planned(precision), planned("float32"))
    assert f"{precision} arithmetic disagrees with float32" in caplog.text


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("planner.dynamics=simulator", "too slow for a robot"),
        ("planner.terminal_weight=1", "needs a policy"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(assignment, message):
    with pytest.raises(CubeplanError, match=message):
        Controller(load_settings(None, [assignment]), VERSION_1)


def test_a_search_in_several_batches_finds_the_same_plan(monkeypatch):
    def solve():
        controller, problem = first_problem(None, "planner.samples=300")
        return controller.planner.solve(problem)

    split = solve()
    monkeypatch.setattr("cubeplan.control.planner._LARGEST_BATCH", 1000)
    whole = solve()
    np.testing.assert_allclose(split.plan.actions, whole.plan.actions, atol=1e-4)
    np.testing.assert_allclose(split.positions_m, whole.positions_m, atol=1e-6)


def test_a_gpu_that_is_not_there_is_refused():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is one")
    with pytest.raises(CubeplanError, match="finds no CUDA GPU"):
        Controller(load_settings(None, ["planner.device=cuda"]), VERSION_1)
