import json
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


def failures(local=False):
    findings = check_submission(Path(), None, local)
    return {finding.subject: finding.text for finding in findings if finding.verdict == "failed"}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """Work in a copy of the project that has been pushed to a repository beside it."""
    for folder in ("cubeplan", "weights"):
        shutil.copytree(REPOSITORY / folder, tmp_path / "checkout" / folder)
    monkeypatch.chdir(tmp_path / "checkout")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git("config", "--global", "core.compression", "0")
    for file in ("run", "goal.json", ".gitignore"):
        shutil.copy(REPOSITORY / file, file)
    git("init", "--quiet", "--initial-branch=main")
    git("init", "--quiet", "--bare", "../remote.git")
    configure()
    push()


def test_the_project_passes_whatever_weights_the_shell_selects(cubeplan, monkeypatch):
    monkeypatch.setenv("CUBEPLAN_WEIGHTS", "elsewhere")
    result = cubeplan("check")
    assert result.ok, result.text
    assert "ms a plan on this CPU" in result.text


def test_a_commit_that_was_not_pushed_fails_unless_the_check_is_local():
    Path("goal.json").write_text('{"difficulty": 1}')
    commit()
    assert failures()["up to date"].endswith("commit and push: goal.json")
    assert not failures(local=True)


def test_every_fault_is_reported_at_once(cubeplan):
    Path("run").chmod(0o644)
    Path("goal.json").write_text("{}")
    Path("weights/step.onnx").write_bytes(b"damaged")
    push()
    Path("roboch.json").unlink()
    result = cubeplan("check")
    assert not result.ok
    for fault in ("no such file", "not executable", "difficulty is missing", " weights/step.onnx: corrupt"):
        assert fault in result.text


def test_weights_that_git_ignores_and_windows_line_ends_are_found():
    Path(".gitignore").write_text("*.onnx\n__pycache__\n")
    git("rm", "--quiet", "--cached", "weights/step.onnx")
    Path("run").write_bytes(Path("run").read_bytes().replace(b"\n", b"\r\n"))
    push()
    found = failures()
    assert "step.onnx: missing" in found["controller"]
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


def test_a_branch_that_does_not_exist_is_named():
    configure(branch="master")
    assert "master not found" in failures()["clone"]


def test_a_folder_that_is_no_repository_is_refused(cubeplan):
    assert "not the root of a git repository" in cubeplan("check", "weights").text
