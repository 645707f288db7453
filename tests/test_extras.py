"""After a plain `pip install .`, a command that needs more says what to install."""

import subprocess
import sys

import pytest

MISSING = ["scipy", "pybullet", "mujoco", "trifinger_simulation", "trifinger_rl_datasets"]
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({MISSING})); from cubeplan.cli.main import main; main()"


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("simulate", "sim"),
        ("evaluate", "sim"),
        ("study planner.samples 8 16 --output out", "sim"),
        ("evaluate-rl", "rl"),
    ],
)
def test_simulating_names_its_extra(tmp_path, command, extra):
    arguments = [sys.executable, "-c", WITHOUT_EXTRAS, *command.split()]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ") and result.stderr.endswith(f"pip install '.[{extra}]'\n")
