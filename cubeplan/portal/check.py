"""A pre-flight of the repository as the portal will clone it."""

import json
import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cubeplan.control.runtime.entry import SETTINGS_FILE
from cubeplan.errors import CubeplanError
from cubeplan.portal.exploring import describe_exploration
from cubeplan.portal.job_files import CONFIG_FILE, JobConfig, describe_goal, read_job_config
from cubeplan.settings import load_settings
from cubeplan.task.box import CUBE, Box
from cubeplan.trifinger_rl.experiment import EXPERIMENT_FILE, read_experiment

_INSTALLED = "cubeplan", "weights", "compiled"


@dataclass(frozen=True)
class _JobKind:
    reads: tuple[str, ...]  # Besides what is installed.
    rehearsal: str  # A module of this package.
    settings: str
    sees: tuple[str, ...]  # The folders in which its weights and cost terms may lie.
    sees_in_words: str


_RUN_JOB = _JobKind(
    ("run", "goal.json", SETTINGS_FILE, "package.xml", "CMakeLists.txt"),
    "rehearsal",
    f"the committed {SETTINGS_FILE}",
    (".",),
    "the repository",
)
_POLICY_JOB = _JobKind(
    (EXPERIMENT_FILE, "pyproject.toml", "README.md"),
    "policy_rehearsal",
    "the policy's preset",
    _INSTALLED,
    "what `pip install .` installs",
)


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    text: str


def check_submission(
    checkout: Path, config_file: Path | None, local: bool, exploring: bool = False
) -> Iterator[Finding]:
    """Clone what `roboch.json` names, or that branch of `checkout` if `local`, and examine the clone."""
    if not checkout.joinpath(".git").exists():
        raise CubeplanError(f"{checkout.resolve()} is not the root of a git repository")
    checkout = checkout.resolve()
    source, branch = str(checkout), None  # Without a usable roboch.json, the last commit is still worth checking.
    kind = _RUN_JOB
    try:
        config = read_job_config(config_file or checkout / CONFIG_FILE)
        source, branch = source if local else config.repository, config.branch
        kind = _POLICY_JOB if config.loads_policy else _RUN_JOB
        yield _describe_job(config)
    except CubeplanError as error:
        yield Finding(CONFIG_FILE, "failed", str(error))
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "usercode").resolve()
        cloned = _attempt("clone", lambda: _clone(source, branch, clone))
        yield cloned
        if cloned.verdict == "ok":
            what = "code, settings, weights, kernels and goal"
            yield _attempt("up to date", lambda: _compare(clone, checkout, (*kind.reads, *_INSTALLED), what))
            if kind is _POLICY_JOB:
                yield _attempt(EXPERIMENT_FILE, lambda: " with ".join(read_experiment(clone)))
                if (clone / SETTINGS_FILE).exists():
                    yield Finding(SETTINGS_FILE, "warning", "a policy ignores it, and reads its task's preset instead")
            else:
                yield _attempt("run", lambda: _inspect_run(clone / "run"))
                if (box := _committed_box(clone)) != CUBE:
                    yield Finding("object", "ok", f"a box of {box}, as {SETTINGS_FILE} says")
                yield _attempt("goal.json", lambda: describe_goal(clone / "goal.json", box))
            yield from _inspect_controller(kind, clone, checkout, exploring)


def _describe_job(config: JobConfig) -> Finding:
    image = config.singularity_image
    if not config.loads_policy:
        remark = 'the benchmark cluster needs "submission_runner": "rl_cube"'
        return Finding(CONFIG_FILE, "ok", f"starts `run` for {config.episode_length} steps in {image} ({remark})")
    if image:
        return Finding(CONFIG_FILE, "ok", f"loads a policy in {image}")
    doubt = "whose Python must be 3.10 or newer; if it is not, name a singularity_image"
    return Finding(CONFIG_FILE, "warning", f"loads a policy in the cluster's own image, {doubt}")


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except CubeplanError as error:
        return Finding(subject, "failed", str(error))


def _output(*command: str | Path, cwd: Path, environment: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode:
        raise CubeplanError(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")
    return result.stdout.rstrip()


def _clone(source: str, branch: str | None, clone: Path) -> str:
    options = ["--quiet", "--recurse-submodules", *([f"--branch={branch}"] if branch else [])]
    without_lfs = os.environ | {"GIT_LFS_SKIP_SMUDGE": "1"}  # Nothing says that the portal has Git LFS.
    _output("git", "clone", *options, "--", source, clone, cwd=clone.parent, environment=without_lfs)
    return _output("git", "log", "-1", "--format=%h %s", cwd=clone)


def _compare(clone: Path, checkout: Path, paths: Sequence[str | Path], what: str) -> str:
    """Whether uncommitted, unpushed or on another branch, a change shows as a difference from the clone."""
    git = ("git", f"--git-dir={clone / '.git'}", f"--work-tree={checkout}")
    status = _output(*git, "status", "--porcelain", "--", *paths, cwd=checkout)
    if status:
        changed = ", ".join(line[3:] for line in status.splitlines())
        raise CubeplanError(f"the portal would not run what you have here; commit and push: {changed}")
    return f"the clone has the same {what} as you have here"


def _committed_box(clone: Path) -> Box:
    try:
        return load_settings(SETTINGS_FILE, base=clone).object.box()
    except CubeplanError:  # There are no settings, or the rehearsal will say what is wrong with them.
        return CUBE


def _inspect_run(run: Path) -> str:
    if not run.is_file():
        raise CubeplanError("there is no `run` at the root of the repository")
    if not run.stat().st_mode & stat.S_IXUSR:
        raise CubeplanError("not executable; to mend it: chmod +x run && git add --chmod=+x run")
    first_line = run.read_bytes().partition(b"\n")[0]
    if not first_line.startswith(b"#!") or first_line.endswith(b"\r"):
        raise CubeplanError("it must begin with a #! line, with Unix line ends")
    return "executable"


def _inspect_controller(kind: _JobKind, clone: Path, checkout: Path, exploring: bool) -> Iterator[Finding]:
    try:
        best, plainest = _rehearse(kind, clone), _rehearse(kind, clone, CUBEPLAN_CPU="avx2")  # The robot's is unknown.
    except CubeplanError as error:
        yield Finding("controller", "failed", str(error).splitlines()[-1].replace(f"{clone}/", ""))
        return

    def seen(path: str) -> Path:
        if not any(Path(path).is_relative_to(clone / folder) for folder in kind.sees):
            named = path.removeprefix(f"{clone}/")
            raise CubeplanError(f"the settings name {named}, which is not in {kind.sees_in_words}")
        return Path(path).relative_to(clone)

    yield _attempt("controller", lambda: f"the committed settings and {seen(best['weights'])}/ load and act")
    if cost_files := best["cost_files"]:
        yield _attempt("cost terms", lambda: _compare(clone, checkout, list(map(seen, cost_files)), "cost terms"))
    yield _attempt("exploration", lambda: describe_exploration(best["exploration"], exploring, kind.settings))
    timing = (
        f"{best['plan_ms']:.1f} ms a plan on this CPU and {plainest['plan_ms']:.1f} ms with AVX2 alone, "
        f"with {best['period_ms']} ms between actions"
    )
    if max(best["plan_ms"], plainest["plan_ms"]) < best["period_ms"]:
        yield Finding("planning", "ok", timing)
    else:
        yield Finding("planning", "warning", f"{timing}; on such a CPU the job shrinks its search")


def _rehearse(kind: _JobKind, clone: Path, **variables: str) -> Any:
    """As on the portal: none of the user's variables, no compiler, an empty cache and another working directory."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CUBEPLAN_")}
    with tempfile.TemporaryDirectory() as empty:
        environment |= {"PYTHONPATH": str(clone), "CUBEPLAN_NO_COMPILER": "1", "XDG_CACHE_HOME": empty, **variables}
        rehearsal = (sys.executable, "-m", f"cubeplan.portal.{kind.rehearsal}", clone)
        return json.loads(_output(*rehearsal, cwd=Path(empty), environment=environment).splitlines()[-1])
