"""A job that explores ignores its goal, so exploring has to be meant."""

import subprocess
import tempfile
from pathlib import Path

from cubeplan.control.runtime.entry import SETTINGS_FILE
from cubeplan.errors import CubeplanError
from cubeplan.settings import load_settings


def describe_exploration(mode: str, is_meant: bool, source: str) -> str:
    """What a job with this `exploration.mode` does, if that is what was meant."""
    if mode == "none":
        if is_meant:
            raise CubeplanError(f"--exploring was given, but {source} does not set exploration.mode")
        return "off, so the job pursues its goal"
    if not is_meant:
        raise CubeplanError(
            f"{source} has exploration.mode: {mode}, so the job would ignore its goal; "
            "set it to none, commit and push, or pass --exploring"
        )
    return f"{mode}, so the job ignores its goal"


def refuse_exploration(checkout: Path, branch: str) -> None:
    """Look at what can be known without the network: the checkout's settings, and the branch's as last pushed."""
    if (checkout / SETTINGS_FILE).exists():
        describe_exploration(load_settings(checkout / SETTINGS_FILE).exploration.mode, False, SETTINGS_FILE)
    if not (checkout / ".git").exists():
        return
    show = ["git", "show", f"{branch}@{{upstream}}:{SETTINGS_FILE}"]
    pushed = subprocess.run(show, cwd=checkout, capture_output=True, check=False).stdout  # Empty if there is none.
    if pushed:
        with tempfile.NamedTemporaryFile(prefix="pushed-", suffix=f"-{SETTINGS_FILE}") as copy:
            Path(copy.name).write_bytes(pushed)
            describe_exploration(load_settings(copy.name).exploration.mode, False, f"the pushed {SETTINGS_FILE}")
