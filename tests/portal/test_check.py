import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cubeplan.portal.check import check_submission
from tests.conftest import REPOSITORY


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments], check=True)


def commit():
    git("add", "--all")
    git("commit", "--quiet", "--message=Change")


def push():
    commit()
    git("push", "--quiet", "../remote.git", "main")


def configure(**changes):
    config = {"repository": str(Path("../remote.git").resolve()), "branch": "main", "email": "test@example.org"}
    Path("roboch.json").write_text(json.dumps(config | {"singularity_image": "cubeplan.sif"} | changes))


def failures(local=False, exploring=False):
    findings = check_submission(Path(), None, local, exploring)
    return {finding.subject: finding.text for finding in findings if finding.verdict == "failed"}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """Work in a copy of the project that has been pushed to a repository beside it."""
    for folder in ("cubeplan", "weights", "compiled"):
        shutil.copytree(REPOSITORY / folder, tmp_path / "checkout" / folder)
    monkeypatch.chdir(tmp_path / "checkout")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git("config", "--global", "core.compression", "0")
    for file in ("run", "goal.json", "trifinger.toml", ".gitignore"):
        shutil.copy(REPOSITORY / file, file)
    git("init", "--quiet", "--initial-branch=main")
    git("init", "--quiet", "--bare", "../remote.git")
    configure()
    push()
    return Path.cwd()


def test_the_project_passes_whatever_weights_the_shell_selects(cubeplan, monkeypatch):
    monkeypatch.setenv("CUBEPLAN_WEIGHTS", "elsewhere")
    result = cubeplan("check")
    assert result.ok, result.text
    assert "ms with AVX2 alone" in result.text


def test_a_policy_job_is_judged_by_what_it_reads_and_by_that_alone(cubeplan):
    configure(submission_runner="rl_cube", singularity_image=None)
    Path("run").unlink()
    Path("cubeplan.yaml").write_text("exploration: {mode: random}")
    push()
    result = cubeplan("check")
    assert result.ok, result.text
    for remark in ("Python must be 3.10", "lift with cubeplan.trifinger_rl.policies.LiftPolicy", "weights/torque-3ms/"):
        assert remark in result.text
    assert "a policy ignores it" in result.text


@pytest.mark.parametrize(
    ("policy", "message"),
    [("mine.Mine", "`pip install .` leaves it out"), ("cubeplan.trifinger_rl.policies.LiftPolicy", "but push has 11")],
    ids=["not installed", "for the other task"],
)
def test_a_policy_that_the_cluster_could_not_use_fails(policy, message):
    configure(submission_runner="rl_cube")
    Path("mine.py").write_text("from cubeplan.trifinger_rl.policies import PushPolicy\nclass Mine(PushPolicy): ...\n")
    Path("trifinger.toml").write_text(f'[trifinger_rl_experiment]\ntask = "push"\npush_policy = "{policy}"\n')
    push()
    assert message in failures()["controller"]


def test_a_commit_that_was_not_pushed_fails_unless_the_check_is_local():
    Path("goal.json").write_text('{"difficulty": 1}')
    Path("compiled/new.so").touch()
    commit()
    assert failures()["up to date"].endswith("commit and push: goal.json, compiled/new.so")
    assert not failures(local=True)


def test_every_fault_is_reported_at_once(cubeplan):
    Path("run").chmod(0o644)
    Path("goal.json").write_text("{}")
    Path("weights/ensemble.safetensors").write_bytes(b"damaged")
    push()
    Path("roboch.json").unlink()
    result = cubeplan("check")
    assert not result.ok
    for fault in ("no such file", "not executable", "difficulty is missing", " weights/ensemble.safetensors: corrupt"):
        assert fault in result.text


def test_weights_that_git_ignores_and_windows_line_ends_are_found():
    Path(".gitignore").write_text("*.safetensors\n__pycache__\n")
    git("rm", "--quiet", "--cached", "weights/ensemble.safetensors")
    Path("run").write_bytes(Path("run").read_bytes().replace(b"\n", b"\r\n"))
    push()
    found = failures()
    assert "ensemble.safetensors: missing" in found["controller"]
    assert "line ends" in found["run"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [("planner: {sampels: 9}", "did you mean samples"), (f"weights: {REPOSITORY}/weights", "not in the repository")],
    ids=["misspelt", "weights elsewhere"],
)
def test_the_committed_settings_are_checked(settings, message):
    Path("cubeplan.yaml").write_text(settings)
    push()
    assert message in failures()["controller"]


def test_exploration_passes_exactly_if_it_is_meant(cubeplan):
    assert "does not set exploration.mode" in failures(exploring=True)["exploration"]
    Path("cubeplan.yaml").write_text("exploration: {mode: guided}")
    push()
    assert "would ignore its goal" in failures()["exploration"]
    assert cubeplan("check", "--exploring").ok


def test_the_clone_is_rehearsed_without_a_compiler_or_a_cache_on_both_kinds_of_cpu(tmp_path):
    spy = f"""
import json, os
seen = [os.getenv("CUBEPLAN_NO_COMPILER"), os.listdir(os.environ["XDG_CACHE_HOME"]), os.getenv("CUBEPLAN_CPU")]
print(json.dumps(seen), file=open({str(tmp_path / "seen")!r}, "a"), flush=True)
if seen[-1]:
    raise SystemExit("no kernel for this CPU")
"""
    Path("cubeplan/portal/__init__.py").write_text(spy)
    push()
    assert failures() == {"controller": "no kernel for this CPU"}
    assert (tmp_path / "seen").read_text().splitlines() == ['["1", [], null]', '["1", [], "avx2"]']


def test_a_cost_term_must_be_committed_and_compiled():
    Path("cubeplan.yaml").write_text("cost: {terms: ['mine.py:low']}")
    push()
    Path("mine.py").write_text("def low(step):\n    return step.tips_m[2, 0]\n")
    assert "mine.py: no such file" in failures()["controller"]
    push()
    assert "run `cubeplan compile`" in failures()["controller"]


@pytest.mark.parametrize(("file", "message"), [("mine.py", "push: mine.py"), ("../mine.py", "not in the repository")])
def test_a_cost_term_that_the_portal_would_not_get_fails(file, message):
    Path(file).write_text("def low(step):\n    return step.tips_m[2, 0]\n")
    name = Path(file).resolve() if file.startswith("..") else file
    Path("cubeplan.yaml").write_text(f"cost: {{terms: ['{name}:low']}}")
    # The rehearsal may compile, or take the kernels from the tests' own cache.
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    allow = (
        f"import os\nos.environ |= {{'CUBEPLAN_NO_COMPILER': '', 'CUBEPLAN_CPU': '', 'XDG_CACHE_HOME': {cache!r}}}\n"
    )
    Path("cubeplan/portal/__init__.py").write_text(allow)
    push()
    Path(file).write_text(Path(file).read_text() + "# Changed.\n")
    assert message in failures()["cost terms"]


def test_a_fault_that_the_controller_would_ride_out_fails_the_check():
    sabotage = "from cubeplan.control.planner import Planner\nPlanner.solve = lambda *_: 1 / 0\n"
    Path("cubeplan/portal/__init__.py").write_text(sabotage)
    push()
    assert "ZeroDivisionError" in failures()["controller"]


def test_submit_refuses_exploration_that_is_here_or_still_pushed(portal, ssh, cubeplan, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    Path("cubeplan.yaml").write_text("exploration: {mode: random}")
    assert "would ignore its goal" in cubeplan("portal", "submit", "--no-wait").text
    commit()
    git("remote", "add", "origin", "../remote.git")
    git("push", "--quiet", "--set-upstream", "origin", "main")
    Path("cubeplan.yaml").write_text("exploration: {mode: none}")
    commit()
    assert "the pushed cubeplan.yaml has exploration.mode: random" in cubeplan("portal", "submit", "--no-wait").text
    git("switch", "--quiet", "--create", "other")  # The portal still clones the branch that roboch.json names.
    assert "the pushed cubeplan.yaml" in cubeplan("portal", "submit", "--no-wait").text
    git("switch", "--quiet", "main")
    assert not (ssh / "calls").exists()
    assert cubeplan("portal", "submit", "--no-wait", "--exploring").ok
    git("push", "--quiet")
    assert cubeplan("portal", "submit", "--no-wait").ok


def test_a_branch_that_does_not_exist_is_named():
    configure(branch="master")
    assert "master not found" in failures()["clone"]


def test_a_folder_that_is_no_repository_is_refused(cubeplan):
    assert "not the root of a git repository" in cubeplan("check", "weights").text
